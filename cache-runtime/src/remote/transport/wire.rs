//! Our commands as Redis spells them, and its replies as we read them.

use std::time::Instant;

use redis::{Cmd, Value};

use super::errors;
use crate::clock::millis;
use crate::remote::{Action, Reply};
use crate::value::envelope::SEAL_END;

fn name(action: &Action, sharded: bool) -> &'static str {
    match action {
        Action::Fetch | Action::Token if sharded => "GET",
        Action::Fetch | Action::Token => "MGET",
        Action::Peek => "GETRANGE",
        Action::TimeLeft => "PTTL",
        Action::Create { .. } | Action::Store(_) => "SET",
        Action::Extend { .. } => "PEXPIRE",
        Action::Delete => "DEL",
        // Through one primary, which keeps messages in order with pings as the cluster bus does not.
        Action::Publish(_) if sharded => "SPUBLISH",
        Action::Publish(_) => "PUBLISH",
    }
}

pub(super) fn spell((key, action): (&[u8], &Action), sharded: bool) -> Cmd {
    let mut cmd = Cmd::with_capacity(7, key.len() + action.stored_bytes() + 48);
    cmd.arg(name(action, sharded)).arg(key);
    match action {
        Action::Fetch | Action::Token | Action::TimeLeft | Action::Delete => &mut cmd,
        Action::Peek => cmd.arg(0).arg(SEAL_END - 1),
        Action::Create { token, millis } => {
            let digits = const_hex::const_encode::<8, false>(&token.to_be_bytes());
            cmd.arg(digits.as_str())
                .arg("NX")
                .arg("GET")
                .arg("PX")
                .arg(millis)
        }
        Action::Extend { millis } => cmd.arg(millis).arg("GT"),
        Action::Store(entry) => {
            let (bytes, until) = &**entry;
            cmd.arg(bytes.as_slice())
                .arg("PX")
                .arg(millis(until.saturating_duration_since(Instant::now())))
        }
        Action::Publish(message) => cmd.arg(&**message),
    };
    cmd
}

pub(super) fn read(action: &Action, value: Value, sharded: bool) -> Reply {
    match (action, value) {
        (_, Value::ServerError(error)) if error.code() == "WRONGTYPE" => Reply::Garbage,
        (_, Value::ServerError(error)) => {
            Reply::Refused(errors::refusal(&error, name(action, sharded)).into())
        }
        (Action::Token | Action::Create { .. }, Value::BulkString(digits)) => {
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
