//! Finds the mistakes that no single attribute shows, in the link-time list of all of them.

mod program;
mod report;

use self::program::Program;
pub use self::report::{Problem, Report};
use crate::Cache;

/// Compares every `#[cached]` and `#[invalidates]` in the program with the others.
///
/// A misspelt string namespace compiles, and leaves data stale. Assert on this in a test:
///
/// ```
/// use cache_runtime::{cached, invalidates};
///
/// #[cached(ns = "user")]
/// async fn user_name(id: i64) -> String { format!("user {id}") }
///
/// #[invalidates(ns = "user", key = id)]
/// async fn rename_user(id: i64) {}
///
/// #[cached(ns = "rate")]
/// async fn exchange_rate(currency: &str) -> f64 { 1.0 }
///
/// // Nothing here changes exchange rates: they only expire.
/// cache_runtime::check().only_reads("rate").assert_ok();
/// ```
///
/// It sees the functions that are linked into the running program. It does not see calls of
/// [`Cache::invalidate`] or of a [`Handle`](crate::Handle).
pub fn check() -> Report {
    let program = Program::linked();
    let overrides = Cache::current().unused_overrides();
    let mut problems = program.problems();
    problems.extend(
        overrides
            .iter()
            .map(|namespace| program.unused_override(namespace)),
    );
    Report { problems }
}

/// Warns of each namespace that only one side uses and that is spelled much like one of the other's.
pub(crate) fn log_likely_typos() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        for problem in Program::linked()
            .problems()
            .iter()
            .filter(|problem| problem.is_likely_typo)
        {
            tracing::warn!(namespace = problem.namespace, "{}", problem.text);
        }
    });
}
