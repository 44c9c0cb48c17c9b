//! Judges reads against writes.
//!
//! A read is stale if a write of a later version had returned before it started. That breaks
//! Fresh on the writer's instance and for `tier = "redis"`, and elsewhere it breaks Bounded once
//! `max_staleness` has passed. Three documented limits excuse such a read, on other instances
//! only, and only for the writes that they touched: see `Limit`.

use std::ops::Range;
use std::time::Duration;

use crate::clock::Time;
use crate::record::{Event, Read, Write};
use crate::source::RowId;

const MAX_STALENESS: Duration = Duration::from_secs(1);
/// How long after a fault has ended its limit may still be pleaded.
const RECOVERY: Duration = Duration::from_secs(4);
/// How long a client that can reach the Sentinels has to follow them.
const TIME_TO_FOLLOW: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    /// The schedule had the writer cut off or paused while it had the invalidation queued.
    WriterCutOff,
    /// It was killed with the invalidation queued, or before it could repeat it after a split.
    WriterDied,
    /// The write fell into a time with two primaries.
    RedisSplit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Current,
    /// Stale by this much, which Bounded allows.
    WithinBound(Duration),
    Excused(Limit),
    BreaksFresh,
    BreaksBounded,
}

/// The life of one client process.
#[derive(Default)]
pub struct Life {
    pub events: Vec<Event>,
    /// When the schedule kept it from Redis.
    pub cut_off: Vec<Range<Time>>,
    pub killed: Option<Time>,
}

/// A Sentinel failover that leaves the old primary taking writes.
pub struct Split {
    pub began: Time,
    pub sentinels_agreed: Time,
    pub demoted: Time,
}

impl Split {
    /// While some client may rightly be with the old primary.
    fn extent(&self, lives: &[Life]) -> Range<Time> {
        let told = self.sentinels_agreed + TIME_TO_FOLLOW;
        let hindrances = lives
            .iter()
            .flat_map(|life| &life.cut_off)
            .filter(|it| it.start < told);
        let followed = hindrances.fold(told, |end, it| end.max(it.end + TIME_TO_FOLLOW));
        self.began..followed.min(self.demoted)
    }
}

/// A limit, and the reads to which it applies, by their start.
pub type Excuse = (Limit, Range<Time>);

/// What a write binds readers to.
#[derive(Debug)]
pub struct Duty {
    pub write: Write,
    pub writer: usize,
    pub excuses: Vec<Excuse>,
}

pub struct Judge {
    /// For each row, in the order of versions.
    duties: Vec<Vec<Duty>>,
}

impl Judge {
    pub fn new(lives: &[Life], splits: &[Split]) -> Self {
        let splits: Vec<_> = splits.iter().map(|split| split.extent(lives)).collect();
        let mut duties: Vec<Vec<Duty>> = RowId::all().map(|_| Vec::new()).collect();
        for (writer, life) in lives.iter().enumerate() {
            for &write in life.writes() {
                let excuses = life.excuses(&write, &splits);
                duties[write.id.index()].push(Duty {
                    write,
                    writer,
                    excuses,
                });
            }
        }
        for row in &mut duties {
            row.sort_by_key(|duty| duty.write.version);
        }
        Self { duties }
    }

    pub fn duties(&self) -> impl Iterator<Item = &Duty> {
        self.duties.iter().flatten()
    }

    /// The gravest verdict that any write leads to, and that write.
    pub fn judge(&self, reader: usize, read: &Read) -> (Verdict, Option<&Duty>) {
        let duties = &self.duties[read.row.id.index()];
        let later = duties.partition_point(|duty| duty.write.version <= read.row.version);
        let mut gravest = (Verdict::Current, None);
        // A write that started after the read committed after it too, and so did all that follow.
        for duty in duties[later..]
            .iter()
            .take_while(|duty| duty.write.started < read.started)
        {
            match (duty.verdict(reader, read), gravest.0) {
                (broken @ (Verdict::BreaksFresh | Verdict::BreaksBounded), _) => {
                    return (broken, Some(duty));
                }
                (verdict @ Verdict::Excused(_), _) | (verdict, Verdict::Current) => {
                    gravest = (verdict, Some(duty));
                }
                _ => {}
            }
        }
        gravest
    }
}

