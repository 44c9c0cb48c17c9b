//! Getting ready to load: creating the missing stamps, and settling which instance loads.
//!
//! A lease is named after its entry and the entry's tokens, so an invalidation voids it. It only
//! saves work: freshness never rests on it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::binding::BindingRef;
use super::call::Call;
use super::item::{Item, Seen, ask_for_stamps, mix};
use super::sharing::Patience;
use crate::background;
use crate::clock::LONGEST;
use crate::memory::Stamp;
use crate::remote::{Action, Answer, Commands, LEASE_LIFE, Reply};
use crate::value::envelope;

/// Stamps outlast their entry by this much, which covers the load and the write-back.
pub(super) const STAMP_SLACK: Duration = Duration::from_secs(10);

/// A claim keeps stamps for an entry of at most this span, since it may never be stored. A
/// write-back that needs them for longer extends them.
const LONGEST_CLAIMED_SPAN: Duration = Duration::from_secs(15 * 60);

/// A claim is made again when others created a stamp or stored the entry first. Not for ever.
const MAX_CLAIMS: usize = 8;

/// The holder, and the one that takes over from it. Nobody queues behind a chain of failures.
const MAX_HOLDERS: usize = 2;

/// Between polls a waiter pauses for a quarter of the time that it has waited, within these bounds.
/// The timer rounds the first up to its next millisecond.
const SHORTEST_POLL: Duration = Duration::from_micros(1);
const LONGEST_POLL: Duration = Duration::from_millis(10);

/// A lease that another call holds.
struct Taken {
    index: usize,
    term: u64,
    holder: u64,
}

#[derive(Default)]
struct Claims {
    taken: Vec<Taken>,
    /// Some lease was named after tokens that turned out not to be the ones.
    misnamed: bool,
    /// Some entry has been stored since it was read.
    appeared: bool,
    /// The stamps that hold garbage.
    repairs: Vec<Arc<Stamp>>,
}

/// Leases that have been asked for. If the answer never reaches the caller, they may be its own or
/// another's, and only Redis can say.
struct Bids {
    binding: BindingRef,
    holder: u64,
    open: SmallVec<[Bid; 1]>,
}

struct Bid {
    index: usize,
    digest: [u8; 16],
    term: u64,
    guesses: SmallVec<[Guess; 2]>,
    /// Where in the request the lease is.
    at: usize,
}

/// Where in a request a stamp is, and the token that it is expected to hold.
type Guess = (usize, u64);

impl Drop for Bids {
    fn drop(&mut self) {
        if let Some(remote) = self
            .binding
            .instance
            .remote
            .as_ref()
            .filter(|_| !self.open.is_empty())
        {
            let name = |bid: &Bid| {
                self.binding
                    .freshness
                    .names
                    .lease(&bid.digest, bid.term, str::to_owned)
            };
            remote.release_if_held(self.open.iter().map(name).collect(), self.holder);
        }
    }
}

impl Call {
    pub(super) fn claimed_span(&self) -> Duration {
        self.binding.lifetimes.span().min(LONGEST_CLAIMED_SPAN)
    }

    /// Returns when the open items are this call's to load, or it has stepped aside and must board again.
    pub(super) async fn claim(&mut self, patience: &mut Patience) -> Option<()> {
        let defers = !patience.is_over;
        let mut repairs = Vec::new();
        for _ in 0..MAX_CLAIMS {
            let mut claims = self.claim_once(&repairs).await?;
            repairs = std::mem::take(&mut claims.repairs);
            if claims.appeared && defers {
                self.read().await?;
                self.release(|item| !item.is_open());
            }
            claims.taken.retain(|taken| {
                defers
                    && self.items[taken.index].is_open()
                    && !self.answer_while_loading(taken.index)
            });
            if !claims.taken.is_empty() && patience.holders < MAX_HOLDERS {
                let since = if patience.holders == 0 {
                    self.started
                } else {
                    Instant::now()
                };
                let deadline = since + self.binding.options.max_wait.min(LONGEST);
                patience.holders += 1;
                // A batch that waits holds nothing, so it cannot deadlock or hold up its other ids.
                if self.open().count() > 1 {
                    self.step_aside();
                    return self.outwait(claims.taken, deadline).await;
                }
                self.outwait(claims.taken, deadline).await?;
                self.read().await?;
            } else if !claims.misnamed {
                break;
            }
            if self.is_answered() {
                break;
            }
        }
        Some(())
    }

    /// One round trip for the open items that have no lease yet.
    async fn claim_once(&mut self, repairs: &[Arc<Stamp>]) -> Option<Claims> {
        let mut bids = Bids {
            binding: self.binding.clone(),
            holder: rand::random(),
            open: SmallVec::new(),
        };
        let ask = |call: &mut Self, commands: &mut Commands| {
            for stamp in repairs {
                commands.push(&*stamp.name, Action::Delete);
            }
            call.bid(&mut bids, commands);
        };
        let answers = self.exchange(ask).await?;

        let (mut claims, mut releases) = (Claims::default(), Commands::default());
        for Bid {
            index,
            term,
            guesses,
            at,
            ..
        } in bids.open.drain(..)
        {
            let item = &mut self.items[index];
            let guessed_right = note_stamps(item, &guesses, &answers, &mut claims.repairs);
            claims.misnamed |= !guessed_right;
            match (answers[at].token(), guessed_right) {
                (None, true) => item.sighting(&self.binding).lease = Some(term),
                (Some(holder), true) => claims.taken.push(Taken {
                    index,
                    term,
                    holder,
                }),
                (None, false) => item.on_lease(&self.binding, &mut releases, term, Action::Delete),
                (Some(_), false) => {}
            }
            claims.appeared |= item.has_appeared(&answers[at + 1]);
            // `MGET` takes a key of another type for a missing one, so only the peek shows it.
            if let Reply::Garbage = answers[at + 1].reply {
                item.note_undecodable(&self.binding);
            }
        }
        self.binding.instance.remote.as_ref()?.tell(&mut releases);
        Some(claims)
    }

