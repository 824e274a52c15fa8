//! One suite, run on SQLite and on PostgreSQL.

mod server;

use std::time::Duration;

use rimm_oracle::*;
use serde_json::{Value, json};
use sqlx::{AnyConnection, Connection, Executor};

const AWKWARD: &str = "x'); DROP TABLE alerts; -- \u{e9}\"\n";

#[tokio::test]
async fn sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("oracle.sqlite");
    suite(path.to_str().unwrap(), &format!("sqlite://{}", path.display())).await;
}

#[tokio::test]
async fn postgres() {
    let server = server::Postgres::start();
    suite(&server.url(), &server.url()).await;
}

async fn suite(location: &str, url: &str) {
    let (one, other) = tokio::join!(Oracle::open(location), Oracle::open(location));
    let (one, other) = (one.unwrap(), other.unwrap());
    only_an_operator_replaces_a_baseline(&one).await;
    node_state_is_kept(&one, &other).await;
    an_alert_opens_repeats_and_resolves(&one).await;
    a_message_stays_until_it_is_delivered(&one, &other).await;
    a_node_has_one_owner(&one, &other).await;
    an_escalation_is_never_shortened(&one).await;
    retention_spares_what_is_in_use(&one).await;

    let mut raw = AnyConnection::connect(url).await.unwrap();
    for sql in ["DELETE FROM audit", "UPDATE audit SET actor = 'other'"] {
        assert!(raw.execute(sql).await.unwrap_err().to_string().contains("append-only"));
    }
    raw.execute("INSERT INTO schema_version VALUES (99)").await.unwrap();
    assert!(Oracle::open(location).await.err().unwrap().cause.contains("schema 99"));
}

fn key(check: &str, boot: &str) -> BaselineKey {
    BaselineKey { node: "a".into(), check: check.into(), boot: boot.into(), ..Default::default() }
}

fn values(byte: u8) -> Values {
    (0..3000).map(|n| (format!("{n}\0"), vec![byte; n % 40])).collect()
}

async fn only_an_operator_replaces_a_baseline(oracle: &Oracle) {
    let key = key(AWKWARD, "");
    let differing = Selection { node: Some("a".into()), differing: true };
    assert_eq!(oracle.baseline(&key).await.unwrap(), None);
    oracle.record_baseline(&key, &values(1)).await.unwrap();
    oracle.record_baseline(&key, &values(2)).await.unwrap();
    oracle.record_observed(&key, &values(2)).await.unwrap();
    assert_eq!(oracle.baseline(&key).await.unwrap(), Some(values(1)));

    oracle.clear_observed(&key).await.unwrap();
    assert_eq!(oracle.baselines(&differing).await.unwrap(), []);
    assert!(!oracle.accept_baseline(&key, &values(2), "op", "").await.unwrap());

    oracle.record_observed(&key, &values(3)).await.unwrap();
    assert!(!oracle.accept_baseline(&key, &values(2), "op", "").await.unwrap());
    assert!(oracle.accept_baseline(&key, &values(3), "op", "why\0").await.unwrap());
    assert_eq!(oracle.baseline(&key).await.unwrap(), Some(values(3)));

    let import = [(key.clone(), Values::new())];
    assert_eq!(oracle.import_baselines(&import, "op").await.unwrap(), 1);
    assert_eq!(oracle.import_baselines(&import, "op").await.unwrap(), 0);
    assert_eq!(oracle.baseline(&key).await.unwrap(), Some(Values::new()));
    let (none, one) = (Values::new(), Values::from([("k".into(), vec![1])]));
    for (old, grown) in [(&none, &one), (&one, &values(4)), (&none, &values(4))] {
        oracle.extend_baseline(&key, old, grown).await.unwrap();
        assert_eq!(oracle.baseline(&key).await.unwrap().as_ref(), Some(&one));
    }
    let log = oracle.audit_log(9).await.unwrap();
    let actions: Vec<_> = log.iter().map(|entry| entry.action.as_str()).collect();
    assert_eq!(actions, ["baseline first seen", "baseline accepted", "baseline imported"]);
}

