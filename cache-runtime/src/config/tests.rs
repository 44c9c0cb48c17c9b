use std::time::Duration;

use serde_json::json;

use super::{Config, NamespaceConfig};

const PASSWORD: &str = "hunter2";
const URL: &str = "redis://app:hunter2@127.0.0.1:6379/2";

fn from_json(settings: &serde_json::Value) -> Result<Config, String> {
    serde_json::from_str(&settings.to_string()).map_err(|error| error.to_string())
}

fn over(config: Config, variables: &[(&str, &str)]) -> Result<Config, String> {
    config.with_variables(
        variables
            .iter()
            .map(|(name, value)| (name.into(), value.into())),
    )
}

fn from_variables(variables: &[(&str, &str)]) -> Result<Config, String> {
    over(Config::default(), variables)
}

#[track_caller]
fn assert_mentions(result: Result<Config, String>, phrases: &[&str]) {
    let error = result.unwrap_err();
    for phrase in phrases {
        assert!(error.contains(phrase), "no {phrase:?} in: {error}");
    }
}

#[test]
fn toml_json_yaml_and_the_environment_read_alike() {
    let user = NamespaceConfig {
        ttl: Some(Duration::from_secs(5400)),
        jitter: Some(Duration::from_secs(30)),
        negative_ttl: Some(Duration::ZERO),
        again_after: Some(Duration::from_secs(4)),
        enabled: Some(false),
    };
    let expected = Config {
        redis_sentinel: vec!["redis://a".into(), "redis://b".into()],
        sentinel_primary: Some("main".into()),
        sentinel_user: Some("app".into()),
        sentinel_password: Some(" pass word".into()),
        tls_ca_file: Some("ca.pem".into()),
        tls_cert_file: Some("cert.pem".into()),
        tls_key_file: Some("key.pem".into()),
        prefix: Some("shop".into()),
        timeout: Some(Duration::from_millis(100)),
        max_staleness: Some(Duration::from_secs(2)),
        max_value_bytes: Some(1 << 20),
        codec: Some(crate::Codec::Json),
        compress_above: Some(4096),
        namespaces: [("order_item".to_owned(), user)].into(),
        ..Config::default()
    };
    let toml = r#"
        redis_sentinel = ["redis://a", "redis://b"]
        sentinel_primary = "main"
        sentinel_user = "app"
        sentinel_password = " pass word"
        tls_ca_file = "ca.pem"
        tls_cert_file = "cert.pem"
        tls_key_file = "key.pem"
        prefix = "shop"
        timeout = "100ms"
        max_staleness = "2 s"
        max_value_bytes = "1 MiB"
        codec = "JSON"
        compress_above = 4096

        [namespaces.order_item]
        ttl = "1h 30m"
        jitter = "30s"
        negative_ttl = "0s"
        again_after = "4s"
        enabled = false
    "#;
    let yaml = "
        redis_sentinel:
          - redis://a
          - redis://b
        sentinel_primary: main
        sentinel_user: app
        sentinel_password: ' pass word'
        tls_ca_file: ca.pem
        tls_cert_file: cert.pem
        tls_key_file: key.pem
        prefix: shop
        timeout: 100ms
        max_staleness: 2 s
        max_value_bytes: 1 MiB
        codec: json
        compress_above: 4096
        namespaces:
          order_item: { ttl: 1h 30m, jitter: 30s, negative_ttl: 0s, again_after: 4s, enabled: no }
    ";
    let variables = [
        ("CACHE_RUNTIME_REDIS_SENTINEL", "redis://a, redis://b,"),
        ("CACHE_RUNTIME_SENTINEL_PRIMARY", "main"),
        ("CACHE_RUNTIME_SENTINEL_USER", "app"),
        ("CACHE_RUNTIME_SENTINEL_PASSWORD", " pass word"),
        ("CACHE_RUNTIME_TLS_CA_FILE", "ca.pem"),
        ("CACHE_RUNTIME_TLS_CERT_FILE", "cert.pem"),
        ("CACHE_RUNTIME_TLS_KEY_FILE", "key.pem"),
        ("CACHE_RUNTIME_PREFIX", "shop\r"),
        ("CACHE_RUNTIME_TIMEOUT", "100ms"),
        ("CACHE_RUNTIME_MAX_STALENESS", "2 s"),
        ("CACHE_RUNTIME_MAX_VALUE_BYTES", "1MiB"),
        ("CACHE_RUNTIME_CODEC", "json"),
        ("CACHE_RUNTIME_COMPRESS_ABOVE", "4096"),
        ("CACHE_RUNTIME_NS_ORDER_ITEM_TTL", "1h 30m"),
        ("CACHE_RUNTIME_NS_ORDER_ITEM_JITTER", "30s"),
        ("CACHE_RUNTIME_NS_ORDER_ITEM_NEGATIVE_TTL", "0s"),
        ("CACHE_RUNTIME_NS_ORDER_ITEM_AGAIN_AFTER", "4s"),
        ("CACHE_RUNTIME_NS_ORDER_ITEM_ENABLED", "0"),
        ("CACHE_DIR", "belongs to other software"),
    ];
    assert_eq!(toml::from_str::<Config>(toml).unwrap(), expected);
    assert_eq!(from_json(&toml::from_str(toml).unwrap()).unwrap(), expected);
    assert_eq!(serde_norway::from_str::<Config>(yaml).unwrap(), expected);
    assert_eq!(from_variables(&variables).unwrap(), expected);
}

