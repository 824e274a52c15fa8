//! One suite, run on SQLite and on PostgreSQL.

mod server;

use rimm_oracle::*;
use server::{first, key, raw, store};

const AWKWARD: &str = "x'); DROP TABLE alerts; -- \u{e9}\"\n";

#[tokio::test]
async fn sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("oracle.sqlite");
    suite(path.to_str().unwrap()).await;
}

#[tokio::test]
async fn postgres() {
    let server = server::Postgres::start();
    suite(&server.url()).await;
}

async fn suite(location: &str) {
    let (one, other) = tokio::join!(Oracle::open(location), Oracle::open(location));
    let (one, other) = (one.unwrap(), other.unwrap());
    only_an_operator_replaces_a_baseline(&one).await;
    node_state_is_kept(&one, &other).await;
    the_first_of_two_nodes_gives_a_shared_baseline(&one, &other).await;
    an_accept_reaches_another_process(&one, &other).await;
    what_the_database_forgets_is_put_back_from_memory(&one, location).await;
    retention_spares_what_is_in_use(&one, location).await;
    a_damaged_or_deleted_row_is_lost_until_an_operator_acts(&one, location).await;

    for sql in ["DELETE FROM audit", "UPDATE audit SET actor = 'other'"] {
        assert!(raw(location, sql).await.unwrap_err().to_string().contains("append-only"));
    }
    raw(location, "INSERT INTO schema_version VALUES (99)").await.unwrap();
    assert!(Oracle::open(location).await.err().unwrap().cause.contains("schema 99"));
}

fn values(byte: u8) -> Values {
    (0..3000).map(|n| (format!("{n}\0"), vec![byte; n % 40])).collect()
}

async fn stored(oracle: &Oracle, key: &BaselineKey) -> Baseline {
    oracle.baselines(None).await.unwrap().into_iter().find(|one| one.key == *key).unwrap()
}

async fn observe(oracle: &Oracle, key: &BaselineKey, values: Option<Values>) {
    store(oracle, Change::observing(&stored(oracle, key).await, values)).await;
}

async fn only_an_operator_replaces_a_baseline(oracle: &Oracle) {
    let key = key(AWKWARD, "");
    assert_eq!(oracle.baselines(Some("a")).await.unwrap(), []);
    store(oracle, first(&key, values(1))).await;
    store(oracle, first(&key, values(2))).await;
    observe(oracle, &key, Some(values(2))).await;
    assert_eq!(stored(oracle, &key).await.values, values(1));

    observe(oracle, &key, None).await;
    assert_eq!(stored(oracle, &key).await.observed, None);
    assert!(!oracle.accept_baseline(&key, &values(2), "op", "").await.unwrap());

    observe(oracle, &key, Some(values(3))).await;
    assert!(!oracle.accept_baseline(&key, &values(2), "op", "").await.unwrap());
    assert!(oracle.accept_baseline(&key, &values(3), "op", "why\0").await.unwrap());
    assert_eq!(stored(oracle, &key).await.values, values(3));

    let import = async |replace| {
        oracle.import_baselines(vec![(key.clone(), Values::new())], replace, "op").await
    };
    assert!(import(false).await.unwrap_err().cure.contains("--replace"));
    assert_eq!([import(true).await, import(false).await], [Ok(1), Ok(0)]);
    let (none, one) = (Values::new(), Values::from([("k".into(), vec![1])]));
    for (was, grown) in [(&none, &one), (&values(3), &values(4)), (&none, &values(4))] {
        let grown = Change { was: Some(was.clone()), event: None, ..first(&key, grown.clone()) };
        store(oracle, grown).await;
        assert_eq!(stored(oracle, &key).await.values, one);
    }
    let log = oracle.audit_log(9).await.unwrap();
    let actions: Vec<_> = log.iter().map(|entry| entry.action.as_str()).collect();
    assert_eq!(actions, ["baseline first seen", "baseline accepted", "baseline imported"]);
}

/// Waits until `records` have `wanted` as their one baseline of `check`.
async fn comes_to(records: &Records, check: &str, wanted: &Values) {
    server::eventually(|| {
        records.baselines("", check).unwrap().iter().map(|one| &one.values).eq([wanted])
    })
    .await;
}

async fn the_first_of_two_nodes_gives_a_shared_baseline(one: &Oracle, other: &Oracle) {
    let key = BaselineKey { node: String::new(), ..key("shared", "") };
    let nodes = [one.node("p"), other.node("q"), one.node("idle")];
    for records in &nodes {
        records.reload().await.unwrap();
    }
    assert!(nodes[0].revise(first(&key, values(1))) && nodes[1].revise(first(&key, values(2))));
    assert_eq!(tokio::join!(one.flush(), other.flush()), (Ok(()), Ok(())));
    let kept = stored(one, &key).await.values;
    for records in &nodes {
        comes_to(records, "shared", &kept).await;
    }
    let log = one.audit_log(99).await.unwrap();
    assert_eq!(log.iter().filter(|entry| entry.subject == key.to_string()).count(), 1);
}

