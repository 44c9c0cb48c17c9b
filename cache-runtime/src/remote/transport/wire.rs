//! Our commands as Redis spells them, and its replies as we read them.

use std::time::Instant;

use foldhash::fast::RandomState;
use redis::{Cmd, Pipeline, Value};

use super::errors;
use crate::clock::millis;

use crate::remote::{Answer, Command, Reply};
use crate::value::envelope::SEAL_END;

fn name(command: &Command, sharded: bool) -> &'static str {
    match command {
        Command::Fetch(_) | Command::Token(_) if sharded => "GET",
        Command::Fetch(_) | Command::Token(_) => "MGET",
        Command::Peek(_) => "GETRANGE",
        Command::TimeLeft(_) => "PTTL",
        Command::Create { .. } | Command::Store { .. } => "SET",
        Command::Extend { .. } => "PEXPIRE",
        Command::Delete(_) => "DEL",
        // Through one primary, which keeps messages in order with pings as the cluster bus does not.
        Command::Publish { .. } if sharded => "SPUBLISH",
        Command::Publish { .. } => "PUBLISH",
    }
}

pub(super) fn spell(command: &Command, sharded: bool) -> Cmd {
    let mut cmd = Cmd::with_capacity(7, command.key().len() + command.stored_bytes() + 48);
    cmd.arg(name(command, sharded)).arg(command.key());
    match command {
        Command::Fetch(_) | Command::Token(_) | Command::TimeLeft(_) | Command::Delete(_) => {
            &mut cmd
        }
        Command::Peek(_) => cmd.arg(0).arg(SEAL_END - 1),
        Command::Create { token, life, .. } => {
            let digits = const_hex::const_encode::<8, false>(&token.to_be_bytes());
            cmd.arg(digits.as_str())
                .arg("NX")
                .arg("GET")
                .arg("PX")
                .arg(millis(*life))
        }
        Command::Extend { life, .. } => cmd.arg(millis(*life)).arg("GT"),
        Command::Store { bytes, until, .. } => cmd
            .arg(bytes.as_slice())
            .arg("PX")
            .arg(millis(until.saturating_duration_since(Instant::now()))),
        Command::Publish { message, .. } => cmd.arg(message),
    };
    cmd
}

pub(super) fn read(command: &Command, value: Value, sharded: bool) -> Reply {
    match (command, value) {
        (_, Value::ServerError(error)) if error.code() == "WRONGTYPE" => Reply::Garbage,
        (_, Value::ServerError(error)) => {
            Reply::Refused(errors::refusal(&error, name(command, sharded)).into())
        }
        (Command::Token(_) | Command::Create { .. }, Value::BulkString(digits)) => {
            const_hex::decode_to_array(digits).map_or(Reply::Garbage, |token| {
                Reply::Token(u64::from_be_bytes(token))
            })
        }
        (_, Value::BulkString(bytes)) => Reply::Bytes(bytes),
        (_, Value::Int(number)) => Reply::Number(number),
        _ => Reply::Nothing,
    }
}

/// The longest string in a reply, which is what the connection had to buffer.
pub(super) fn longest_string(values: &[Value]) -> usize {
    let of = |value: &Value| match value {
        Value::BulkString(bytes) => bytes.len(),
        Value::Array(values) => longest_string(values),
        _ => 0,
    };
    values.iter().map(of).max().unwrap_or_default()
}

/// Where the answer to a command is among the replies.
#[derive(Clone, Copy)]
enum Place {
    Reply(usize),
    /// An element of the `MGET`.
    Read(usize),
    /// The same as that of an earlier command.
    SameAs(usize),
}

/// The commands for a server that has all the keys, as few as they can be. Reads become one `MGET`
/// at the end, deletes in a row one `DEL`, and what many ask, as of a namespace's stamp, stands once.
pub(super) struct Merged {
    pub(super) pipeline: Pipeline,
    places: Vec<Place>,
}

impl Merged {
    pub(super) fn new(commands: &[Command]) -> Self {
        let is_read = |command: &&Command| matches!(command, Command::Fetch(_) | Command::Token(_));
        let reads = commands.iter().filter(is_read);
        let (count, bytes) = reads.fold((0, 0), |(count, bytes), read| {
            (count + 1, bytes + read.key().len())
        });
        let mut mget = Cmd::with_capacity(count + 1, bytes + 4);
        mget.arg("MGET");
        let mut pipeline = Pipeline::with_capacity(commands.len() - count + 1);
        let (mut places, mut reads) = (Vec::with_capacity(commands.len()), 0);
        let mut first =
            foldhash::HashMap::with_capacity_and_hasher(commands.len(), RandomState::default());
        let mut deletes: Option<Cmd> = None;
        for (index, command) in commands.iter().enumerate() {
            let earlier = match command {
                Command::Fetch(key) | Command::Token(key) => {
                    *first.entry((&**key, None)).or_insert(index)
                }
                Command::Extend { key, life } => {
                    *first.entry((&**key, Some(*life))).or_insert(index)
                }
                _ => index,
            };
            let place = match command {
                _ if earlier < index => Place::SameAs(earlier),
                Command::Fetch(key) | Command::Token(key) => {
                    mget.arg(&**key);
                    reads += 1;
                    Place::Read(reads - 1)
                }
                Command::Delete(key) => {
                    deletes.get_or_insert_with(|| redis::cmd("DEL")).arg(&**key);
                    Place::Reply(PENDING_DELETE)
                }
                _ => {
                    // Nothing depends on a delete coming before these two.
                    if !matches!(command, Command::Store { .. } | Command::Extend { .. }) {
                        add_deletes(&mut pipeline, deletes.take(), &mut places);
                    }
                    pipeline.add_command(spell(command, false));
                    Place::Reply(pipeline.len() - 1)
                }
            };
            places.push(place);
        }
        add_deletes(&mut pipeline, deletes, &mut places);
        if reads > 0 {
            pipeline.add_command(mget);
        }
        Self { pipeline, places }
    }

    /// One answer for each command again.
    pub(super) fn split(
        self,
        commands: &[Command],
        mut values: Vec<Value>,
        server: u64,
    ) -> Vec<Answer> {
        let mut answers: Vec<Answer> = Vec::with_capacity(commands.len());
        for (command, place) in commands.iter().zip(self.places) {
            let value = match (place, values.last_mut()) {
                (Place::SameAs(earlier), _) => {
                    answers.push(answers[earlier].clone());
                    continue;
                }
                (Place::Read(index), Some(Value::Array(found))) => found.get_mut(index),
                (Place::Read(_), refusal) => refusal,
                (Place::Reply(index), _) => values.get_mut(index),
            };
            let value = match value {
                // It is for every command that was merged into this one.
                Some(refusal @ Value::ServerError(_)) => refusal.clone(),
                value => value.map(std::mem::take).unwrap_or_default(),
            };
            answers.push(Answer {
                reply: read(command, value, false),
                server,
            });
        }
        answers
    }
}

const PENDING_DELETE: usize = usize::MAX;

fn add_deletes(pipeline: &mut Pipeline, deletes: Option<Cmd>, places: &mut [Place]) {
    let Some(deletes) = deletes else { return };
    let pending = places
        .iter_mut()
        .rev()
        .filter(|place| matches!(place, Place::Reply(PENDING_DELETE)));
    pending
        .take(deletes.args_iter().len() - 1)
        .for_each(|place| *place = Place::Reply(pipeline.len()));
    pipeline.add_command(deletes);
}
