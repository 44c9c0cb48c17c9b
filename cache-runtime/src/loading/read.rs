//! Looking for a call's entries in Redis.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::binding::Binding;
use super::call::Call;
use super::item::{Item, Seen, Why, ask_for_entry};
use crate::clock::Tick;
use crate::memory::{Basis, Dependency, Entry, Outcome, Prospect, Tenure, Vouch};
use crate::remote::{Action, Answer, Answers, Commands, Reply};
use crate::stats::Event;
use crate::value::envelope::{self, Header, Payload};
use crate::value::{Serde, Value};

/// When Redis was asked, by both clocks. `None` if a hit is only returned.
type Asked = Option<(Instant, Tick)>;

/// An entry that is good as far as its own stamps go.
struct Find {
    value: Value,
    bytes: usize,
    inherited: Vec<Dependency>,
    /// From the moment of asking; zero if that was not asked.
    time_left: Duration,
    stale_window: Duration,
}

pub(super) fn ask_tokens(dependencies: &[Dependency], commands: &mut Commands) {
    for on in dependencies {
        commands.push(&*on.stamp.name, Action::Token);
    }
}

/// Takes one answer for each dependency.
pub(super) fn are_current(dependencies: &[Dependency], answers: &mut &[Answer]) -> bool {
    let is_current =
        |(on, answer): (&Dependency, &Answer)| Seen::of(answer).bound() == Some(on.token);
    answers
        .split_off(..dependencies.len())
        .is_some_and(|own| dependencies.iter().zip(own).all(is_current))
}

impl Call {
    /// One round trip for the commands that `write` gives. After a failure the call goes on without Redis.
    pub(super) async fn exchange(
        &mut self,
        write: impl FnOnce(&mut Self, &mut Commands),
    ) -> Option<Answers> {
        let exchange = {
            let mut commands = Commands::default();
            write(self, &mut commands);
            self.binding.instance.remote.as_ref()?.exchange(
                &mut commands,
                &mut self.budget,
                Instant::now(),
            )
        };
        let answers = exchange.await;
        self.note_end(answers)
    }

    fn note_end(&mut self, answers: Option<Answers>) -> Option<Answers> {
        if answers.is_none() {
            self.uses_redis = false;
            self.binding.shelf.counters.count(Event::RedisError);
            self.items
                .iter_mut()
                .for_each(|item| item.why = Why::RedisDown);
        }
        answers
    }

    /// Otherwise a hit is only returned, and needs neither local stamps nor its time left.
    pub(super) fn passes_on_what_it_reads(&self) -> bool {
        self.binding.uses_memory
            || !self.binding.lifetimes.stale_window.is_zero()
            || self.scope.load.is_some()
    }

    /// A copy costs more than the read that it would save, unless it is used.
    pub(super) fn copies_would_go_unused(&mut self) -> bool {
        for item in &mut self.items {
            let judge = || self.binding.shelf.store.judge(&item.key);
            item.prospect.get_or_insert_with(judge);
        }
        let is_poor = |item: &Item| item.prospect == Some(Prospect::Poor);
        self.items.iter().all(is_poor)
    }

    /// Answers the items that Redis has, and notes the tokens of the others. Without local stamps
    /// the answers are for this caller alone.
    pub(super) async fn read(&mut self) -> Option<()> {
        if self.is_answered() || !self.uses_redis {
            return None;
        }
        let has_stamps = |item: &Item| item.is_open() && !item.own.is_empty();
        let asked = self
            .items
            .iter()
            .any(has_stamps)
            .then(|| (Instant::now(), self.binding.freshness.now()));
        let ask = |call: &mut Self, commands: &mut Commands| {
            for item in call.items.iter_mut().filter(|item| item.is_open()) {
                let digest = item.sighting(&call.binding).digest;
                ask_for_entry(
                    &call.binding,
                    &item.paths,
                    &digest,
                    asked.is_some(),
                    commands,
                );
            }
        };
        let answers = match self.glimpse.take() {
            Some(answers) => self.note_end(answers)?,
            None => self.exchange(ask).await?,
        };
        let nested = self.take_in(&answers, asked)?;
        if !nested.is_empty() {
            Box::pin(self.accept_if_current(nested, asked)).await?;
        }
        // Only its time left says whether an entry with a stale window is fresh.
        let is_undated = |item: &Item| item.sighting.as_ref().is_some_and(|seen| seen.is_undated);
        if asked.is_none() && self.items.iter().any(is_undated) {
            self.take_stamps();
            Box::pin(self.read()).await?;
        }
        Some(())
    }

    /// Gives the finds that rest on further stamps.
    fn take_in(&mut self, mut answers: &[Answer], asked: Asked) -> Option<Vec<(usize, Find)>> {
        let (serde, mut nested) = (self.serde?, Vec::new());
        for index in self.open() {
            let item = &mut self.items[index];
            let time_left = asked
                .and_then(|_| answers.split_off_first())
                .map(|answer| &answer.reply);
            let stored = &answers.split_off_first()?.reply;
            for seen in &mut item.sighting(&self.binding).tokens {
                *seen = Seen::of(answers.split_off_first()?);
            }
            // Redis may know of a write whose message is still on its way.
            item.old = item
                .old
                .take()
                .filter(|old| old.basis.vouch != Vouch::Fleet || item.has_tokens_of(&old.basis));
            match examine(&self.binding, serde, item, stored, time_left) {
                Some(find) if find.inherited.is_empty() => self.accept(index, find, asked),
                find => nested.extend(find.map(|find| (index, find))),
            }
        }
        Some(nested)
    }

