//! Instances in processes of their own. The test is their database: it hears of each load and
//! answers it when it likes.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, SystemTime};

use cache_runtime::{Cache, cached};
use cache_tests::{Endpoint, PATIENCE, Process};
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;

use super::fleet::{MAX_STALENESS, TIMEOUT};
use super::{MILLISECOND, log};

const SETTINGS: &str = "CACHE_TEST_WORKER";
/// Tells reports from what the test runner prints.
const MARK: &str = "report: ";

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    AwaitReady,
    /// Read the row with this many callers at once.
    Read(usize),
    /// Read through a function whose argument is a map, filled in this order.
    Search(Vec<(String, u64)>),
    /// End the loads that are running.
    Answer(Option<u64>),
    Invalidate,
    ShowLog,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Report {
    Ready,
    Loading,
    /// The distinct results, and when the last caller was back. Write-backs have landed.
    Done(Vec<Option<u64>>, SystemTime),
    Invalidated,
    Log(Vec<String>),
}

pub struct Workers {
    processes: Vec<Option<(Process, ChildStdin)>>,
    reports: Receiver<(usize, Report)>,
}

impl Workers {
    /// Starts workers and waits until all are connected.
    pub fn ready(count: usize, endpoint: &Endpoint, prefix: &str) -> Self {
        let mut workers = Self::start(count, endpoint, prefix);
        workers.order_all(&Order::AwaitReady);
        for _ in 0..count {
            assert_eq!(workers.next().1, Report::Ready);
        }
        workers
    }

    pub fn start(count: usize, endpoint: &Endpoint, prefix: &str) -> Self {
        let (sender, reports) = channel();
        let start = |index| {
            let mut process = Process::spawn(
                Command::new(std::env::current_exe().unwrap())
                    .args([
                        "--exact",
                        "support::worker::work",
                        "--ignored",
                        "--nocapture",
                    ])
                    .env(
                        SETTINGS,
                        serde_json::to_string(&(endpoint, prefix)).unwrap(),
                    )
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped()),
            );
            let (input, output, sender) = (process.stdin(), process.stdout(), sender.clone());
            std::thread::spawn(move || {
                for line in BufReader::new(output).lines().map_while(Result::ok) {
                    if let Some((_, report)) = line.split_once(MARK) {
                        let _ = sender.send((index, serde_json::from_str(report).unwrap()));
                    }
                }
            });
            Some((process, input))
        };
        Self {
            processes: (0..count).map(start).collect(),
            reports,
        }
    }

    pub fn order(&mut self, worker: usize, order: &Order) {
        if let Some((_, input)) = &mut self.processes[worker] {
            writeln!(input, "{}", serde_json::to_string(order).unwrap()).unwrap();
        }
    }

    pub fn order_all(&mut self, order: &Order) {
        (0..self.processes.len()).for_each(|worker| self.order(worker, order));
    }

    /// Gives an order and waits for the next report, which must be that worker's.
    #[track_caller]
    pub fn ask(&mut self, worker: usize, order: &Order) -> Report {
        self.order(worker, order);
        let (from, report) = self.next();
        assert_eq!(from, worker, "{report:?}");
        report
    }

    pub fn kill(&mut self, worker: usize) {
        self.processes[worker] = None;
    }

    #[track_caller]
    pub fn next(&self) -> (usize, Report) {
        self.next_within(PATIENCE).expect("a report from a worker")
    }

    pub fn next_within(&self, time: Duration) -> Option<(usize, Report)> {
        self.reports.recv_timeout(time).ok()
    }
}

impl Report {
    #[track_caller]
    pub fn results(&self) -> &[Option<u64>] {
        match self {
            Self::Done(results, _) => results,
            other => panic!("expected results, got {other:?}"),
        }
    }

    fn send(&self) {
        println!("{MARK}{}", serde_json::to_string(self).unwrap());
    }
}

#[derive(Clone)]
struct Worker {
    cache: Cache,
    answers: broadcast::Sender<Option<u64>>,
}

impl Worker {
    #[cached(ns = "remote", ttl = "1h", negative_ttl = "1h", max_wait = "1h", cache = &self.cache, skip(self))]
    async fn read(&self, id: u64) -> Option<u64> {
        let _ = id;
        self.load().await
    }

    #[cached(ns = "remote", name = "search", ttl = "1h", cache = &self.cache, skip(self))]
    async fn search(&self, tenant: u64, filters: &HashMap<String, u64>) -> Option<u64> {
        let _ = (tenant, filters);
        self.load().await
    }

    async fn load(&self) -> Option<u64> {
        let mut answers = self.answers.subscribe();
        Report::Loading.send();
        answers.recv().await.unwrap()
    }

    async fn obey(self, order: Order) {
        let mut results = match order {
            Order::Read(callers) => {
                futures_util::future::join_all((0..callers).map(|_| self.read(1))).await
            }
            Order::Search(filters) => vec![self.search(7, &filters.into_iter().collect()).await],
            Order::Answer(answer) => return drop(self.answers.send(answer)),
            Order::AwaitReady => {
                while self.cache.ready().await.is_err() {
                    tokio::time::sleep(10 * MILLISECOND).await;
                }
                return Report::Ready.send();
            }
            Order::Invalidate => {
                let _ = self.cache.invalidate("remote", 1).await;
                return Report::Invalidated.send();
            }
            Order::ShowLog => return Report::Log(log::lines_with("")).send(),
        };
        let back = SystemTime::now();
        results.dedup();
        let _ = self.cache.flush().await;
        Report::Done(results, back).send();
    }
}

#[test]
#[ignore = "the main function of the processes that other tests start"]
fn work() {
    let Ok(settings) = std::env::var(SETTINGS) else {
        return;
    };
    log::capture();
    let (endpoint, prefix): (Endpoint, String) = serde_json::from_str(&settings).unwrap();
    let builder = endpoint
        .builder()
        .prefix(prefix)
        .timeout(TIMEOUT)
        .max_staleness(MAX_STALENESS);
    let worker = Worker {
        cache: builder.build().unwrap(),
        answers: broadcast::Sender::new(16),
    };
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .unwrap();
    for line in std::io::stdin().lines().map_while(Result::ok) {
        runtime.spawn(worker.clone().obey(serde_json::from_str(&line).unwrap()));
    }
}
