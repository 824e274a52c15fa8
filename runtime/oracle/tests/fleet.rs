//! Alerts, messages, leases and escalations, on SQLite and on PostgreSQL.

mod server;

use rimm_oracle::*;
use serde_json::{Value, json};

const AWKWARD: &str = "x'); DROP TABLE alerts; -- \u{e9}\"\n\0";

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
    let one = Oracle::open(location).await.unwrap();
    let other = Oracle::open(location).await.unwrap();
    an_alert_opens_repeats_grows_and_resolves(&one).await;
    a_write_that_is_tried_again_counts_once(&one).await;
    only_a_match_with_the_same_value_resolves(&one).await;
    a_message_stays_until_it_is_delivered(&one, &other).await;
    an_alerts_messages_keep_their_order(&one).await;
    messages_of_schema_2_keep_their_ids_and_their_order(&one, location).await;
    a_node_has_one_owner(&one, &other).await;
    only_leases_that_changed_hands_are_read_again(&one, location).await;
    an_escalation_that_was_prolonged_is_not_ended(&one).await;
    an_answer_that_is_given_twice_counts_once(&one, &other).await;
    the_worst_unanswered_alert_comes_first(&one).await;

    let open = one.alerts(false, 99).await.unwrap();
    one.prune(now_ms() + 1).await.unwrap();
    assert!(!open.is_empty() && one.alerts(true, 99).await.unwrap() == open);
}

fn occurrence(kind: &str, finding_ids: &[u64]) -> Occurrence {
    Occurrence {
        key: AlertKey { node: "a".into(), kind: kind.into(), subject: String::new() },
        severity: "high".into(),
        title: AWKWARD.into(),
        detail: json!({"marks": finding_ids}),
        finding_ids: finding_ids.iter().copied().collect(),
        against: Default::default(),
        lasting: kind != "reboot",
        count: 1,
        opened_at_ms: 1,
        seen_at_ms: 1,
    }
}

fn pacing(grow: bool, repeat: bool) -> Pacing {
    Pacing { token: rand::random(), grow, repeat }
}

async fn drain(oracle: &Oracle, sink: &str, daemon: &str, field: &str) -> Vec<Value> {
    let mut all = Vec::new();
    while let Some(message) = oracle.next_message(sink, daemon).await.unwrap() {
        all.push(serde_json::from_str::<Value>(&message.body).unwrap()[field].take());
        oracle.delivered(message.row).await.unwrap();
    }
    all
}

