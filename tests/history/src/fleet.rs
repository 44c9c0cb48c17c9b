//! The client processes of a round, and the faults that strike one of them.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, Command, Stdio};
use std::thread::sleep;

use anyhow::{Result, ensure};
use cache_tests::{Deployment, Links, Process, Relay, wait_until};

use crate::check::Life;
use crate::client::Orders;
use crate::clock::{self, Time};
use crate::record::{Event, Served};
use crate::schedule::{ClientFault, SEATS, Step};

/// The variable that makes this program a client, and holds its `Orders`.
pub const ORDERS: &str = "HISTORY_CLIENT";

pub struct Fleet<'a> {
    deployment: &'a Deployment,
    folder: &'a Path,
    seed: u64,
    seats: Vec<Seat>,
    /// Every client so far, the killed ones too.
    lives: Vec<Life>,
}

/// A running client with a network of its own.
struct Seat {
    client: usize,
    process: Process,
    input: ChildStdin,
    relay: Relay,
}

pub fn log_of(folder: &Path, client: usize) -> PathBuf {
    folder.join(format!("client-{client}"))
}

impl<'a> Fleet<'a> {
    pub fn start(deployment: &'a Deployment, folder: &'a Path, seed: u64) -> Result<Self> {
        let mut fleet = Self {
            deployment,
            folder,
            seed,
            seats: Vec::new(),
            lives: Vec::new(),
        };
        for _ in 0..SEATS {
            let seat = fleet.start_client()?;
            fleet.seats.push(seat);
        }
        Ok(fleet)
    }

    fn start_client(&mut self) -> Result<Seat> {
        let client = self.lives.len();
        let relay = self.deployment.relay();
        let orders = Orders {
            endpoint: self.deployment.endpoint_via(&relay),
            source: self.folder.to_owned(),
            log: log_of(self.folder, client),
            seed: self.seed.rotate_left(16) ^ client as u64,
        };
        for kind in ["reads", "events"] {
            File::create(orders.log.with_extension(kind))?;
        }
        let mut command = Command::new(std::env::current_exe()?);
        command
            .env(ORDERS, serde_json::to_string(&orders)?)
            .stdin(Stdio::piped());
        let mut process = Process::spawn(&mut command);
        self.lives.push(Life::default());
        Ok(Seat {
            client,
            input: process.stdin(),
            process,
            relay,
        })
    }

    pub fn inject(&mut self, step: &Step<ClientFault>) -> Result<Range<Time>> {
        let index = step.target % SEATS;
        let Seat {
            client,
            process,
            relay,
            ..
        } = &mut self.seats[index];
        ensure!(!process.has_exited(), "client {client} has failed");
        let life = &mut self.lives[*client];
        let began = clock::now();
        match step.fault {
            ClientFault::DelayLink => relay.delay(Links::All, step.latency),
            ClientFault::CutLink => relay.cut(Links::All),
            ClientFault::SwallowLink => relay.swallow(Links::All),
            ClientFault::SwallowSubscription => relay.swallow(Links::Subscribers),
            ClientFault::Pause => process.freeze(),
            ClientFault::Kill => {
                life.killed = Some(began);
                self.seats[index] = self.start_client()?;
                return Ok(began..clock::now());
            }
        }
        sleep(step.lasts);
        relay.heal();
        process.thaw();
        let during = began..clock::now();
        if step.fault != ClientFault::SwallowSubscription {
            life.cut_off.push(during.clone());
        }
        Ok(during)
    }

    /// Waits until each client gets hits from both tiers, as it must once the faults have ended.
    pub fn until_caching(&mut self) {
        for Seat {
            client, process, ..
        } in &mut self.seats
        {
            let served = || -> Served {
                let events = Event::all(&log_of(self.folder, *client));
                Event::last_served(&events.expect("the log is readable"))
            };
            let before = served();
            wait_until(
                &format!("client {client} gets hits from both tiers"),
                || {
                    assert!(!process.has_exited(), "client {client} has failed");
                    let now = served();
                    now.redis > before.redis + 100 && now.memory > before.memory + 100
                },
            );
        }
    }

    /// Lets the clients finish their calls, none of which may hang.
    pub fn stop(mut self) -> Result<Vec<Life>> {
        for Seat {
            client,
            mut process,
            input,
            relay: _relay,
        } in self.seats
        {
            ensure!(!process.has_exited(), "client {client} has failed");
            drop(input);
            wait_until(&format!("the calls of client {client} return"), || {
                process.has_exited()
            });
        }
        for (client, life) in self.lives.iter_mut().enumerate() {
            life.events = Event::all(&log_of(self.folder, client))?;
        }
        Ok(self.lives)
    }
}
