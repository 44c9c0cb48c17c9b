//! The database that all clients share: a row is a file, and its version is the file's length.
//! The kernel makes an append atomic, so a client that is paused or killed holds no lock.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::clock::{self, Time};

pub const GROUPS: u8 = 12;
pub const ITEMS: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RowId {
    pub group: u8,
    pub item: u8,
}

impl RowId {
    pub fn in_group(group: u8) -> impl Iterator<Item = Self> {
        (0..ITEMS).map(move |item| Self { group, item })
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..GROUPS).flat_map(Self::in_group)
    }

    pub fn index(self) -> usize {
        usize::from(self.group * ITEMS + self.item)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub id: RowId,
    pub version: u64,
    pub loaded: Time,
}

pub struct Source {
    files: Vec<File>,
}

impl Source {
    pub fn open(directory: &Path) -> io::Result<Self> {
        let open = |id: RowId| {
            let path = directory.join(format!("row-{}-{}", id.group, id.item));
            File::options().append(true).create(true).open(path)
        };
        let files = RowId::all().map(open).collect::<io::Result<_>>()?;
        Ok(Self { files })
    }

    pub fn read(&self, id: RowId) -> Row {
        let loaded = clock::now();
        let file = self.files[id.index()].metadata();
        let version = file.expect("a row is readable").len();
        Row {
            id,
            version,
            loaded,
        }
    }

    /// Commits the row's next version and returns it. For one task per process: the position
    /// of the file is shared.
    pub fn write(&self, id: RowId) -> u64 {
        let mut file = &self.files[id.index()];
        file.write_all(b".")
            .and_then(|()| file.stream_position())
            .expect("a row is writable")
    }
}