async fn an_alert_opens_repeats_grows_and_resolves(oracle: &Oracle) {
    let raise = async |finding_ids, grow, repeat| {
        oracle
            .raise(&occurrence("changed", finding_ids), pacing(grow, repeat), &["s", "t"])
            .await
            .unwrap()
    };
    let (first, raised) = raise(&[1], false, false).await;
    assert_eq!((&first.occurrence, raised), (&occurrence("changed", &[1]), RaiseOutcome::Opened));
    assert_eq!(raise(&[1], true, false).await.1, RaiseOutcome::Known);
    assert_eq!(raise(&[1], false, true).await.1, RaiseOutcome::Repeated);
    assert_eq!(raise(&[2], false, true).await.1, RaiseOutcome::Withheld);
    assert_eq!(raise(&[2], true, false).await.1, RaiseOutcome::Grew);
    let heeded = oracle.acknowledge(first.id, "op", "", false, &["s"]).await.unwrap().unwrap();
    assert_eq!((heeded.occurrence.count, heeded.resolved_at_ms), (5, None));
    assert_eq!(raise(&[1, 2], true, true).await.1, RaiseOutcome::Known);
    let (grown, raised) = raise(&[3], false, false).await;
    assert_eq!((grown.id, grown.acknowledged_by, raised), (first.id, None, RaiseOutcome::Grew));

    let resolve =
        async || oracle.resolve(&first.occurrence.key, &[ComparedWith::new()], &["s"]).await;
    assert!(resolve().await.unwrap().is_some() && resolve().await.unwrap().is_none());
    assert_ne!(raise(&[1], false, false).await.0.id, first.id);
    assert_eq!(
        drain(oracle, "s", "d", "event").await,
        ["opened", "repeated", "grew", "acknowledged", "grew", "resolved", "opened"]
    );
    assert_eq!(drain(oracle, "t", "d", "sequence").await, [1, 2, 3, 5, 1]);

    let (event, _) =
        oracle.raise(&occurrence("reboot", &[]), pacing(false, false), &[]).await.unwrap();
    let counts = async |from, nodes| oracle.open_alert_counts(from, nodes).await.unwrap();
    let high = |node: &str, count| vec![(node.to_owned(), "high".to_owned(), count)];
    assert_eq!(counts("", 1).await, (high("a", 2), None));
    let many = (0..1200).map(|n| n.to_string());
    assert_eq!(oracle.lasting_alerts(&many.clone().collect()).await.unwrap(), []);
    let own = many.chain(["a".into()]).collect();
    assert_eq!(oracle.lasting_alerts(&own).await.unwrap(), [first.occurrence.key]);
    oracle.acknowledge(event.id, "op", "", false, &[]).await.unwrap();
    assert_eq!(counts("", 9).await, (high("a", 1), None));

    let mut elsewhere = occurrence("reboot", &[]);
    elsewhere.key.node = "b".into();
    let (event, _) = oracle.raise(&elsewhere, pacing(false, false), &[]).await.unwrap();
    assert_eq!(counts("", 1).await, (high("a", 1), Some("b".into())));
    assert_eq!(counts("b", 1).await, (high("b", 1), None));
    oracle.acknowledge(event.id, "op", "", false, &[]).await.unwrap();
}

async fn an_answer_that_is_given_twice_counts_once(one: &Oracle, other: &Oracle) {
    let open = async |kind| one.raise(&occurrence(kind, &[]), pacing(false, false), &[]).await;
    let (state, event) = (open("stale").await.unwrap().0.id, open("reboot").await.unwrap().0.id);
    let before = one.audit_log(999).await.unwrap().len();
    for (id, note, close) in
        [(state, "", false), (state, AWKWARD, false), (state, "", true), (event, "planned", false)]
    {
        let (first, second) = tokio::join!(
            one.acknowledge(id, "one", note, close, &["twice"]),
            other.acknowledge(id, "other", note, close, &["twice"])
        );
        assert_eq!(first.unwrap().unwrap(), second.unwrap().unwrap());
    }
    let logged = one.audit_log(999).await.unwrap().split_off(before);
    let actions: Vec<_> = logged.iter().map(|entry| &entry.action).collect();
    assert_eq!(actions, ["alert acknowledged", "alert noted", "alert resolved", "alert resolved"]);
    assert_eq!(drain(one, "twice", "d", "event").await, ["acknowledged", "resolved", "resolved"]);

    let ended = open("stale").await.unwrap().0;
    one.resolve(&ended.occurrence.key, &[ComparedWith::new()], &[]).await.unwrap().unwrap();
    assert_eq!(one.acknowledge(ended.id, "one", "", false, &[]).await.unwrap(), None);
}

async fn the_worst_unanswered_alert_comes_first(oracle: &Oracle) {
    let mut ids = Vec::new();
    for (kind, severity) in [("old", "critical"), ("answered", "critical"), ("new", "info")] {
        let seen = Occurrence { severity: severity.into(), ..occurrence(kind, &[]) };
        ids.push(oracle.raise(&seen, pacing(false, false), &[]).await.unwrap().0.id);
    }
    oracle.acknowledge(ids[1], "op", "", false, &[]).await.unwrap();
    assert_eq!(oracle.urgent_alerts(false, 1).await.unwrap()[0].id, ids[0]);
    let all = oracle.urgent_alerts(false, 99).await.unwrap();
    let order: Vec<_> = all.iter().map(|alert| alert.id).filter(|id| ids.contains(id)).collect();
    assert_eq!(order, [ids[0], ids[2], ids[1]]);
}

