use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::oneshot;

use super::soon;

/// The version of a row, if the row exists.
pub type Row = Result<Option<u64>, Failure>;
/// The versions of the rows that exist, by id.
pub type Rows = Result<HashMap<u64, u64>, Failure>;

#[allow(clippy::unnecessary_wraps)]
pub fn row(version: u64) -> Row {
    Ok(Some(version))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    Unavailable,
    Forbidden,
}

/// Rows that are nothing but a version, which starts at 1. Loads can be counted, parked and failed.
#[derive(Clone, Default)]
pub struct Database(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    rows: HashMap<u64, Option<u64>>,
    queries: Vec<Vec<u64>>,
    gates: VecDeque<(oneshot::Sender<()>, oneshot::Receiver<Outcome>)>,
    failure: Option<Failure>,
    latency: Duration,
    running: usize,
    most_running: usize,
}

enum Outcome {
    Succeed,
    Fail,
    Panic,
}

/// Holds one load after it has read its rows.
pub struct Gate {
    reached: oneshot::Receiver<()>,
    outcome: oneshot::Sender<Outcome>,
}

impl Gate {
    pub async fn reached(&mut self) {
        soon(&mut self.reached).await.unwrap();
    }

    pub fn release(self) {
        let _ = self.outcome.send(Outcome::Succeed);
    }

    pub fn fail(self) {
        let _ = self.outcome.send(Outcome::Fail);
    }

    pub fn panic(self) {
        let _ = self.outcome.send(Outcome::Panic);
    }
}

struct Running<'a>(&'a Database);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.state().running -= 1;
    }
}

impl Database {
    pub async fn read(&self, id: u64) -> Row {
        Ok(self.read_many(&[id]).await?.remove(&id))
    }

    pub async fn read_many(&self, ids: &[u64]) -> Rows {
        let rows = ids
            .iter()
            .filter_map(|&id| Some((id, self.version(id)?)))
            .collect();
        let (gate, failure, latency) = {
            let mut state = self.state();
            let mut query = ids.to_vec();
            query.sort_unstable();
            state.queries.push(query);
            state.running += 1;
            state.most_running = state.most_running.max(state.running);
            (state.gates.pop_front(), state.failure, state.latency)
        };
        let _running = Running(self);
        if let Some((reached, outcome)) = gate {
            let _ = reached.send(());
            match outcome.await.unwrap_or(Outcome::Succeed) {
                Outcome::Succeed => {}
                Outcome::Fail => return Err(Failure::Unavailable),
                Outcome::Panic => panic!("the load was told to panic"),
            }
        }
        if !latency.is_zero() {
            tokio::time::sleep(latency).await;
        }
        failure.map_or(Ok(rows), Err)
    }

    /// Looks at a row without it counting as a load.
    pub fn version(&self, id: u64) -> Option<u64> {
        self.state().rows.get(&id).copied().unwrap_or(Some(1))
    }

    /// Changes or creates a row, and gives its new version.
    pub fn write(&self, id: u64) -> u64 {
        let mut state = self.state();
        let row = state.rows.entry(id).or_insert(Some(1));
        *row.insert(row.unwrap_or(0) + 1)
    }

    pub fn delete(&self, id: u64) {
        self.state().rows.insert(id, None);
    }

    /// Parks the next load that has no gate yet.
    pub fn park(&self) -> Gate {
        let (has_reached, reached) = oneshot::channel();
        let (outcome, awaited) = oneshot::channel();
        self.state().gates.push_back((has_reached, awaited));
        Gate { reached, outcome }
    }

    pub fn set_failure(&self, failure: Option<Failure>) {
        self.state().failure = failure;
    }

    pub fn set_latency(&self, latency: Duration) {
        self.state().latency = latency;
    }

    pub fn loads(&self) -> usize {
        self.state().queries.len()
    }

    /// The sorted ids of each load so far.
    pub fn queries(&self) -> Vec<Vec<u64>> {
        self.state().queries.clone()
    }

    pub fn most_loads_at_once(&self) -> usize {
        self.state().most_running
    }

    /// Whether anything was loaded while `call` ran.
    pub async fn is_asked_by(&self, call: impl Future) -> bool {
        let before = self.loads();
        soon(call).await;
        self.loads() > before
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}