async fn node_state_is_kept(one: &Oracle, other: &Oracle) {
    for value in ["", AWKWARD] {
        one.set_node_state("a", "boot", value).await.unwrap();
        assert_eq!(other.node_state("a", "boot").await.unwrap().as_deref(), Some(value));
    }
    assert_eq!(other.node_state("b", "boot").await.unwrap(), None);
}

fn sighting(kind: &str, lasting: bool, at: i64) -> Sighting {
    Sighting {
        key: AlertKey { node: "a".into(), kind: kind.into(), subject: String::new() },
        severity: "high".into(),
        title: format!("{AWKWARD}\0"),
        detail: json!({"at": at}),
        marks: [1].into(),
        lasting,
        count: 1,
        opened_at_ms: at,
        seen_at_ms: at,
    }
}

async fn drain(oracle: &Oracle, sink: &str) -> Vec<Value> {
    let mut events = Vec::new();
    while let Some(message) = oracle.next_message(sink, 60_000).await.unwrap() {
        events.push(serde_json::from_str::<Value>(&message.body).unwrap()["event"].take());
        oracle.delivered(message.id).await.unwrap();
    }
    events
}

async fn an_alert_opens_repeats_and_resolves(oracle: &Oracle) {
    let raise = async |at| oracle.raise(&sighting("changed", true, at), 100, &["s"]).await.unwrap();
    let first = raise(1).await;
    assert_eq!(first.sighting, sighting("changed", true, 1));
    for at in [2, 50, 101, 150] {
        assert_eq!(raise(at).await.id, first.id);
    }
    let acknowledged =
        oracle.acknowledge(first.id, "op", "", false, &["s"]).await.unwrap().unwrap();
    assert_eq!((acknowledged.sighting.count, acknowledged.resolved_at_ms), (5, None));
    raise(900).await;
    for (at, mark) in [(900, 2), (901, 3), (950, 2)] {
        let grown = Sighting { marks: [1, mark].into(), ..sighting("changed", true, at) };
        assert_eq!(oracle.raise(&grown, 100, &["s"]).await.unwrap().acknowledged_by, None);
    }
    assert!(oracle.resolve(&first.sighting.key, &["s"]).await.unwrap().is_some());
    assert!(oracle.resolve(&first.sighting.key, &["s"]).await.unwrap().is_none());
    assert_ne!(raise(901).await.id, first.id);
    assert_eq!(
        drain(oracle, "s").await,
        ["opened", "repeated", "acknowledged", "grew", "resolved", "opened"]
    );

    let event = oracle.raise(&sighting("reboot", false, 1), 100, &[]).await.unwrap();
    assert_eq!(oracle.open_alert_counts().await.unwrap(), [("a".into(), 2)]);
    oracle.acknowledge(event.id, "op", "", false, &[]).await.unwrap();
    assert_eq!(oracle.open_alerts_of("a").await.unwrap().len(), 1);
}

async fn a_message_stays_until_it_is_delivered(one: &Oracle, other: &Oracle) {
    one.raise(&sighting("silence", true, 1), 100, &["x", "y"]).await.unwrap();
    let message = one.next_message("x", 60_000).await.unwrap().unwrap();
    assert_eq!(other.next_message("x", 60_000).await.unwrap(), None);
    one.postpone(message.id, -1).await.unwrap();
    assert_eq!(drain(other, "x").await, ["opened"]);
    assert_eq!(one.backlog().await.unwrap(), [("y".into(), 1)]);
}