async fn a_write_that_is_tried_again_counts_once(oracle: &Oracle) {
    let (seen, pacing) = (occurrence("error", &[]), pacing(true, true));
    for _ in 0..2 {
        let (alert, raised) = oracle.raise(&seen, pacing, &["s"]).await.unwrap();
        assert_eq!((alert.occurrence.count, raised), (1, RaiseOutcome::Opened));
    }
    assert_eq!(drain(oracle, "s", "d", "event").await, ["opened"]);
}

async fn only_a_match_with_the_same_value_resolves(oracle: &Oracle) {
    let against = |check: &str, names: &[&str]| {
        ComparedWith::from([(check.into(), names.iter().map(|name| name.to_string()).collect())])
    };
    let seen = Occurrence { against: against("p.c", &["a", "b"]), ..occurrence("detected", &[]) };
    oracle.raise(&seen, pacing(false, false), &[]).await.unwrap();
    let others = [against("p.c", &["a"]), against("p.other", &["a", "b"]), ComparedWith::new()];
    assert_eq!(oracle.resolve(&seen.key, &others, &[]).await.unwrap(), None);
    let same = [against("p.c", &["a", "b", "c"])];
    assert!(oracle.resolve(&seen.key, &same, &[]).await.unwrap().is_some());
}

async fn a_message_stays_until_it_is_delivered(one: &Oracle, other: &Oracle) {
    one.renew(&Peer { id: "d".into(), ..Peer::default() }).await.unwrap();
    one.raise(&occurrence("silence", &[]), pacing(false, false), &["x", "y"]).await.unwrap();
    let message = one.next_message("x", "d").await.unwrap().unwrap();
    assert_eq!(other.next_message("x", "e").await.unwrap(), None);
    one.release(message.row, "d").await.unwrap();
    assert_eq!(drain(other, "x", "e", "event").await, ["opened"]);
    assert_eq!(one.backlog().await.unwrap(), [("y".into(), 1)]);

    one.next_message("y", "d").await.unwrap().unwrap();
    one.retire("d", 0).await.unwrap();
    assert_eq!(drain(other, "y", "e", "event").await, ["opened"]);
}

async fn an_alerts_messages_keep_their_order(oracle: &Oracle) {
    let (refused, later) = (occurrence("overdue", &[]), occurrence("stale", &[]));
    oracle.raise(&refused, pacing(false, false), &["s"]).await.unwrap();
    oracle.resolve(&refused.key, &[ComparedWith::new()], &["s"]).await.unwrap();
    oracle.raise(&later, pacing(false, false), &["s"]).await.unwrap();
    let row = oracle.next_message("s", "d").await.unwrap().unwrap().row;
    oracle.set_aside(row).await.unwrap();
    let passed = drain(oracle, "s", "d", "alert").await;
    assert_eq!(passed.iter().map(|alert| &alert["kind"]).collect::<Vec<_>>(), ["stale"]);
    oracle.release(row, "d").await.unwrap();
    assert_eq!(drain(oracle, "s", "d", "event").await, ["opened", "resolved"]);
}

async fn messages_of_schema_2_keep_their_ids_and_their_order(oracle: &Oracle, location: &str) {
    let rows = r#"INSERT INTO outbox (id, sink, body) VALUES (901, 'old', '{"alert": {"id": 1}}'),
        (902, 'old', '{"alert": {"id": 1}}'), (903, 'old', '{"alert": {"id": 2}}')"#;
    server::raw(location, rows).await.unwrap();
    let row = oracle.next_message("old", "d").await.unwrap().unwrap().row;
    oracle.set_aside(row).await.unwrap();
    assert_eq!(drain(oracle, "old", "d", "id").await, [903]);
    assert_eq!(drain(oracle, "old", "restarted", "id").await, [901, 902]);
}

