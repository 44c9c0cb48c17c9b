//! The timed loops. Each hands its calls distinct numbers, from which they derive their keys.

use std::hint::black_box;
use std::sync::Barrier;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, FutureExt, LocalBoxFuture, join_all};
use tokio::runtime::Handle;

/// When a round ends.
#[derive(Clone, Copy)]
pub enum Budget {
    Time(Duration),
    Calls(u64),
}

impl Budget {
    fn is_spent(self, elapsed: Duration, calls: u64) -> bool {
        match self {
            Self::Time(limit) => elapsed >= limit,
            Self::Calls(limit) => calls >= limit,
        }
    }
}

/// One round of one side.
#[derive(Default)]
pub struct Sample {
    pub calls: u64,
    pub elapsed: Duration,
    pub latencies: Vec<Duration>,
}

impl Sample {
    pub fn rate(&self) -> f64 {
        self.calls as f64 / self.elapsed.as_secs_f64()
    }

    fn side_by_side(samples: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Self::default();
        for sample in samples {
            all.calls += sample.calls;
            all.elapsed = all.elapsed.max(sample.elapsed);
            all.latencies.extend(sample.latencies);
        }
        all
    }
}

/// For calls that do not wait: each thread calls in a loop. Reading the clock costs as much as
/// such a call, so only one call in `STRIDE` is timed by itself.
pub fn on_threads<F: Future>(
    threads: u64,
    budget: Budget,
    call: &(impl Fn(u64) -> F + Sync),
) -> Sample {
    const STRIDE: u64 = 250;
    let barrier = Barrier::new(threads as usize);
    let timed_loop = async |first: u64| {
        let mut sample = Sample::default();
        barrier.wait();
        let started = Instant::now();
        while !budget.is_spent(sample.elapsed, sample.calls * threads) {
            let next = first + sample.calls;
            for number in next..next + STRIDE - 1 {
                black_box(call(black_box(number)).await);
            }
            let before = Instant::now();
            black_box(call(black_box(next + STRIDE - 1)).await);
            let after = Instant::now();
            sample.latencies.push(after - before);
            sample.elapsed = after - started;
            sample.calls += STRIDE;
        }
        sample
    };
    run_threads(threads, &|first| timed_loop(first).boxed_local())
}

// The loops are boxed, once each, so that spawning is compiled once and not for every side.
fn run_threads<'a>(
    threads: u64,
    timed_loop: &(dyn Fn(u64) -> LocalBoxFuture<'a, Sample> + Sync),
) -> Sample {
    /// Odd and large, so that the threads do not walk a sequence of keys in step.
    const THREAD_OFFSET: u64 = 1_000_000_030_011;

    let runtime = &Handle::current();
    std::thread::scope(|scope| {
        let spawn =
            |index| scope.spawn(move || runtime.block_on(timed_loop(index * THREAD_OFFSET)));
        let running: Vec<_> = (0..threads).map(spawn).collect();
        Sample::side_by_side(running.into_iter().map(|thread| thread.join().unwrap()))
    })
}

/// For calls that wait: each caller is a task that calls in a loop, and every call is timed.
/// Caller `c` gets the numbers `c`, `c + callers`, and so on.
pub fn on_tasks<F: Future + Send>(
    callers: u64,
    budget: Budget,
    call: impl Fn(u64) -> F + Copy + Send + 'static,
) -> Sample {
    let started = Instant::now();
    let caller = |index: u64| async move {
        let mut sample = Sample::default();
        let mut before = Instant::now();
        while !budget.is_spent(sample.elapsed, index + sample.calls * callers) {
            let future = call(black_box(index + sample.calls * callers));
            black_box(future.await);
            let after = Instant::now();
            sample.latencies.push(after - before);
            sample.elapsed = after - started;
            sample.calls += 1;
            before = after;
        }
        sample
    };
    run_tasks(callers, &|index| caller(index).boxed())
}

fn run_tasks(callers: u64, caller: &dyn Fn(u64) -> BoxFuture<'static, Sample>) -> Sample {
    let running = (0..callers).map(|index| tokio::spawn(caller(index)));
    let samples = block_on(join_all(running));
    Sample::side_by_side(samples.into_iter().map(Result::unwrap))
}

/// Makes the calls numbered `0..count`, many at a time and untimed.
pub fn fill<F: Future + Send>(count: u64, call: impl Fn(u64) -> F + Copy + Send + 'static) {
    const CALLERS: usize = 256;
    let caller = move |index| async move {
        for number in (index..count).step_by(CALLERS) {
            let future = call(number);
            future.await;
        }
        Sample::default()
    };
    run_tasks(CALLERS as u64, &|index| caller(index).boxed());
}

/// Starts tasks that always have more to do, so that no worker rests until the row ends.
pub fn keep_the_runtime_busy() {
    const TASKS: usize = 32;
    const TURN: Duration = Duration::from_micros(10);
    for _ in 0..TASKS {
        tokio::spawn(std::future::poll_fn(|context| {
            let started = Instant::now();
            while started.elapsed() < TURN {}
            context.waker().wake_by_ref();
            Poll::<()>::Pending
        }));
    }
}

pub fn block_on<F: Future>(future: F) -> F::Output {
    Handle::current().block_on(future)
}

/// Tasks need `'static` data, and a row's process ends with the row.
pub fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}
