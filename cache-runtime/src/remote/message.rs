//! What instances tell each other. `docs/redis-format.md` specifies it.

use std::fmt::Write;

use crate::key::Target;

const VERSION: &str = "1";

/// Longer messages are not worth reading: dropping everything is cheaper and as safe.
const MAX_BYTES: usize = 1 << 20;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Message<'a> {
    pub(crate) sender: &'a str,
    pub(crate) targets: Vec<Target>,
}

pub(crate) fn write(sender: &str, targets: &[Target]) -> String {
    let mut text = format!("{VERSION} {sender}");
    for target in targets {
        write!(text, " {target}").expect("a string takes any text");
    }
    text
}

/// `None` means that anything may have changed.
pub(crate) fn read(bytes: &[u8]) -> Option<Message<'_>> {
    if bytes.len() > MAX_BYTES {
        return None;
    }
    let mut words = str::from_utf8(bytes).ok()?.split(' ');
    words.next().filter(|version| *version == VERSION)?;
    let sender = words.next()?;
    let targets: Vec<_> = words.map(Target::parse).collect::<Option<_>>()?;
    (!targets.is_empty()).then_some(Message { sender, targets })
}