impl Duty {
    fn verdict(&self, reader: usize, read: &Read) -> Verdict {
        if read.started <= self.write.returned {
            return Verdict::Current;
        }
        if reader == self.writer {
            return Verdict::BreaksFresh;
        }
        let (bound, broken) = if read.shape.is_redis_only() {
            (Duration::ZERO, Verdict::BreaksFresh)
        } else {
            (MAX_STALENESS, Verdict::BreaksBounded)
        };
        let lag = read.started.saturating_sub(self.write.returned);
        if lag <= bound {
            return Verdict::WithinBound(lag);
        }
        let applies = |(_, time): &&Excuse| {
            (time.start..=time.end.saturating_add(bound)).contains(&read.started)
        };
        self.excuses
            .iter()
            .find(applies)
            .map_or(broken, |(limit, _)| Verdict::Excused(*limit))
    }
}

impl Life {
    fn writes(&self) -> impl Iterator<Item = &Write> {
        self.events.iter().filter_map(|event| match event {
            Event::Wrote(write) => Some(write),
            _ => None,
        })
    }

    fn excuses(&self, write: &Write, splits: &[Range<Time>]) -> Vec<Excuse> {
        let mut excuses = Vec::new();
        if write.queued {
            let delivered = self.events.iter().find_map(|event| match event {
                Event::Delivered(at) if *at > write.returned => Some(*at),
                _ => None,
            });
            let delivered = delivered.unwrap_or(Time::MAX);
            excuses.extend(self.hindrances(write.started..delivered, delivered));
        }
        for split in splits
            .iter()
            .filter(|it| it.start < write.returned && write.started < it.end)
        {
            // The writer does not say when it has repeated the invalidation on the new primary.
            let repeated = split.end + TIME_TO_FOLLOW;
            excuses.push((Limit::RedisSplit, split.start..repeated));
            excuses.extend(self.hindrances(write.started..repeated, Time::MAX));
        }
        excuses
    }