    async fn accept_if_current(&mut self, finds: Vec<(usize, Find)>, asked: Asked) -> Option<()> {
        let ask = |_: &mut Self, commands: &mut Commands| {
            for (_, find) in &finds {
                ask_tokens(&find.inherited, commands);
            }
        };
        let answers = self.exchange(ask).await?;
        let mut answers = &answers[..];
        for (index, find) in finds {
            if are_current(&find.inherited, &mut answers) {
                self.accept(index, find, asked);
            } else {
                (self.items[index].why, self.items[index].old) = (Why::Invalidated, None);
            }
        }
        Some(())
    }

    fn accept(&mut self, index: usize, find: Find, asked: Asked) {
        let item = &mut self.items[index];
        let Some((began, asked)) = asked else {
            (item.counts_as, item.answer) = (Some(item.redis_hit()), Some(find.value));
            return;
        };
        let mut dependencies = item.dependencies();
        dependencies.extend(find.inherited);
        // A load sees every commit, but Redis only those whose deletes it has taken.
        let unchecked = self
            .binding
            .instance
            .remote
            .as_ref()
            .map(|remote| remote.unchecked_for());
        let vouched = asked.min(self.binding.freshness.now() - unchecked.unwrap_or_default());
        let basis = Arc::new(Basis {
            dependencies,
            young_until: self.young_until(vouched),
            vouch: Vouch::Fleet,
        });
        let gone = asked + find.time_left;
        let entry = Entry {
            value: find.value,
            basis,
            expires: gone - find.stale_window,
        };
        let is_fresh = asked < entry.expires;

        let serve_until = if is_fresh {
            asked + asked.until(entry.expires) / 2
        } else {
            Tick::PAST
        };
        let keep_until = if find.stale_window.is_zero() {
            serve_until
        } else {
            gone
        };
        self.remember(
            index,
            &entry,
            Tenure {
                serve_until,
                keep_until,
                bytes: find.bytes,
            },
        );

        let item = &mut self.items[index];
        if is_fresh {
            let event = item.redis_hit();
            self.answer(
                index,
                Outcome {
                    entry,
                    event,
                    began,
                    is_checked: true,
                },
            );
        } else {
            (item.why, item.old) = (Why::Expired, Some(entry));
            if item.flight.is_some() {
                self.binding.shelf.flights.wake(&item.key);
            }
        }
    }

    pub(super) fn remember(&self, index: usize, entry: &Entry, tenure: Tenure) {
        if self.binding.uses_memory && entry.basis.is_alive() && !self.binding.instance.is_closed()
        {
            let (store, item) = (&self.binding.shelf.store, &self.items[index]);
            store.insert(&item.key, entry.clone(), tenure, item.prospect);
        }
    }
}

fn examine(
    binding: &Binding,
    serde: &Serde,
    item: &mut Item,
    stored: &Reply,
    time_left: Option<&Reply>,
) -> Option<Find> {
    let bytes = match (stored, time_left) {
        // The second: it was written between the two commands.
        (Reply::Nothing, _) | (_, Some(Reply::Number(-2))) => return None,
        (Reply::Bytes(bytes), _) => bytes.as_slice(),
        _ => &[],
    };
    let seal = envelope::read_seal(bytes);
    item.sighting(binding).refused = seal.map(|seal| seal.serial);
    if seal.is_some_and(|seal| Some(seal.fingerprint) != item.fingerprint()) {
        item.why = Why::Invalidated;
        return None;
    }
    let envelope = envelope::read(bytes);
    let has_window = |(header, _): &(Header<'_>, _)| !header.stale_window.is_zero();
    if time_left.is_none() && envelope.as_ref().is_some_and(has_window) {
        item.sighting(binding).is_undated = true;
        return None;
    }
    let find = envelope.and_then(|envelope| open(binding, serde, envelope, time_left));
    if find.is_none() {
        item.note_undecodable(binding);
    }
    find
}

fn open(
    binding: &Binding,
    serde: &Serde,
    (header, payload): (Header<'_>, Payload<'_>),
    time_left: Option<&Reply>,
) -> Option<Find> {
    let time_left = match time_left {
        // The cap matters when the entry was replaced between the two commands.
        Some(Reply::Number(millis)) => Duration::from_millis(u64::try_from(*millis).ok()?)
            .min(header.lifetime.saturating_add(header.stale_window)),
        Some(_) => return None,
        None => Duration::ZERO,
    };
    let plain = payload.unpack(binding.instance.settings.format.max_bytes)?;
    let value = serde.decode(&plain, payload.codec, header.outline)?;
    // Local stamps first, as always: these are read from Redis next.
    let freshness = &binding.freshness;
    let take = |(short, token): &(&str, u64)| Dependency {
        stamp: freshness.names.lengthen(short, |name| freshness.take(name)),
        token: *token,
    };
    let inherited = header.inherited.iter().map(take).collect();
    Some(Find {
        value,
        bytes: plain.len(),
        inherited,
        time_left,
        stale_window: header.stale_window,
    })
}
