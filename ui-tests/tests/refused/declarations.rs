#![allow(unused)]

use cache_runtime::namespace;

namespace!(EMPTY = "");

namespace!(NO_TYPES = "user", key(id));

namespace!(LONG = "user", key(a: u8, b: u8, c: u8, d: u8));

fn main() {}