    /// What befell this client while it owed Redis an invalidation.
    fn hindrances(&self, owed: Range<Time>, delivered: Time) -> impl Iterator<Item = Excuse> {
        let death = self.killed.filter(|killed| *killed < owed.end);
        let faults = self
            .cut_off
            .iter()
            .map(|fault| fault.start..fault.end + RECOVERY);
        faults
            .filter(move |fault| fault.start < owed.end && owed.start < fault.end)
            .map(move |fault| (Limit::WriterCutOff, fault.start..fault.end.min(delivered)))
            .chain(death.map(|killed| (Limit::WriterDied, killed..Time::MAX)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Shape;
    use crate::source::Row;

    const ID: RowId = RowId { group: 0, item: 0 };
    const WRITER: usize = 0;
    const OTHER: usize = 1;

    fn ms(millis: u64) -> Time {
        Time::from_millis(millis)
    }

    /// A client that wrote version 1 from 90 to 100 ms.
    fn writer(queued: bool) -> Life {
        let write = Write {
            id: ID,
            version: 1,
            started: ms(90),
            returned: ms(100),
            queued,
        };
        Life {
            events: vec![Event::Wrote(write)],
            ..Life::default()
        }
    }

    fn old_read(judge: &Judge, reader: usize, shape: Shape, started: u64) -> Verdict {
        let row = Row {
            id: ID,
            version: 0,
            loaded: ms(0),
        };
        judge
            .judge(
                reader,
                &Read {
                    shape,
                    first_of_call: true,
                    started: ms(started),
                    row,
                },
            )
            .0
    }

    #[test]
    fn fresh_binds_the_writer_and_redis_at_once_and_bounded_the_rest_after_a_second() {
        let judge = &Judge::new(&[writer(false)], &[]);
        assert_eq!(old_read(judge, WRITER, Shape::Single, 99), Verdict::Current);
        assert_eq!(
            old_read(judge, WRITER, Shape::Single, 101),
            Verdict::BreaksFresh
        );
        assert_eq!(
            old_read(judge, OTHER, Shape::BatchRedis, 101),
            Verdict::BreaksFresh
        );
        assert_eq!(
            old_read(judge, OTHER, Shape::Single, 1100),
            Verdict::WithinBound(ms(1000))
        );
        assert_eq!(
            old_read(judge, OTHER, Shape::Single, 1101),
            Verdict::BreaksBounded
        );
    }

    #[test]
    fn a_cut_off_writer_excuses_other_instances_until_it_delivers() {
        let mut life = writer(true);
        life.cut_off.push(ms(50)..ms(2000));
        life.events.push(Event::Delivered(ms(2100)));
        let judge = &Judge::new(&[life], &[]);
        let excused = Verdict::Excused(Limit::WriterCutOff);
        assert_eq!(
            old_read(judge, WRITER, Shape::Single, 101),
            Verdict::BreaksFresh
        );
        assert_eq!(old_read(judge, OTHER, Shape::SingleRedis, 2100), excused);
        assert_eq!(
            old_read(judge, OTHER, Shape::SingleRedis, 2101),
            Verdict::BreaksFresh
        );
        assert_eq!(old_read(judge, OTHER, Shape::Single, 3100), excused);
        assert_eq!(
            old_read(judge, OTHER, Shape::Single, 3101),
            Verdict::BreaksBounded
        );
    }

    #[test]
    fn a_queue_that_outlasts_its_fault_is_not_excused() {
        let mut life = writer(true);
        life.cut_off.extend([ms(50)..ms(200), ms(6000)..ms(9000)]);
        let judge = &Judge::new(&[life], &[]);
        assert_eq!(
            old_read(judge, OTHER, Shape::SingleRedis, 5000),
            Verdict::BreaksFresh
        );
    }

    #[test]
    fn an_excuse_needs_both_a_fault_and_a_queued_invalidation() {
        let mut delivered_at_once = writer(false);
        delivered_at_once.cut_off.push(ms(50)..ms(2000));
        delivered_at_once.killed = Some(ms(2000));
        for life in [delivered_at_once, writer(true)] {
            let judge = &Judge::new(&[life], &[]);
            assert_eq!(
                old_read(judge, OTHER, Shape::Single, 1500),
                Verdict::BreaksBounded
            );
        }
    }

    #[test]
    fn a_death_excuses_a_queued_write_from_then_on() {
        let life = Life {
            killed: Some(ms(2000)),
            ..writer(true)
        };
        let judge = &Judge::new(&[life], &[]);
        assert_eq!(
            old_read(judge, OTHER, Shape::Single, 1500),
            Verdict::BreaksBounded
        );
        assert_eq!(
            old_read(judge, OTHER, Shape::Single, 9000),
            Verdict::Excused(Limit::WriterDied)
        );
    }

    #[test]
    fn a_split_excuses_only_the_writes_made_during_it_and_not_for_long() {
        let verdict = |began, read| {
            let split = Split {
                began: ms(began),
                sentinels_agreed: ms(400),
                demoted: ms(9000),
            };
            old_read(
                &Judge::new(&[writer(false)], &[split]),
                OTHER,
                Shape::SingleRedis,
                read,
            )
        };
        assert_eq!(verdict(0, 2400), Verdict::Excused(Limit::RedisSplit));
        assert_eq!(verdict(0, 2401), Verdict::BreaksFresh);
        assert_eq!(verdict(200, 500), Verdict::BreaksFresh);
    }
}