#[test]
fn settings_can_be_a_section_of_the_programs_own() {
    #[derive(serde::Deserialize)]
    struct Service {
        cache: Config,
        #[serde(flatten)]
        flattened: Config,
    }
    let service: Service = toml::from_str("prefix = 'a'\n[cache]\nprefix = 'b'").unwrap();
    assert_eq!(service.flattened.prefix.unwrap(), "a");
    assert_eq!(service.cache.prefix.unwrap(), "b");

    let service: Service = serde_norway::from_str("cache:\nnamespaces:\n").unwrap();
    assert_eq!(service.cache, Config::default());
}

#[test]
fn durations_read_as_people_type_them() {
    for (text, millis) in [
        ("30s", 30_000),
        (" 30 s ", 30_000),
        ("30\u{a0}s", 30_000),
        ("30S", 30_000),
        ("1h30m", 5_400_000),
        ("1 hour 30 Minutes", 5_400_000),
        ("1.5s", 1_500),
        ("250MS", 250),
    ] {
        let timeout = from_json(&json!({ "timeout": text })).unwrap().timeout;
        assert_eq!(timeout, Some(Duration::from_millis(millis)), "{text}");
    }
}

#[test]
fn a_duration_that_needs_a_guess_is_an_error_that_names_it() {
    for (value, reason) in [
        (json!(30), "`30` has no unit"),
        (json!("30"), "`30` has no unit"),
        (json!(0), "`0` has no unit"),
        (json!(0.5), "`0.5` has no unit"),
        (json!("5M"), "ambiguous"),
        (json!("1h30"), "not a duration"),
        (json!("1,5s"), "not a duration"),
        (json!("1 30s"), "not a duration"),
        (json!("-5s"), "not a duration"),
        (json!("99999999999999999999d"), "not a duration"),
        (json!({ "secs": 30, "nanos": 0 }), "single value"),
    ] {
        let config = from_json(&json!({ "namespaces": { "user": { "ttl": value } } }));
        assert_mentions(config, &["`namespaces.user.ttl`", reason]);
    }
    let name = "CACHE_RUNTIME_NS_USER_TTL";
    assert_mentions(from_variables(&[(name, "30")]), &[name, "no unit"]);
}

#[test]
fn sizes_read_as_people_type_them() {
    let read = |value| from_json(&json!({ "max_value_bytes": value }));
    for (value, bytes) in [
        (json!(4096), 4096),
        (json!("1_000_000"), 1_000_000),
        (json!("64kB"), 64_000),
        (json!("64 kib"), 65_536),
        (json!("1.5\u{a0}MiB"), 1_572_864),
        (json!("8M"), 8_000_000),
        (json!("8Mi"), 8 << 20),
    ] {
        assert_eq!(read(value).unwrap().max_value_bytes, Some(bytes));
    }
    for value in [
        json!(-1),
        json!(1.5),
        json!("1.024"),
        json!("1,5 MB"),
        json!("MB"),
    ] {
        assert_mentions(read(value), &["`max_value_bytes`", "not a size"]);
    }
}

