//! The hit path for Redis: a single call that would keep no copy of what it finds, and has no outer
//! load to tell, needs none of a [`Call`]. Whatever is not a plain hit becomes one, with the answers.

use std::time::Instant;

use futures_util::future::OptionFuture;

use super::binding::{BindingRef, Paths};
use super::call::Call;
use super::item::{Seen, ask_for_entry, fingerprint};
use crate::key::Key;
use crate::memory::Prospect;
use crate::remote::{Answers, Budget, Commands, Exchange, Reply};
use crate::scope::Scope;
use crate::site::Tier;
use crate::stats::Event;
use crate::value::{Encoding, envelope};

/// What came of a glance: `None` inside if Redis failed.
pub(super) type Glimpse = Option<Option<Answers>>;

/// An entry that memory did not have.
pub(super) struct Wanted {
    binding: BindingRef,
    /// `None` if an argument refused to be serialized.
    key: Option<Key>,
    paths: Paths,
    budget: Budget,
    prospect: Option<Prospect>,
    /// The entry's digest, and when Redis was asked for it.
    asked: Option<([u8; 16], Instant)>,
}

impl Wanted {
    pub(super) fn new(binding: &BindingRef, key: Option<Key>, paths: Paths) -> Self {
        Self {
            budget: binding.instance.budget(),
            binding: binding.clone(),
            key,
            paths,
            prospect: None,
            asked: None,
        }
    }

    /// Does nothing for a call that has to take the long way.
    pub(super) fn glance(&mut self) -> OptionFuture<Exchange<'_>> {
        self.ask().into()
    }

    fn ask(&mut self) -> Option<Exchange<'_>> {
        let (binding, key) = (&*self.binding, self.key.as_ref()?);
        let remote = binding.instance.remote.as_ref()?;
        let is_plain = binding.enabled
            && binding.options.tier != Tier::Local
            && binding.lifetimes.stale_window.is_zero()
            && !Scope::exists();
        if !is_plain || remote.is_connecting() {
            return None;
        }
        if binding.uses_memory
            && *self.prospect.insert(binding.shelf.store.judge(key)) != Prospect::Poor
        {
            return None;
        }
        let mut commands = Commands::default();
        let (digest, now) = self.asked.insert((binding.digest(key), Instant::now()));
        ask_for_entry(binding, &self.paths, digest, false, &mut commands);
        Some(remote.exchange(&mut commands, &mut self.budget, *now))
    }

    #[inline]
    pub(super) fn plain_hit<V>(&self, glimpse: &Glimpse, encoding: Encoding<V>) -> Option<V> {
        let (header, payload) = self.plain_entry(glimpse.as_ref()?.as_ref()?)?;
        let plain = payload.unpack(self.binding.instance.settings.format.max_bytes)?;
        let value = (encoding.read)(&plain, payload.codec, Some(header.outline))?;
        self.binding.shelf.counters.count(Event::RedisHit);
        Some(value)
    }

    /// One that is current, and rests on no further stamps or times.
    fn plain_entry<'a>(
        &self,
        answers: &'a Answers,
    ) -> Option<(envelope::Header<'a>, envelope::Payload<'a>)> {
        let (stored, stamps) = answers.split_first()?;
        let Reply::Bytes(bytes) = &stored.reply else {
            return None;
        };
        let current = fingerprint(&self.asked.as_ref()?.0, stamps.iter().map(Seen::of))?;
        envelope::read(bytes).filter(|(header, _)| {
            header.seal.fingerprint == current
                && header.inherited.is_empty()
                && header.stale_window.is_zero()
        })
    }

    pub(super) fn into_call(self, glimpse: Glimpse) -> Box<Call> {
        let mut call = Call::new(&self.binding);
        call.add(self.key, self.paths);
        (call.budget, call.glimpse) = (self.budget, glimpse);
        call.items[0].prospect = self.prospect;
        // It may share the loads that have begun during the glance.
        call.started = self.asked.map_or(call.started, |(_, asked)| asked);
        call
    }
}
