//! What the targets in `fuzz/` run. No input may panic, and what is accepted must round-trip.

use crate::remote::message;
use crate::value::{Encoding, Format, envelope};

/// Parses the bytes as an entry from Redis, down to its value.
pub fn envelope(bytes: &[u8]) {
    const MAX_BYTES: usize = 1 << 16;

    let Some((header, payload)) = envelope::read(bytes) else {
        return;
    };
    assert_eq!(
        envelope::read_seal(&bytes[..envelope::SEAL_END]),
        Some(header.seal)
    );
    let Some(plain) = payload.unpack(MAX_BYTES) else {
        return;
    };
    assert!(plain.len() <= MAX_BYTES);
    let serde = Encoding::<serde_json::Value>::verified()
        .serde
        .expect("it has an encoding");
    let _any = serde.decode(&plain, payload.codec, header.outline);

    let format = Format {
        codec: payload.codec,
        max_bytes: MAX_BYTES,
        compress_above: Some(16),
    };
    let written = envelope::write(&header, &plain, format).expect("what was read fits");
    let (header_again, payload_again) = envelope::read(&written).expect("we read what we write");
    assert_eq!(
        (header_again.seal, header_again.inherited),
        (header.seal, header.inherited)
    );
    assert_eq!(payload_again.unpack(MAX_BYTES), Some(plain));
}

/// Parses the bytes as a message from the channel.
pub fn message(bytes: &[u8]) {
    let Some(message) = message::read(bytes) else {
        return;
    };
    assert_eq!(
        message::write(message.sender, &message.targets).as_bytes(),
        bytes
    );
    for target in &message.targets {
        let path = target.path();
        assert_eq!(
            crate::key::Path::of_namespace(&path.namespace_as_typed()),
            path.root()
        );
    }
}