#[test]
fn an_unknown_or_repeated_setting_is_an_error_with_the_remedy() {
    for (settings, phrases) in [
        (
            json!({ "timeuot": "1s" }),
            ["`timeuot`", "did you mean `timeout`"],
        ),
        (
            json!({ "redisUrl": "" }),
            ["`redisUrl`", "did you mean `redis_url`"],
        ),
        (json!({ "colour": 1 }), ["`colour`", "max_staleness"]),
        (json!({ "ttl": "1s" }), ["`ttl`", "`namespaces.<name>`"]),
        (
            json!({ "namespaces": { "user": { "tll": "1s" } } }),
            ["`namespaces.user`", "`ttl`?"],
        ),
        (
            json!({ "namespaces": { "user": "1s" } }),
            ["text", "`namespaces.user.ttl`"],
        ),
    ] {
        assert_mentions(from_json(&settings), &phrases);
    }
    for (name, remedy) in [
        ("CACHE_RUNTIME_TIMEOUTS", "`CACHE_RUNTIME_TIMEOUT`?"),
        ("CACHE_RUNTIME_NS_USER_TLL", "`CACHE_RUNTIME_NS_USER_TTL`?"),
        ("CACHE_RUNTIME_USER_TTL", "CACHE_RUNTIME_NS_<NAME>_TTL"),
        ("CACHE_RUNTIME_NS_TTL", "unknown"),
    ] {
        assert_mentions(from_variables(&[(name, "1s")]), &[name, remedy]);
    }
    let twice = serde_json::from_str(r#"{ "prefix": "a", "prefix": "b" }"#);
    assert_mentions(
        twice.map_err(|error| error.to_string()),
        &["`prefix` is set twice"],
    );
}

#[test]
fn an_error_in_a_file_gives_its_line() {
    for line in ["timeout = 30", "timeuot = '1s'"] {
        let error = toml::from_str::<Config>(&format!("redis_url = '{URL}'\n{line}")).unwrap_err();
        let error = error.to_string();
        assert!(
            error.contains("line 2") && !error.contains(PASSWORD),
            "{error}"
        );
    }
}

#[test]
fn a_blank_or_absent_url_means_no_redis() {
    for config in [
        from_json(&json!({})),
        from_json(&json!({ "redis_url": null, "redis_cluster": [""], "timeout": "" })),
        from_json(&json!({ "redis_url": " ", "redis_sentinel": "" })),
        from_variables(&[("REDIS_URL", "")]),
        from_variables(&[("REDIS_URL", URL), ("CACHE_RUNTIME_REDIS_URL", "")]),
    ] {
        let cache = crate::Cache::builder()
            .config(config.unwrap())
            .build()
            .unwrap();
        assert_eq!(cache.stats().redis, None);
    }
}

#[test]
fn the_common_redis_url_counts_only_when_nothing_else_says_where_redis_is() {
    let common = ("REDIS_URL", "redis://common");
    assert_eq!(
        from_variables(&[common]).unwrap().redis_url.unwrap(),
        common.1
    );

    let cluster = ("CACHE_RUNTIME_REDIS_CLUSTER", "redis://a redis://b");
    assert_eq!(from_variables(&[common, cluster]).unwrap().redis_url, None);

    let file = from_json(&json!({ "redis_url": URL })).unwrap();
    assert_eq!(over(file, &[common]).unwrap().redis_url.unwrap(), URL);
}

#[test]
fn the_environment_lies_over_a_file() {
    let file = |timeout, ttl, location: &str, url| {
        from_json(&json!({
            location: url,
            "prefix": "shop",
            "timeout": timeout,
            "namespaces": { "Order-Item": { "ttl": ttl, "jitter": "1s" } },
        }))
    };
    let variables = [
        ("CACHE_RUNTIME_REDIS_CLUSTER", "redis://a"),
        ("CACHE_RUNTIME_TIMEOUT", ""),
        ("CACHE_RUNTIME_NS_ORDER_ITEM_TTL", "9s"),
    ];
    assert_eq!(
        over(file("1s", "5s", "redis_url", URL).unwrap(), &variables),
        file("", "9s", "redis_cluster", "redis://a"),
    );
}

#[test]
fn no_error_or_debug_output_holds_a_password() {
    let mut printed = Vec::new();
    let names = super::settings::names(super::settings::OF_CACHE);
    for name in names.chain(["namespaces", "redis_uri", URL]) {
        for value in [
            json!(URL),
            json!([URL]),
            json!([[URL]]),
            json!({ "url": URL }),
        ] {
            // Names of things are shown, as they must be.
            if name != "prefix" && !name.ends_with("_file") && !name.starts_with("sentinel_") {
                printed.push(format!("{:?}", from_json(&json!({ name: value }))));
            }
        }
    }
    printed.push(format!("{:?}", from_json(&json!(URL))));
    printed.push(format!(
        "{:?}",
        from_json(&json!({ "sentinel_password": PASSWORD }))
    ));
    printed.push(format!(
        "{:?}",
        from_variables(&[("CACHE_RUNTIME_REDIS_URI", URL)])
    ));
    for url in [
        "redis://:hunter2@",
        "http://:hunter2@host",
        "hunter2",
        "redis://h:hunter2",
    ] {
        let config = from_json(&json!({ "redis_url": url })).unwrap();
        printed.push(format!(
            "{:?}",
            crate::Cache::builder().config(config).build().unwrap_err()
        ));
    }
    printed.retain(|text| text.contains(PASSWORD));
    assert_eq!(printed, [""; 0]);

    let digits = from_json(&json!({ "sentinel_password": 8_675_309 })).unwrap_err();
    assert!(
        digits.contains("quotes") && !digits.contains("8675309"),
        "{digits}"
    );
}

#[test]
fn settings_that_do_not_go_together_are_named_by_build() {
    for (settings, phrases) in [
        (
            json!({ "redis_url": URL, "redis_cluster": URL }),
            ["only one", "redis_cluster"],
        ),
        (
            json!({ "redis_sentinel": URL }),
            ["needs", "sentinel_primary"],
        ),
        (
            json!({ "sentinel_user": "app" }),
            ["needs", "sentinel_password"],
        ),
        (
            json!({ "tls_cert_file": "cert.pem" }),
            ["together", "tls_key_file"],
        ),
        (
            json!({ "tls_ca_file": "missing.pem" }),
            ["tls_ca_file", "missing.pem"],
        ),
        (
            json!({ "namespaces": { "user": { "ttl": "0s" } } }),
            ["user", "enabled = false"],
        ),
    ] {
        let config = from_json(&settings).unwrap();
        let built = crate::Cache::builder().config(config.clone()).build();
        assert_mentions(
            built.map(|_| config).map_err(|error| error.to_string()),
            &phrases,
        );
    }
}
