//! Reads one value as people type it, whether it came from a file or from the environment.
//!
//! A blank value is an absent one: that is what a template leaves of an unset variable. An `Err`
//! says what is wrong, and the caller adds the setting's name.

use std::time::Duration;

use bytesize::ByteSize;
use serde_json::Value;

use crate::Codec;

type Read<T> = Result<Option<T>, String>;

/// Quotes text for an error, unless it could be a URL, which could hold a password.
pub(super) fn quoted(text: &str) -> String {
    if text.len() > 64 || text.contains([':', '@', '/', '=']) {
        "(text not shown)".to_owned()
    } else {
        format!("`{}`", text.escape_debug())
    }
}

/// Text as it stands, for a password.
pub(super) fn exact_text(value: &Value) -> Read<String> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.clone()).filter(|text| !text.trim().is_empty())),
        Value::Bool(_) | Value::Number(_) => Err("expected text: put it in quotes".to_owned()),
        Value::Array(_) | Value::Object(_) => Err("expected a single value".to_owned()),
    }
}

pub(super) fn text(value: &Value) -> Read<String> {
    Ok(exact_text(value)?.map(|text| text.trim().to_owned()))
}

/// The environment has only text, so numbers and flags are read from their text everywhere.
fn scalar(value: &Value) -> Read<String> {
    match value {
        Value::Bool(_) | Value::Number(_) => Ok(Some(value.to_string())),
        _ => text(value),
    }
}

/// A list, or one text with commas or white space between the URLs.
pub(super) fn urls(value: &Value) -> Result<Vec<String>, String> {
    if let Value::Array(items) = value {
        return items
            .iter()
            .filter_map(|item| text(item).transpose())
            .collect();
    }
    let text = text(value)?.unwrap_or_default();
    let urls = text.split(|c: char| c == ',' || c.is_whitespace());
    Ok(urls
        .filter(|url| !url.is_empty())
        .map(str::to_owned)
        .collect())
}

pub(super) fn flag(value: &Value) -> Read<bool> {
    let read = |text: String| match text.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(format!("{} is neither true nor false", quoted(&text))),
    };
    scalar(value)?.map(read).transpose()
}

pub(super) fn codec(value: &Value) -> Read<Codec> {
    let read = |text: String| match text.to_lowercase().replace(['_', '-', ' '], "").as_str() {
        "json" => Ok(Codec::Json),
        #[cfg(feature = "msgpack")]
        "msgpack" | "messagepack" => Ok(Codec::MessagePack),
        #[cfg(not(feature = "msgpack"))]
        "msgpack" | "messagepack" => {
            Err(crate::Error::missing_feature("MessagePack", "msgpack").to_string())
        }
        _ => Err(format!("{} is neither json nor msgpack", quoted(&text))),
    };
    scalar(value)?.map(read).transpose()
}

pub(super) fn duration(value: &Value) -> Read<Duration> {
    let read = |text: String| {
        let shown = quoted(&text);
        if text.parse::<f64>().is_ok_and(f64::is_finite) {
            return Err(format!(
                "{shown} has no unit: write \"{text}s\" or \"{text}ms\""
            ));
        }
        // To humantime this is a month, and to most who type it a minute.
        if text
            .split(|c: char| !c.is_alphabetic())
            .any(|unit| unit == "M")
        {
            return Err(format!("{shown} is ambiguous: write `m` for minutes"));
        }
        // It would also read `1 30s` as 130 seconds.
        let split_number = text
            .split_whitespace()
            .collect::<Vec<_>>()
            .windows(2)
            .any(|words| {
                words[0].ends_with(char::is_numeric) && words[1].starts_with(char::is_numeric)
            });
        let duration = humantime::parse_duration(&text.to_lowercase()).ok();
        duration.filter(|_| !split_number).ok_or_else(|| {
            format!("{shown} is not a duration such as \"250ms\", \"1.5s\" or \"1h 30m\"")
        })
    };
    scalar(value)?.map(read).transpose()
}

pub(super) fn size(value: &Value) -> Read<usize> {
    let read = |text: String| {
        // `1.024` is a thousands separator or a forgotten unit, and never one byte.
        let fraction_of_a_byte = text.contains('.') && text.parse::<f64>().is_ok();
        let size = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let size = size.replace('_', "").parse::<ByteSize>().ok();
        size.filter(|_| !fraction_of_a_byte)
            .and_then(|size| usize::try_from(size.as_u64()).ok())
            .ok_or_else(|| {
                let shown = quoted(&text);
                format!("{shown} is not a size such as 4096, \"64 kB\" or \"1.5 MiB\"")
            })
    };
    scalar(value)?.map(read).transpose()
}