async fn an_accept_reaches_another_process(one: &Oracle, other: &Oracle) {
    let key = key("accepted", "");
    store(one, Change { observed: Some(values(2)), ..first(&key, values(1)) }).await;
    assert!(other.accept_baseline(&key, &values(2), "op", "").await.unwrap());
    comes_to(&one.node("a"), "accepted", &values(2)).await;
}

async fn what_the_database_forgets_is_put_back_from_memory(oracle: &Oracle, location: &str) {
    let key = key("forgotten", "");
    store(oracle, first(&key, values(1))).await;
    for table in ["baselines", "baselines_taken"] {
        raw(location, &format!("DELETE FROM {table} WHERE check_name = 'forgotten'"))
            .await
            .unwrap();
    }
    store(oracle, first(&key, values(2))).await;
    assert_eq!(stored(oracle, &key).await.trusted(), Some(&values(1)));
}

async fn a_damaged_or_deleted_row_is_lost_until_an_operator_acts(oracle: &Oracle, location: &str) {
    let key = key("hurt", "");
    store(oracle, first(&key, values(1))).await;
    for damage in [
        "DELETE FROM baselines",
        "UPDATE baselines SET entries = observed",
        "UPDATE baselines SET entries = substr(entries, 1, 20)",
        "UPDATE baselines SET observed_at = 0",
        "UPDATE baselines SET fingerprint = 'flipped'",
    ] {
        observe(oracle, &key, Some(values(2))).await;
        raw(location, &format!("{damage} WHERE check_name = 'hurt'")).await.unwrap();
        store(oracle, first(&key, values(2))).await;
        let lost = stored(oracle, &key).await;
        assert_eq!((lost.origin.as_str(), lost.trusted()), ("lost", None), "{damage}");
        observe(oracle, &key, Some(values(1))).await;
        assert!(oracle.accept_baseline(&key, &values(1), "op", "").await.unwrap());
        assert_eq!(stored(oracle, &key).await.trusted(), Some(&values(1)));
    }
}

async fn node_state_is_kept(one: &Oracle, other: &Oracle) {
    for value in ["", AWKWARD] {
        one.set_node_state("a", "boot", value).await.unwrap();
        assert_eq!(other.node_state("a", "boot").await.unwrap().as_deref(), Some(value));
    }
    assert_eq!(other.node_state("b", "boot").await.unwrap(), None);
}

async fn retention_spares_what_is_in_use(oracle: &Oracle, location: &str) {
    let entry = |at_ms| HistoryEntry {
        at_ms,
        node: "a".into(),
        subject: "p.c".into(),
        status: "changed".into(),
        detail: AWKWARD.into(),
    };
    oracle.record_history(&[entry(1), entry(i64::MAX)]).await.unwrap();
    for boot in ["old", "current"] {
        store(oracle, first(&key("c", boot), values(1))).await;
    }
    // The old boot was enrolled while the clock was an hour fast.
    let fast = "UPDATE baselines SET recorded_at = recorded_at + 3600000 WHERE boot = 'old'";
    raw(location, fast).await.unwrap();
    let kept = async |current, before_ms| {
        oracle.set_node_state("a", CURRENT_BOOT, current).await.unwrap();
        oracle.prune(before_ms).await.unwrap();
        let all = oracle.baselines(None).await.unwrap().into_iter().map(|one| one.key);
        all.filter(|key| key.check == "c").map(|key| key.boot).collect::<Vec<_>>()
    };
    let later = now_ms() + 91 * 86_400_000;
    assert_eq!(kept("current", 2).await, ["old", "current"]);
    assert_eq!(kept("old", later).await, ["old", "current"]);
    assert_eq!(kept("current", later).await, ["current"]);
    assert_eq!(stored(oracle, &key(AWKWARD, "")).await.origin, "imported");
    assert_eq!(oracle.history("a", 9).await.unwrap(), [entry(i64::MAX)]);

    let flapping = (0..250).map(|at| HistoryEntry { status: "transient".into(), ..entry(at) });
    oracle.record_history(&Vec::from_iter(flapping)).await.unwrap();
    let history = oracle.history("a", 999).await.unwrap();
    assert_eq!((history.len(), history[99].at_ms, &history[100]), (101, 150, &entry(i64::MAX)));
    for boot in 0..10 {
        store(oracle, first(&key("c", &boot.to_string()), values(1))).await;
    }
    assert_eq!(kept("current", 0).await, ["current", "2", "3", "4", "5", "6", "7", "8", "9"]);
    let alert = "INSERT INTO alerts (node, kind, subject, severity, content, lasting, count, opened_at,
                 seen_at, resolved_at) VALUES ('flaps', 'changed', 'p.c', 'low', '{}', 1, 1, 1, 1, 1);";
    raw(location, &alert.repeat(103)).await.unwrap();
    assert_eq!(oracle.prune(0).await.unwrap(), 3);
}

