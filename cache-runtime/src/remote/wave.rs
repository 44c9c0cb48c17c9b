//! Wakes the callers of a lane in waves.
//!
//! Woken all at once, they would ask again all at once, and Redis and they would take turns at
//! standing still. In waves, Redis works on what one has asked while the next decodes its answers.
//! A runtime that is busy with other work does not stand still, and there a wave would only wait
//! behind that work, so its callers are woken without delay.

use std::pin::pin;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

/// With fewer, Redis is often left with nothing to do. With more, the trips cost more than that.
const WAVES: usize = 5;

/// A smaller one would not be worth its round trip.
const SMALLEST: usize = 4;

/// An answer is held for a later wave no longer than this. A runtime that takes so long to come
/// round has other work, and nothing to gain from waves.
const LONGEST_HOLD: Duration = Duration::from_millis(1);

/// A runtime is busy if other work usually keeps a wave waiting for longer than this.
const BUSY_LAG: Duration = Duration::from_micros(100);

/// About what a caller of the wave before takes to run, which is not other work.
const CALLER_TURN: Duration = Duration::from_micros(2);

/// Tokio runs about this many tasks at most before it wakes those that have yielded.
const MOST_TURNS_AHEAD: u32 = 60;

/// Half of a worker's queue. What overflows goes to a queue that busy workers seldom look at.
const BUSY_SIZE: usize = 128;

#[derive(Default)]
pub(super) struct Wave {
    callers: Vec<Waker>,
    size: usize,
    /// When the lane's next turn is due, if it was yielded with a wave.
    due: Option<Instant>,
    /// A moving average of how late those turns are.
    lag: Duration,
}

impl Wave {
    /// Sizes it for a lane with this many callers.
    pub(super) fn fit(&mut self, crowd: usize) {
        if let Some(due) = self.due.take() {
            self.note_lag(due.elapsed());
        }
        self.size = if self.is_runtime_busy() {
            BUSY_SIZE
        } else {
            (crowd / WAVES).max(SMALLEST)
        };
    }

    fn note_lag(&mut self, lag: Duration) {
        // Capped, so that one stall of the thread does not count as a busy runtime.
        self.lag = (self.lag * 7 + lag.min(4 * BUSY_LAG)) / 8;
    }

    fn is_runtime_busy(&self) -> bool {
        self.lag > BUSY_LAG
    }

    /// How many of these callers, whose answers came at `answered`, it has room for.
    pub(super) fn room_for(&self, callers: usize, answered: Instant) -> usize {
        let room = self.size.saturating_sub(self.callers.len());
        if callers <= room || answered.elapsed() > LONGEST_HOLD {
            callers
        } else {
            room
        }
    }

    pub(super) fn add(&mut self, caller: &Waker) {
        self.callers.push(caller.clone());
    }

    /// Leaves it empty. Says whether `lane` will be woken behind the callers.
    pub(super) fn start(&mut self, lane: &Waker) -> bool {
        if self.callers.len() > 1 {
            if !self.is_runtime_busy() {
                self.yield_with(lane);
                return true;
            }
            // Only a wave measures the lag, so it fades until one is tried again.
            self.lag -= self.lag / 256;
        }
        self.callers.drain(..).for_each(Waker::wake);
        false
    }

    fn yield_with(&mut self, lane: &Waker) {
        let callers = u32::try_from(self.callers.len()).unwrap_or(u32::MAX);
        self.due = Some(Instant::now() + CALLER_TURN * callers.min(MOST_TURNS_AHEAD));
        // Tokio runs the first of these first, and then the others from last to first.
        let mut callers = self.callers.drain(..).rev();
        callers.next_back().inspect(wake_later);
        wake_later(lane);
        callers.for_each(|caller| wake_later(&caller));
    }
}

/// Yields on a task's behalf. Tokio wakes all such tasks together, after it has polled its sockets,
/// and rouses an idle worker once. Plain wakes can rouse one each, which costs more than the call.
fn wake_later(task: &Waker) {
    let _pending = pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(task));
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::task::Wake;

    use parking_lot::Mutex;

    use super::*;

    /// A moment that no stall of a test makes overdue.
    fn far_ahead() -> Instant {
        Instant::now() + Duration::from_secs(3_600)
    }

    #[test]
    fn a_wave_takes_a_share_of_the_crowd_unless_the_answers_have_waited_too_long() {
        let (mut wave, now) = (Wave::default(), Instant::now());
        let just_now = far_ahead();
        wave.fit(10 * WAVES);
        assert_eq!(wave.room_for(50, just_now), 10);
        (0..7).for_each(|_| wave.add(Waker::noop()));
        assert_eq!(wave.room_for(50, just_now), 3);
        assert_eq!(wave.room_for(2, just_now), 2);
        assert_eq!(
            wave.room_for(50, now.checked_sub(2 * LONGEST_HOLD).unwrap()),
            50
        );
    }

    struct Signs(usize, Arc<Mutex<Vec<usize>>>);

    impl Wake for Signs {
        fn wake(self: Arc<Self>) {
            self.1.lock().push(self.0);
        }
    }

    #[tokio::test]
    async fn tokio_wakes_those_that_were_yielded_for_each_once_and_only_later() {
        const LANE: usize = 5;
        let (mut wave, woken) = (Wave::default(), Arc::<Mutex<Vec<_>>>::default());
        let task = |number| Waker::from(Arc::new(Signs(number, Arc::clone(&woken))));
        (0..LANE).for_each(|caller| wave.add(&task(caller)));
        assert!(wave.start(&task(LANE)));
        assert_eq!(woken.lock().len(), 0);
        tokio::time::sleep(Duration::from_millis(1)).await;
        // The last to be woken runs first.
        assert_eq!(*woken.lock(), [1, 2, 3, 4, LANE, 0]);
    }

    /// Runs a turn of the lane that is `late`, if it was yielded. Says whether it is yielded again.
    fn turn(wave: &mut Wave, late: Duration) -> bool {
        let due = if late.is_zero() {
            far_ahead()
        } else {
            Instant::now().checked_sub(late).unwrap()
        };
        wave.due = wave.due.and(Some(due));
        wave.fit(2);
        (0..2).for_each(|_| wave.add(Waker::noop()));
        wave.start(Waker::noop())
    }

    #[test]
    fn one_stall_does_not_end_the_waves() {
        let mut wave = Wave::default();
        assert!(turn(&mut wave, Duration::ZERO));
        assert!(turn(&mut wave, Duration::from_millis(50)));
    }

    #[test]
    fn a_busy_runtime_gets_few_waves_until_it_is_idle_again() {
        let mut wave = Wave::default();
        let mut waves_in = |turns, late| (0..turns).filter(|_| turn(&mut wave, late)).count();
        let while_busy = waves_in(1_000, Duration::from_millis(1));
        assert!((3..20).contains(&while_busy), "{while_busy}");
        waves_in(100, Duration::ZERO);
        assert_eq!(waves_in(100, Duration::ZERO), 100);
    }
}
