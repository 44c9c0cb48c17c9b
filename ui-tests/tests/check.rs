//! `check()` sees the whole program, so its mistakes have a program of their own.
#![allow(dead_code, reason = "the functions are only looked at")]

use cache_runtime::testing::isolate_with;
use cache_runtime::{Cache, Config, NamespaceConfig, cached, check, invalidates, namespace};

/// What `check()` says about one namespace.
fn problems(namespace: &str) -> Vec<String> {
    let report = check();
    let problems = report
        .problems()
        .iter()
        .filter(|problem| problem.namespace() == namespace);
    problems.map(ToString::to_string).collect()
}

#[test]
fn a_misspelt_namespace_is_reported_from_both_sides() {
    #[cached(ns = "customer")]
    async fn customer(id: u64) {}

    #[invalidates(ns = "custmer", key = id)]
    async fn rename(id: u64) {}

    assert_eq!(
        problems("custmer"),
        [
            "\"custmer\" is invalidated by `check::rename`, but nothing reads it; did you mean \"customer\"?\n  \
          help: if another program or a handle reads it, say `check().only_writes(\"custmer\")`"
        ]
    );
    assert_eq!(
        problems("customer"),
        [
            "\"customer\" is read by `check::customer`, but nothing invalidates it; did you mean \"custmer\"?\n  \
          help: add `#[invalidates]` to its writes; if it is invalidated elsewhere or only expires, say \
          `check().only_reads(\"customer\")`"
        ]
    );
}

#[test]
fn a_waiver_covers_one_kind_of_problem_in_one_namespace() {
    #[invalidates(ns = "audit")]
    async fn record() {}

    let mentions = |report: cache_runtime::Report, name: &str| {
        report.to_string().contains(&format!("\"{name}\" is"))
    };
    assert!(!problems("audit")[0].contains("did you mean"));
    assert!(mentions(
        check().only_reads("audit").keys_agree("audit"),
        "audit"
    ));
    assert!(!mentions(check().only_writes("audit"), "audit"));
    assert!(mentions(check().only_writes("audit"), "custmer"));
    assert!(!mentions(check().only_reads(ui_tests::ORDERS), "order"));
}

#[test]
fn an_explicit_key_of_another_name_is_reported() {
    #[cached(ns = "invoice", key = (shop, number))]
    async fn by_number(shop: u64, number: u64) {}

    #[cached(ns = "statement", depends_on(ns = "invoice", key = user_id))]
    async fn statement(user_id: u64) {}

    #[invalidates(ns = "invoice", key = (shop, id))]
    async fn pay(shop: u64, id: u64) {}

    let found = problems("invoice");
    assert_eq!(found.len(), 2, "{found:?}");
    assert!(
        found[0].contains(
            "`check::by_number` is keyed by `number` where `check::pay` is keyed by `id`"
        )
    );
    assert!(found[1].contains(
        "`check::statement` is keyed by `user_id` where `check::pay` is keyed by `shop`"
    ));
    assert!(
        !check()
            .keys_agree("invoice")
            .to_string()
            .contains("keyed by")
    );
}

#[test]
fn what_is_safe_is_not_reported() {
    namespace!(TEAMS = "team", key(id: u64));

    #[cached(ns = "user")]
    async fn default_path(email: &str) {}

    #[cached(ns = "user", key = ())]
    async fn bare(text: &str) {}

    #[cached(ns = "feed", depends_on(ns = "user", key = user_id), depends_on(ns = TEAMS, key = team))]
    async fn join(user_id: u64, team: u64) {}

    #[cached(ns = "page", key = ("home", id))]
    async fn constant(id: u64) {}

    #[invalidates(ns = "user", keys = ids)]
    #[invalidates(ns = TEAMS, key = owner)]
    #[invalidates(ns = "page", key = ("about", owner))]
    async fn save(ids: &[u64], owner: u64) {}

    for namespace in ["user", "feed", "team", "page"] {
        assert_eq!(problems(namespace), [""; 0]);
    }
}

#[test]
fn a_cache_on_one_side_only_is_reported() {
    #[cached(ns = "session", cache = cache, skip(cache))]
    async fn session(cache: &Cache) {}

    #[invalidates(ns = "session")]
    async fn log_out() {}

    #[cached(ns = "token", cache = cache, skip(cache))]
    async fn token(cache: &Cache) {}

    #[invalidates(ns = "token", cache = cache)]
    async fn revoke(cache: &Cache) {}

    assert!(problems("session")[0].contains(
        "`check::session` says `cache = …` but `check::log_out` uses the installed cache"
    ));
    assert_eq!(problems("token"), [""; 0]);
}

#[test]
fn namesakes_with_different_options_are_reported() {
    #[cached(ns = "product", name = "row", ttl = "1m")]
    async fn first(id: u64) {}

    #[cached(ns = "product", name = "row")]
    async fn same(id: u64) {}

    #[cached(ns = "product", name = "row", ttl = "2m", version = 2)]
    async fn third(id: u64) {}

    #[invalidates(ns = "product")]
    async fn reprice() {}

    let found = problems("product");
    assert_eq!(found.len(), 1, "{found:?}");
    assert!(found[0].contains(
        "`check::first` and `check::third` share the name \"row\" but differ in `ttl`, `version`"
    ));
}

#[test]
fn namesakes_whose_paths_differ_are_reported() {
    #[cached(ns = "shelf", name = "row")]
    async fn by_id(id: u64) {}

    #[cached(ns = "shelf", name = "row")]
    async fn by_number(number: u64) {}

    #[invalidates(ns = "shelf", key = id)]
    async fn restock(id: u64) {}

    let found = problems("shelf");
    assert_eq!(found.len(), 1, "{found:?}");
    assert!(found[0].contains("share the name \"row\" but differ in `key`"));
}

#[tokio::test]
async fn an_override_that_nothing_uses_is_reported() {
    let namespaces =
        ["prodcut", "product"].map(|name| (name.to_owned(), NamespaceConfig::default()));
    let config = Config {
        namespaces: namespaces.into(),
        ..Config::default()
    };
    let _cache = isolate_with(Cache::builder().config(config).build().unwrap());
    assert!(
        problems("prodcut")[0]
            .contains("overrides \"prodcut\", but nothing uses it; did you mean \"product\"?")
    );
    assert!(!problems("product").concat().contains("overrides"));
}

#[test]
fn a_failed_assertion_shows_the_whole_report() {
    let report = check();
    let panic = std::panic::catch_unwind(|| report.assert_ok()).unwrap_err();
    assert_eq!(panic.downcast_ref::<String>(), Some(&format!("{report:?}")));
    let heading = format!(
        "{} problems with the cache attributes:\n\n",
        report.problems().len()
    );
    assert!(report.to_string().starts_with(&heading), "{report}");
}

#[test]
fn install_logs_the_likely_typos_and_nothing_else() {
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("install.log");
    let subscriber = tracing_subscriber::fmt()
        .with_writer(std::fs::File::create(&path).unwrap())
        .finish();
    tracing::subscriber::with_default(subscriber, || Cache::builder().build().unwrap().install());

    let log = std::fs::read_to_string(path).unwrap();
    assert!(
        log.contains("nothing reads it; did you mean \"customer\"?"),
        "{log}"
    );
    assert!(!log.contains("audit"), "{log}");
}
