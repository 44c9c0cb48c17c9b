//! Makes as few commands as can be of those for a server that has all the keys.
//!
//! Reads become one `MGET` at the end, and deletes one `DEL` before it. What many ask, as of a
//! namespace's stamp, stands once.

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use redis::{Cmd, Pipeline, Value};

use super::wire;
use crate::remote::{Action, Answer, Commands};

/// Where the answer to a command is among the replies.
#[derive(Clone, Copy)]
enum Place {
    Reply(usize),
    /// That of the `DEL` with this number.
    Deleted(usize),
    /// An element of the `MGET`.
    Read(usize),
    /// The same as that of an earlier command.
    SameAs(usize),
}

pub(super) struct Merged {
    pub(super) pipeline: Pipeline,
    places: Vec<Place>,
    /// Where each `DEL` is in the pipeline.
    deletes: Vec<usize>,
}

impl Merged {
    pub(super) fn new(commands: &Commands) -> Self {
        let mut merged = Self {
            pipeline: Pipeline::new(),
            places: Vec::with_capacity(commands.len()),
            deletes: Vec::new(),
        };
        let mut mget = Cmd::with_capacity(commands.len() + 1, commands.key_bytes() + 4);
        mget.arg("MGET");
        let mut reads = 0;
        // A lone call asks nothing twice that is worth looking for.
        let sought = if commands.len() > 4 {
            commands.len()
        } else {
            0
        };
        let mut first = HashMap::with_capacity_and_hasher(sought, RandomState::default());
        let mut doomed = HashSet::default();
        for (index, (key, action)) in commands.iter().enumerate() {
            let earlier = match action {
                Action::Fetch | Action::Token if sought > 0 => {
                    *first.entry((key, 0)).or_insert(index)
                }
                Action::Extend { millis } if sought > 0 => {
                    *first.entry((key, *millis)).or_insert(index)
                }
                _ => index,
            };
            let place = match action {
                _ if earlier < index => Place::SameAs(earlier),
                Action::Fetch | Action::Token => {
                    mget.arg(key);
                    reads += 1;
                    Place::Read(reads - 1)
                }
                Action::Delete => {
                    doomed.insert(key);
                    Place::Deleted(merged.deletes.len())
                }
                _ => {
                    if matches!(action, Action::Publish(_)) || doomed.contains(key) {
                        merged.delete(&mut doomed);
                    }
                    merged
                        .pipeline
                        .add_command(wire::spell((key, action), false));
                    Place::Reply(merged.pipeline.len() - 1)
                }
            };
            merged.places.push(place);
        }
        merged.delete(&mut doomed);
        if reads > 0 {
            merged.pipeline.add_command(mget);
        }
        merged
    }

    fn delete(&mut self, keys: &mut HashSet<&[u8]>) {
        if !keys.is_empty() {
            self.deletes.push(self.pipeline.len());
            self.pipeline.cmd("DEL");
            for key in std::mem::take(keys) {
                self.pipeline.arg(key);
            }
        }
    }

    /// One answer for each command again.
    pub(super) fn split(
        self,
        commands: &Commands,
        mut values: Vec<Value>,
        server: u64,
    ) -> Vec<Answer> {
        let mut answers: Vec<Answer> = Vec::with_capacity(commands.len());
        for ((_, action), place) in commands.iter().zip(self.places) {
            let value = match (place, values.last_mut()) {
                (Place::SameAs(earlier), _) => {
                    answers.push(answers[earlier].clone());
                    continue;
                }
                (Place::Read(index), Some(Value::Array(found))) => found.get_mut(index),
                (Place::Read(_), refusal) => refusal,
                (Place::Deleted(number), _) => values.get_mut(self.deletes[number]),
                (Place::Reply(index), _) => values.get_mut(index),
            };
            let value = match value {
                // It is for every command that was merged into this one.
                Some(refusal @ Value::ServerError(_)) => refusal.clone(),
                value => value.map(std::mem::take).unwrap_or_default(),
            };
            answers.push(Answer {
                reply: wire::read(action, value, false),
                server,
            });
        }
        answers
    }
}
