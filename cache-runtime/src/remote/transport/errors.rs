//! Names the cause of a failure in our own words, since a server's can quote keys and passwords.

use redis::{RedisError, ServerError};

use crate::{Error, ErrorKind};

pub(super) fn read_only() -> Error {
    Error::new(
        ErrorKind::ReadOnly,
        "this Redis is a read-only replica (READONLY); the cache needs the primary",
    )
}

fn wrong_login() -> Error {
    Error::new(
        ErrorKind::Authentication,
        "Redis refused the authentication: the user or password is wrong or missing",
    )
}

#[cfg(feature = "cluster")]
pub(super) fn unexpected(what: &str) -> Error {
    Error::new(
        ErrorKind::Refused,
        format!("Redis gave an unexpected answer to {what}"),
    )
}

pub(super) fn refusal(error: &ServerError, command: &str) -> Error {
    by_code(error.code(), command)
}

fn by_code(code: &str, command: &str) -> Error {
    let (kind, cause) = match code {
        "READONLY" => return read_only(),
        "NOAUTH" | "WRONGPASS" => return wrong_login(),
        "NOPERM" => (
            ErrorKind::Permission,
            "the user has no permission for this command, or for the keys or channels under the prefix",
        ),
        "OOM" => (
            ErrorKind::OutOfMemory,
            "it is out of memory, having reached maxmemory",
        ),
        "LOADING" => (ErrorKind::Loading, "it is loading its data"),
        "BUSY" => (ErrorKind::Refused, "it is busy running a script"),
        "MISCONF" => (
            ErrorKind::Refused,
            "it cannot save to disk and takes no writes",
        ),
        "CLUSTERDOWN" => (ErrorKind::Refused, "the cluster is down"),
        "MOVED" | "ASK" | "CROSSSLOT" => (
            ErrorKind::Refused,
            "the key is on another node; a Cluster needs `redis_cluster`",
        ),
        "ERR" => (
            ErrorKind::Refused,
            "it does not take this command; the cache needs Redis 7.0 or later",
        ),
        _ => (ErrorKind::Refused, "see its log"),
    };
    Error::new(kind, format!("Redis refused {command} ({code}): {cause}"))
}

pub(super) fn failure(error: &RedisError, doing: &str) -> Error {
    match (error.kind(), error.code()) {
        (redis::ErrorKind::AuthenticationFailed, _) => wrong_login(),
        (_, Some("ERR")) if error.to_string().contains("database") => Error::new(
            ErrorKind::Refused,
            "Redis has no database with the number in the URL",
        ),
        (_, Some(code)) => by_code(code, doing),
        _ if error.is_timeout() => Error::timeout(),
        (redis::ErrorKind::Io | redis::ErrorKind::InvalidClientConfig, _) => Error::new(
            ErrorKind::Unreachable,
            format!("the connection to Redis failed: {error}"),
        ),
        _ => Error::new(
            ErrorKind::Unreachable,
            format!("the connection to Redis failed: {}", error.category()),
        ),
    }
}