async fn a_node_has_one_owner(one: &Oracle, other: &Oracle) {
    let peer = |id: &str, beat| Peer { id: id.into(), node_set: "r".into(), beat, lease_ms: 9 };
    let nodes: Vec<String> = (0..50).map(|n| format!("n{n}")).collect();
    let (p, q) = tokio::join!(one.acquire("p", &nodes), other.acquire("q", &nodes));
    let (p, q) = (p.unwrap(), q.unwrap());
    assert_eq!(p.len() + q.len(), 50);
    let (winner, loser) = if p.is_empty() { ("q", "p") } else { ("p", "q") };

    one.hand_over("n1", loser, Some(loser)).await.unwrap();
    one.hand_over("n2", winner, Some(loser)).await.unwrap();
    assert_eq!(one.renew(&peer(loser, 1)).await.unwrap(), ["n2"]);
    one.set_costs(&[Lease { node: "n2".into(), owner: loser.into(), cost: 7 }]).await.unwrap();

    assert_eq!(one.renew(&peer(winner, 2)).await.unwrap().len(), 49);
    other.retire(winner, 1).await.unwrap();
    assert!(other.acquire(loser, &nodes).await.unwrap().is_empty());
    other.retire(winner, 2).await.unwrap();
    assert_eq!(one.peers().await.unwrap(), [peer(loser, 1)]);
    assert!(one.renew(&peer(winner, 3)).await.unwrap().is_empty());
    assert_eq!(other.acquire(loser, &nodes).await.unwrap().len(), 49);
    let mut view = LeaseView::default();
    assert_eq!(view.follow(one).await.unwrap(), 50);
    assert_eq!(view.held().iter().map(|lease| lease.cost).sum::<i64>(), 7);
    other.retire(loser, 1).await.unwrap();
    view.follow(one).await.unwrap();
    assert_eq!(view.held(), []);
}

async fn only_leases_that_changed_hands_are_read_again(oracle: &Oracle, location: &str) {
    let nodes: Vec<String> = (0..50).map(|n| format!("n{n}")).collect();
    oracle.acquire("p", &nodes).await.unwrap();
    let mut view = LeaseView::default();
    assert_eq!(view.follow(oracle).await.unwrap(), 50);
    oracle.set_costs(&[Lease { node: "n9".into(), owner: "p".into(), cost: 1000 }]).await.unwrap();
    assert_eq!(view.follow(oracle).await.unwrap(), 0);
    oracle.hand_over("n3", "p", Some("q")).await.unwrap();
    assert_eq!(view.follow(oracle).await.unwrap(), 1);
    assert_eq!(view.held().iter().filter(|lease| lease.owner == "q").count(), 1);

    // What no revision tells of is known after two passes of three slices.
    server::raw(location, "DELETE FROM leases WHERE node = 'n4'").await.unwrap();
    for _ in 0..6 {
        view.recheck(oracle, 20).await.unwrap();
    }
    let held = view.held();
    assert_eq!((held.len(), held.iter().map(|lease| lease.cost).max()), (49, Some(1000)));
}

async fn an_escalation_that_was_prolonged_is_not_ended(oracle: &Oracle) {
    let (node, subject) = (String::new(), "p.c".into());
    let first = Escalation { node, subject, ends_at_ms: 9, for_ms: 5, serial: 1 };
    let second = Escalation { ends_at_ms: 7, serial: 2, ..first.clone() };
    oracle.escalate(&first).await.unwrap();
    oracle.escalate(&second).await.unwrap();
    oracle.end_escalation(&first).await.unwrap();
    assert_eq!(oracle.escalations().await.unwrap(), std::slice::from_ref(&second));
    oracle.end_escalation(&second).await.unwrap();
    assert_eq!(oracle.escalations().await.unwrap(), []);
}
