//! Wakes the callers of a lane in waves.
//!
//! Woken all at once, they would ask again all at once, and Redis and they would take turns at
//! standing still. In waves, Redis works on what one has asked while the next decodes its answers.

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

#[derive(Default)]
pub(super) struct Wave {
    callers: Vec<Waker>,
    size: usize,
}

impl Wave {
    /// Sizes it for a lane with this many callers.
    pub(super) fn fit(&mut self, crowd: usize) {
        self.size = (crowd / WAVES).max(SMALLEST);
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
        if self.callers.len() <= 1 {
            self.callers.drain(..).for_each(Waker::wake);
            return false;
        }
        // Tokio runs the first of these first, and then the others from last to first.
        let mut callers = self.callers.drain(..).rev();
        callers.next_back().inspect(wake_later);
        wake_later(lane);
        callers.for_each(|caller| wake_later(&caller));
        true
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

    #[test]
    fn a_wave_takes_a_share_of_the_crowd_unless_the_answers_have_waited_too_long() {
        let (mut wave, now) = (Wave::default(), Instant::now());
        // In the future, so that no stall of this test makes it overdue.
        let just_now = now + Duration::from_secs(3_600);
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
}