    fn bid(&mut self, bids: &mut Bids, commands: &mut Commands) {
        let life = self.claimed_span() + STAMP_SLACK;
        // Paths that share a stamp must guess its token alike.
        let mut by_stamp = foldhash::HashMap::<usize, Guess>::default();
        let shares_stamps = self.items.len() > 1 || self.items[0].paths.len() > 1;
        for index in self.open() {
            let item = &mut self.items[index];
            item.sighting(&self.binding);
            let Some(sighting) = item
                .sighting
                .as_ref()
                .filter(|sighting| sighting.lease.is_none())
            else {
                continue;
            };
            let guess = |(stamp, Seen { stored, .. }): (&Arc<Stamp>, &Seen)| {
                let mut ask = || {
                    let token = stored.unwrap_or_else(rand::random);
                    commands.push(
                        &*stamp.name,
                        if stored.is_some() {
                            Action::extend(life)
                        } else {
                            Action::create(token, life)
                        },
                    );
                    (commands.len() - 1, token)
                };
                if shares_stamps {
                    *by_stamp
                        .entry(Arc::as_ptr(stamp).addr())
                        .or_insert_with(ask)
                } else {
                    ask()
                }
            };
            let guesses: SmallVec<_> = item.own.iter().zip(&sighting.tokens).map(guess).collect();
            let term = guesses
                .iter()
                .fold(sighting.term, |term, (_, token)| mix(term, *token));
            bids.open.push(Bid {
                index,
                digest: sighting.digest,
                term,
                guesses,
                at: commands.len(),
            });
            item.on_lease(
                &self.binding,
                commands,
                term,
                Action::create(bids.holder, LEASE_LIFE),
            );
            item.on_value(&self.binding, commands, Action::Peek);
        }
    }

    /// Polls until the leases are gone or void. At the deadline their holders are passed over.
    async fn outwait(&mut self, mut taken: Vec<Taken>, deadline: Instant) -> Option<()> {
        for lease in &taken {
            self.items[lease.index].sighting.as_mut()?.waited = true;
        }
        let since = Instant::now();
        while !taken.is_empty() {
            if Instant::now() >= deadline {
                for lease in taken {
                    self.items[lease.index].sighting.as_mut()?.term ^= lease.holder;
                }
                break;
            }
            background::sleep((since.elapsed() / 4).clamp(SHORTEST_POLL, LONGEST_POLL)).await;
            // A batch's leases end together, so one of them stands for the rest.
            if !self.still_held(&taken[..1]).await?[0] {
                taken.swap_remove(0);
                let mut held = self.still_held(&taken).await?.into_iter();
                taken.retain(|_| held.next() == Some(true));
            }
        }
        Some(())
    }

    async fn still_held(&mut self, taken: &[Taken]) -> Option<Vec<bool>> {
        if taken.is_empty() {
            return Some(Vec::new());
        }
        let ask = |call: &mut Self, commands: &mut Commands| {
            for Taken { index, term, .. } in taken {
                let item = &call.items[*index];
                item.on_lease(&call.binding, commands, *term, Action::Token);
                // Somebody who has passed over the holder may store the entry first.
                item.on_value(&call.binding, commands, Action::Peek);
                ask_for_stamps(&call.binding, &item.paths, commands);
            }
        };
        // This time would be spent waiting for the holder anyway, so it is not Redis's to pay.
        let budget = self.budget;
        let answers = self.exchange(ask).await?;
        self.budget = budget;
        let mut answers = &answers[..];
        let is_held = |lease: &Taken| {
            let item = &self.items[lease.index];
            let [holder, entry, stamps @ ..] = answers.split_off(..2 + item.own.len())? else {
                return None;
            };
            let is_void = stamps.iter().map(Answer::token).ne(item
                .sighting
                .as_ref()?
                .tokens
                .iter()
                .map(|seen| seen.stored));
            Some(holder.token() == Some(lease.holder) && !is_void && !item.has_appeared(entry))
        };
        taken.iter().map(is_held).collect()
    }
}

impl Item {
    /// Whether a `Peek` shows an entry under the item's tokens that has not been tried yet.
    fn has_appeared(&self, peeked: &Answer) -> bool {
        let (Reply::Bytes(start), Some(sighting)) = (&peeked.reply, &self.sighting) else {
            return false;
        };
        envelope::read_seal(start).is_some_and(|seal| {
            Some(seal.fingerprint) == self.fingerprint() && Some(seal.serial) != sighting.refused
        })
    }
}

/// Says whether every stamp holds the token that was guessed.
fn note_stamps(
    item: &mut Item,
    guesses: &[Guess],
    answers: &[Answer],
    repairs: &mut Vec<Arc<Stamp>>,
) -> bool {
    let mut right = true;
    for (position, (at, guess)) in guesses.iter().enumerate() {
        let stored = match answers[*at].reply {
            Reply::Token(token) => Some(token),
            Reply::Garbage => None,
            _ => Some(*guess),
        };
        if stored.is_none() {
            repairs.push(Arc::clone(&item.own[position]));
        }
        right &= stored == Some(*guess);
        if let Some(sighting) = &mut item.sighting {
            sighting.tokens[position] = Seen {
                stored,
                server: answers[*at].server,
            };
        }
    }
    right
}
