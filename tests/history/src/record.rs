//! What a client writes down: its reads in a compact file, and the rest as lines of JSON.

use std::fs::{self, File};
use std::io::{self, BufReader, Read as _};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::clock::Time;
use crate::source::{Row, RowId};

/// A way to read rows. Each is a cached function in `client::calls`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    Single,
    SingleLocal,
    SingleRedis,
    Batch,
    BatchRedis,
    List,
    Joined,
    Nested,
    NestedRedis,
    StaleWhileLoading,
    StaleIfError,
}

impl Shape {
    pub const ALL: [Self; 11] = [
        Self::Single,
        Self::SingleLocal,
        Self::SingleRedis,
        Self::Batch,
        Self::BatchRedis,
        Self::List,
        Self::Joined,
        Self::Nested,
        Self::NestedRedis,
        Self::StaleWhileLoading,
        Self::StaleIfError,
    ];

    /// Whether no memory is involved, so that Fresh holds on every instance.
    pub fn is_redis_only(self) -> bool {
        matches!(
            self,
            Self::SingleRedis | Self::BatchRedis | Self::NestedRedis
        )
    }
}

/// One row of what a call returned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Read {
    pub shape: Shape,
    /// A call that returns several rows counts once.
    pub first_of_call: bool,
    /// Taken before the call.
    pub started: Time,
    pub row: Row,
}

impl Read {
    const BYTES: usize = 28;

    pub fn append_to(&self, bytes: &mut Vec<u8>) {
        let nanos = |time: Time| u64::try_from(time.as_nanos()).expect("under 584 years");
        let Row {
            id,
            version,
            loaded,
        } = self.row;
        bytes.extend_from_slice(&[
            self.shape as u8,
            self.first_of_call.into(),
            id.group,
            id.item,
        ]);
        bytes.extend_from_slice(&version.to_le_bytes());
        bytes.extend_from_slice(&nanos(loaded).to_le_bytes());
        bytes.extend_from_slice(&nanos(self.started).to_le_bytes());
    }

    fn from_bytes(bytes: &[u8; Self::BYTES]) -> Self {
        let word = |at: usize| u64::from_le_bytes(*bytes[at..].first_chunk().expect("8 bytes"));
        Self {
            shape: Shape::ALL[usize::from(bytes[0])],
            first_of_call: bytes[1] == 1,
            started: Time::from_nanos(word(20)),
            row: Row {
                id: RowId {
                    group: bytes[2],
                    item: bytes[3],
                },
                version: word(4),
                loaded: Time::from_nanos(word(12)),
            },
        }
    }

    /// A client that was killed may have left half a record, which is dropped.
    pub fn for_each(log: &Path, mut visit: impl FnMut(&Self)) -> io::Result<()> {
        let file = File::open(log.with_extension("reads"))?;
        let count = file.metadata()?.len() / Self::BYTES as u64;
        let mut reader = BufReader::new(file);
        let mut bytes = [0; Self::BYTES];
        for _ in 0..count {
            reader.read_exact(&mut bytes)?;
            visit(&Self::from_bytes(&bytes));
        }
        Ok(())
    }
}

/// A write that returned.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Write {
    pub id: RowId,
    pub version: u64,
    pub started: Time,
    pub returned: Time,
    /// The instance still had invalidations to deliver when the write returned.
    pub queued: bool,
}

/// How cached calls were served, by `Cache::stats`. Inner calls and each id of a batch count.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Served {
    pub memory: u64,
    pub redis: u64,
    pub stale: u64,
    pub shared: u64,
    pub loaded: u64,
}

impl std::ops::AddAssign for Served {
    fn add_assign(&mut self, other: Self) {
        self.memory += other.memory;
        self.redis += other.redis;
        self.stale += other.stale;
        self.shared += other.shared;
        self.loaded += other.loaded;
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Event {
    Wrote(Write),
    /// The queue of invalidations was found empty again.
    Delivered(Time),
    /// The totals so far.
    Served(Served),
}

impl Event {
    pub fn all(log: &Path) -> io::Result<Vec<Self>> {
        let text = fs::read_to_string(log.with_extension("events"))?;
        let whole_lines = text
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'));
        whole_lines
            .map(|line| Ok(serde_json::from_str(line)?))
            .collect()
    }

    pub fn last_served(events: &[Self]) -> Served {
        let served = |event: &Self| match event {
            Self::Served(served) => Some(*served),
            _ => None,
        };
        events.iter().rev().find_map(served).unwrap_or_default()
    }
}
