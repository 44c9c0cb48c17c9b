//! Work that a call leaves to the background thread, and that a flush still has to wait for.

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::background;

/// Each errand holds a sender that it never uses, and its end closes the channel.
#[derive(Default)]
pub(crate) struct Errands(Mutex<Vec<watch::Receiver<()>>>);

impl Errands {
    pub(crate) fn start(&self, errand: impl Future<Output = ()> + Send + 'static) {
        let (running, end) = watch::channel(());
        let mut ends = self.0.lock();
        if ends.len() == ends.capacity() {
            ends.retain(|end| end.has_changed().is_ok());
            let left = ends.len();
            ends.reserve(left);
        }
        ends.push(end);
        background::runtime().spawn(async move {
            errand.await;
            drop(running);
        });
    }

    /// Does not wait for those that start meanwhile.
    pub(super) async fn ended(&self) {
        let ends = self.0.lock().clone();
        for mut end in ends {
            let _closed = end.changed().await;
        }
    }
}
