//! The transport of a build without the `redis` feature. No [`Topology`] can exist, so nothing else
//! here is ever reached, and the rest of the crate needs no conditions.
#![allow(clippy::unused_async, clippy::needless_pass_by_value)]

use std::sync::Arc;
use std::time::Duration;

use super::{Answer, Commands, Credentials, Servers};
use crate::Error;

pub(crate) enum Topology {}
pub(super) type Connections = Topology;
pub(super) type Subscriber = Topology;
pub(super) type Finder = Topology;
pub(super) type Layout = Topology;

impl Topology {
    pub(crate) fn parse(_: &Servers, _: &Credentials, _: Duration) -> Result<Self, Error> {
        Err(Error::missing_feature("a Redis URL", "redis"))
    }

    pub(super) fn new(topology: Arc<Self>) -> Self {
        match *topology {}
    }

    pub(super) fn database(&self) -> i64 {
        match *self {}
    }

    pub(super) fn timeout(&self) -> Duration {
        match *self {}
    }

    pub(super) fn patience(&self) -> Duration {
        match *self {}
    }

    pub(super) fn are_open(&self, _: &Self) -> bool {
        match *self {}
    }

    pub(super) fn close(&self) {
        match *self {}
    }

    pub(super) fn is_sharded(&self) -> bool {
        match *self {}
    }

    pub(super) fn succeeding(self, _: &Self) -> Option<Self> {
        match self {}
    }

    pub(super) fn key_for_each_node(&self, _: impl Fn(u32) -> String) -> std::iter::Empty<String> {
        match *self {}
    }

    pub(super) async fn find(&mut self) -> Result<Self, Error> {
        match *self {}
    }

    pub(super) async fn find_again(&mut self, _: &Self, _: &Self) -> Result<Option<Self>, Error> {
        match *self {}
    }

    pub(super) async fn identify(&self, _: &Self) -> Result<Vec<Result<u64, Error>>, Error> {
        match *self {}
    }

    pub(super) async fn execute(&self, _: &Self, _: &Commands) -> Result<Vec<Answer>, Error> {
        match *self {}
    }

    pub(super) async fn open(
        topology: &Self,
        _: &Self,
        _: &str,
        _: impl Fn(&[u8]),
    ) -> Result<Self, Error> {
        match *topology {}
    }

    pub(super) async fn ping_after<T>(&mut self, _: impl Future<Output = T>) -> Result<T, Error> {
        match *self {}
    }
}
