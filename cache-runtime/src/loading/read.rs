//! Looking for a call's entries in Redis.

use std::sync::Arc;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::binding::Binding;
use super::call::Call;
use super::item::{Item, Seen, Why};
use crate::clock::Tick;
use crate::memory::{Basis, Dependency, Entry, Outcome, Tenure, Vouch};
use crate::remote::{Answer, Answers, Command, Reply, all_accepted};
use crate::stats::Event;
use crate::value::{Serde, Value, envelope};

/// An entry that is good as far as its own stamps go.
struct Find {
    value: Value,
    bytes: usize,
    inherited: Vec<Dependency>,
    /// From the moment of asking; zero if that was not asked.
    time_left: Duration,
    stale_window: Duration,
}

pub(super) fn ask_tokens(dependencies: &[Dependency]) -> impl Iterator<Item = Command> {
    dependencies
        .iter()
        .map(|on| Command::Token(Arc::clone(&on.stamp.name)))
}

/// Takes one answer for each dependency.
pub(super) fn are_current(
    dependencies: &[Dependency],
    answers: &mut impl Iterator<Item = Answer>,
) -> bool {
    let is_current =
        |(on, answer): (&Dependency, Answer)| Seen::of(&answer).bound() == Some(on.token);
    dependencies
        .iter()
        .zip(answers)
        .map(is_current)
        .fold(true, |all, current| all & current)
}

impl Call {
    /// One round trip. After a failure the call goes on without Redis.
    pub(super) async fn exchange(&mut self, commands: Vec<Command>) -> Option<Answers> {
        let remote = self.binding.instance.remote.as_ref()?;
        let answers = remote
            .exchange(commands, &mut self.budget)
            .await
            .and_then(|answers| {
                all_accepted(&answers)
                    .inspect_err(|error| remote.note_refusal(error))
                    .map(|()| answers)
            });
        if answers.is_err() {
            self.uses_redis = false;
            self.binding.shelf.counters.count(Event::RedisError);
            self.items
                .iter_mut()
                .for_each(|item| item.why = Why::RedisDown);
        }
        answers.ok()
    }

    /// Otherwise a hit is only returned, and needs neither local stamps nor its time left.
    pub(super) fn passes_on_what_it_reads(&self) -> bool {
        self.binding.uses_memory
            || !self.binding.lifetimes.stale_window.is_zero()
            || self.scope.load.is_some()
            || self.items.iter().any(|item| item.flight.is_some())
    }

    /// Answers the items that Redis has, and notes the tokens of the others.
    pub(super) async fn read(&mut self) -> Option<()> {
        let serde = self
            .serde
            .filter(|_| self.uses_redis && !self.is_answered())?;
        let needs_time = self.passes_on_what_it_reads();
        let mut commands = Vec::with_capacity(4 * self.items.len());
        for item in self.items.iter_mut().filter(|item| item.is_open()) {
            let key = &item.sighting(&self.binding).key;
            commands.push(Command::Fetch(Arc::clone(key)));
            commands.extend(needs_time.then(|| Command::TimeLeft(Arc::clone(key))));
            item.ask_tokens(&self.binding, &mut commands);
        }
        let asked = needs_time.then(|| (Instant::now(), self.binding.freshness.now()));
        let mut answers = self.exchange(commands).await?.into_iter();

        let mut finds = SmallVec::<[(usize, Find); 1]>::new();
        for index in self.open() {
            let item = &mut self.items[index];
            let stored = answers.next()?.reply;
            let time_left = if needs_time {
                Some(answers.next()?.reply)
            } else {
                None
            };
            for (seen, answer) in item
                .sighting(&self.binding)
                .tokens
                .iter_mut()
                .zip(&mut answers)
            {
                *seen = Seen::of(&answer);
            }
            // Redis may know of a write whose message is still on its way.
            item.old = item
                .old
                .take()
                .filter(|old| old.basis.vouch != Vouch::Fleet || item.has_tokens_of(&old.basis));
            finds.extend(
                examine(&self.binding, serde, item, stored, time_left.as_ref())
                    .map(|find| (index, find)),
            );
        }

        if finds.iter().any(|(_, find)| !find.inherited.is_empty()) {
            let commands = finds
                .iter()
                .flat_map(|(_, find)| ask_tokens(&find.inherited))
                .collect();
            let mut answers = Box::pin(self.exchange(commands)).await?.into_iter();
            finds.retain(|(index, find)| {
                let current = are_current(&find.inherited, &mut answers);
                if !current {
                    (self.items[*index].why, self.items[*index].old) = (Why::Invalidated, None);
                }
                current
            });
        }
        for (index, find) in finds {
            if let Some((began, asked)) = asked {
                self.accept(index, find, began, asked);
            } else {
                let item = &mut self.items[index];
                (item.counts_as, item.answer) = (Some(item.redis_hit()), Some(find.value));
            }
        }
        Some(())
    }

    fn accept(&mut self, index: usize, find: Find, began: Instant, asked: Tick) {
        let item = &self.items[index];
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
            self.binding
                .shelf
                .store
                .insert(&self.items[index].key, entry.clone(), tenure);
        }
    }
}

fn examine(
    binding: &Binding,
    serde: Serde,
    item: &mut Item,
    stored: Reply,
    time_left: Option<&Reply>,
) -> Option<Find> {
    let bytes = match (stored, time_left) {
        // The second: it was written between the two commands.
        (Reply::Nothing, _) | (_, Some(Reply::Number(-2))) => return None,
        (Reply::Bytes(bytes), _) => bytes,
        _ => Vec::new(),
    };
    let seal = envelope::read_seal(&bytes);
    item.sighting(binding).refused = seal.map(|seal| seal.serial);
    if seal.is_some_and(|seal| Some(seal.fingerprint) != item.fingerprint()) {
        item.why = Why::Invalidated;
        return None;
    }
    let find = open(binding, serde, &bytes, time_left);
    if find.is_none() {
        item.note_undecodable(binding);
    }
    find
}

fn open(binding: &Binding, serde: Serde, bytes: &[u8], time_left: Option<&Reply>) -> Option<Find> {
    let (header, payload) = envelope::read(bytes)?;
    let time_left = match time_left {
        // The cap matters when the entry was replaced between the two commands.
        Some(Reply::Number(millis)) => Duration::from_millis(u64::try_from(*millis).ok()?)
            .min(header.lifetime.saturating_add(header.stale_window)),
        None if header.stale_window.is_zero() => Duration::ZERO,
        _ => return None,
    };
    let plain = payload.unpack(binding.instance.settings.format.max_bytes)?;
    let value = serde.decode(&plain, payload.codec)?;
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