async fn a_node_has_one_owner(one: &Oracle, other: &Oracle) {
    let peer = |id: &str| Peer { id: id.into(), roster: "r".into() };
    let nodes: Vec<String> = (0..50).map(|n| format!("n{n}")).collect();
    let (p, q) = tokio::join!(one.acquire("p", &nodes, 60_000), other.acquire("q", &nodes, 60_000));
    let (p, q) = (p.unwrap(), q.unwrap());
    assert_eq!(p.len() + q.len(), 50);
    let (winner, loser) = if p.is_empty() { ("q", "p") } else { ("p", "q") };

    one.hand_over("n1", loser, Some(loser)).await.unwrap();
    one.hand_over("n2", winner, Some(loser)).await.unwrap();
    assert_eq!(one.renew(&peer(loser), 60_000).await.unwrap(), ["n2"]);
    one.set_costs(&[Lease { node: "n2".into(), owner: loser.into(), cost: 7 }]).await.unwrap();

    assert_eq!(one.renew(&peer(winner), 1).await.unwrap().len(), 49);
    tokio::time::sleep(Duration::from_millis(20)).await;
    assert_eq!(one.peers().await.unwrap(), [peer(loser)]);
    assert!(one.renew(&peer(winner), 60_000).await.unwrap().is_empty());
    assert_eq!(other.acquire(loser, &nodes, 60_000).await.unwrap().len(), 49);
    assert_eq!(one.leases().await.unwrap().iter().map(|lease| lease.cost).sum::<i64>(), 7);
    other.retire(loser).await.unwrap();
    assert_eq!(one.leases().await.unwrap(), []);
}

async fn an_escalation_is_never_shortened(oracle: &Oracle) {
    let until = |ends_at_ms| Escalation { node: String::new(), subject: "p.c".into(), ends_at_ms };
    oracle.escalate(&until(1)).await.unwrap();
    assert_eq!(oracle.escalations().await.unwrap(), []);
    oracle.escalate(&until(i64::MAX)).await.unwrap();
    oracle.escalate(&until(now_ms() + 9)).await.unwrap();
    assert_eq!(oracle.escalations().await.unwrap(), [until(i64::MAX)]);
}

async fn retention_spares_what_is_in_use(oracle: &Oracle) {
    let entry = |at_ms| HistoryEntry {
        at_ms,
        node: "a".into(),
        subject: "p.c".into(),
        status: "changed".into(),
        detail: AWKWARD.into(),
    };
    oracle.record_history(&[entry(1), entry(i64::MAX)]).await.unwrap();
    for boot in ["old", "current"] {
        oracle.record_baseline(&key("c", boot), &values(1)).await.unwrap();
        tokio::time::sleep(Duration::from_millis(3)).await;
    }
    oracle.prune(now_ms() + 1).await.unwrap();
    assert_eq!(oracle.history("a", 9).await.unwrap(), [entry(i64::MAX)]);
    let kept = oracle.baselines(&Selection::default()).await.unwrap();
    assert_eq!(kept.iter().map(|one| one.key.boot.as_str()).collect::<Vec<_>>(), ["current", ""]);
    assert_eq!(oracle.alerts(true, 99).await.unwrap(), oracle.alerts(false, 99).await.unwrap());
    assert_eq!(oracle.alerts(false, 99).await.unwrap().len(), 2);
}

#[tokio::test]
async fn an_oracle_of_schema_1_is_migrated_with_its_baselines() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("old.sqlite");
    sqlx::any::install_default_drivers();
    let url = format!("sqlite://{}?mode=rwc", path.display());
    let mut raw = AnyConnection::connect(&url).await.unwrap();
    raw.execute(include_str!("formats/schema-1.sql")).await.unwrap();
    raw.close().await.unwrap();

    let oracle = Oracle::open(path.to_str().unwrap()).await.unwrap();
    let expected = Values::from([("cr0".into(), vec![0x33, 0x80])]);
    assert_eq!(oracle.baseline(&key("c", "")).await.unwrap(), Some(expected));
    assert_eq!(oracle.alerts(true, 9).await.unwrap(), []);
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

    let url = format!("postgres://u:hunter2@localhost/db?host={}", folder.path().display());
    assert!(!Oracle::open(&url).await.err().unwrap().cause.contains("hunter2"));
}
