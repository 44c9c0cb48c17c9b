//! Our commands as Redis spells them, and its replies as we read them.

use std::time::Instant;

use arrayvec::ArrayString;
use redis::{Cmd, Pipeline, Value};

use super::errors;
use crate::clock::millis;
use crate::key::hex;
use crate::remote::{Command, Reply};
use crate::value::envelope::SEAL_END;

const TOKEN_DIGITS: usize = 16;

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
            let mut digits = ArrayString::<TOKEN_DIGITS>::new();
            hex(&token.to_be_bytes()).for_each(|digit| digits.push(digit));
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
            str::from_utf8(&digits)
                .ok()
                .filter(|digits| digits.len() == TOKEN_DIGITS)
                .and_then(|digits| u64::from_str_radix(digits, 16).ok())
                .map_or(Reply::Garbage, Reply::Token)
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

/// The commands for a server that has all the keys. Their reads become one `MGET` at the end, in
/// which a key that many want, such as a namespace's stamp, stands once.
pub(super) struct Merged {
    pub(super) pipeline: Pipeline,
    /// For each read in turn: its place in the `MGET`.
    places: Vec<usize>,
    /// For each place: how many reads want it.
    takers: Vec<u32>,
}

fn is_merged(command: &Command) -> bool {
    matches!(command, Command::Fetch(_) | Command::Token(_))
}

impl Merged {
    pub(super) fn new(commands: &[&Command]) -> Self {
        let reads = commands.iter().filter(|command| is_merged(command));
        let (count, bytes) = reads.fold((0, 0), |(count, bytes), read| {
            (count + 1, bytes + read.key().len())
        });
        let mut pipeline = Pipeline::with_capacity(commands.len() - count + 1);
        let mut mget = Cmd::with_capacity(count + 1, bytes + 4);
        mget.arg("MGET");
        let mut seen = foldhash::HashMap::with_capacity_and_hasher(
            count,
            foldhash::fast::RandomState::default(),
        );
        let (mut places, mut takers) = (Vec::with_capacity(count), Vec::with_capacity(count));
        for command in commands {
            if is_merged(command) {
                let place = *seen.entry(command.key()).or_insert_with(|| {
                    mget.arg(command.key());
                    takers.push(0);
                    takers.len() - 1
                });
                takers[place] += 1;
                places.push(place);
            } else {
                pipeline.add_command(spell(command, false));
            }
        }
        if count > 0 {
            pipeline.add_command(mget);
        }
        Self {
            pipeline,
            places,
            takers,
        }
    }

    /// One value for each command again.
    pub(super) fn split(
        mut self,
        commands: &[&Command],
        mut values: Vec<Value>,
    ) -> impl Iterator<Item = Value> {
        let mut mget = if self.places.is_empty() {
            None
        } else {
            values.pop()
        }
        .unwrap_or_default();
        let (mut values, mut places) = (values.into_iter(), self.places.into_iter());
        commands.iter().map(move |command| {
            let Some(place) = is_merged(command).then(|| places.next()).flatten() else {
                return values.next().unwrap_or_default();
            };
            let Value::Array(found) = &mut mget else {
                return mget.clone();
            };
            self.takers[place] -= 1;
            match found.get_mut(place) {
                Some(value) if self.takers[place] > 0 => value.clone(),
                value => value.map(std::mem::take).unwrap_or_default(),
            }
        })
    }
}