#[tokio::test]
async fn an_oracle_of_schema_1_is_migrated_with_its_baselines() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("old.sqlite");
    let sample = include_str!("../../../tests/formats/oracle-1.sql");
    raw(path.to_str().unwrap(), sample).await.unwrap();

    let oracle = Oracle::open(path.to_str().unwrap()).await.unwrap();
    let expected = Values::from([("cr0".into(), vec![0x33, 0x80])]);
    assert_eq!(stored(&oracle, &key("c", "")).await.trusted(), Some(&expected));
    assert_eq!(oracle.alerts(true, 9).await.unwrap(), []);
}

#[tokio::test]
async fn baselines_of_schema_2_lose_their_counts_of_cpus_and_nothing_else() {
    let (folder, server) = (tempfile::tempdir().unwrap(), server::Postgres::start());
    let file = folder.path().join("old.sqlite").to_string_lossy().into_owned();
    for (location, bytes, serial, blob) in [
        (file, "BLOB", "INTEGER PRIMARY KEY AUTOINCREMENT", "X'"),
        (server.url(), "BYTEA", "BIGSERIAL PRIMARY KEY", "'\\x"),
    ] {
        let schema = concat!(
            include_str!("../migrations/1-baselines.sql"),
            include_str!("../migrations/2-fleet.sql")
        );
        let schema = schema.replace("{BYTES}", bytes).replace("{SERIAL}", serial);
        let entries = |cpus: &[u8]| {
            let entry =
                |(cpu, value)| format!("06000000637075{:02x}2f7801000000{value:02x}", 0x30 + cpu);
            format!("{blob}01{}'", cpus.iter().enumerate().map(entry).collect::<String>())
        };
        let row = |boot, check, fingerprint, values: &[u8], at, observed: &[u8]| {
            let (values, observed_at, observed) =
                (entries(values), observed.len(), entries(observed));
            format!(
                "INSERT INTO baselines VALUES ('a', '', '{boot}', '', '{check}', '{fingerprint}',
                   {values}, 'first seen', 'rimmd', {at}, {observed}, {observed_at});"
            )
        };
        let script = [
            schema.replace("{AUDIT_IS_APPEND_ONLY}", ""),
            "CREATE TABLE schema_version (version BIGINT); INSERT INTO schema_version VALUES (2);"
                .into(),
            r#"INSERT INTO node_state VALUES ('a', 'watch', '{"boot_id":"new"}');"#.into(),
            row("", "shrunk", "f/3cpus", &[1, 1, 1], 1, &[]),
            row("", "shrunk", "f/1cpus", &[2], 2, &[]),
            row("", "blessed", "f/1cpus", &[1], 3, &[2]),
            row("", "blessed", "f/2cpus", &[2, 2], 4, &[]),
            row("new", "clock", "f", &[1], 5, &[]),
            row("old", "clock", "f", &[2], 3_600_000, &[]),
        ];
        raw(&location, &script.concat()).await.unwrap();

        let all = Oracle::open(&location).await.unwrap().baselines(None).await.unwrap();
        let line = |one: &Baseline| {
            let BaselineKey { boot, check, fingerprint, .. } = &one.key;
            let values: Vec<_> = one.values.values().flatten().collect();
            format!("{check}{boot} {fingerprint} {values:?} {}", one.observed.is_some())
        };
        let expected = [
            "shrunk f/3cpus [1, 1, 1] false",
            "shrunk f [2, 1, 1] false",
            "blessed f [1, 2] true",
            "blessed f/2cpus [2, 2] false",
            "clockold f [2] false",
            "clocknew f [1] false",
        ];
        assert_eq!(all.iter().map(line).collect::<Vec<_>>(), expected);
    }
}

#[tokio::test]
async fn locations_are_taken_literally_and_errors_hide_passwords() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a b?c#d%41.sqlite");
    Oracle::open(path.to_str().unwrap()).await.unwrap();
    assert!(path.exists());

    let (one, other) =
        (Oracle::open(":memory:").await.unwrap(), Oracle::open(":memory:").await.unwrap());
    one.set_node_state("a", "b", "c").await.unwrap();
    assert_eq!(other.node_state("a", "b").await.unwrap(), None);

    let text = folder.path().join("notes.txt");
    std::fs::write(&text, "not a database, and rather longer than a header would be").unwrap();
    assert!(Oracle::open(text.to_str().unwrap()).await.err().unwrap().cause.contains("notes.txt"));
    assert!(std::fs::read_to_string(&text).unwrap().starts_with("not a database"));

    let place = format!("host={}", folder.path().display());
    for location in [
        format!("postgres://u:hunter2@localhost/db?{place}"),
        format!("postgres://u:a@hunter2@localhost/db?{place}"),
        format!("postgres://u:hunter2/a@localhost/db?{place}"),
        format!("postgres://u:hunter2?a@localhost/db?{place}"),
        format!("postgres://localhost/db?{place}&password=a@hunter2"),
        format!("postgres://localhost?password=a@hunter2&{place}"),
        format!("postgres://localhost/db?{place}&sslpassword=hunter2"),
        format!("postgres://localhost/db?{place}&pasword=hunter2"),
        format!("{place} password=hunter2"),
    ] {
        let error = Oracle::open(&location).await.err().unwrap();
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    }
}
