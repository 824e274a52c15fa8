use serde_json::json;

use super::*;
use crate::alert::Kind;

/// A queue with the default times, and an Oracle that knows findings' ids and nothing else.
struct Fixture {
    alert_queue: AlertQueue,
    start: Instant,
    known: Option<BTreeSet<u64>>,
}

impl Fixture {
    fn new() -> Self {
        let mut alert_queue = AlertQueue::default();
        alert_queue.adopt(["a".into()].into(), Vec::new());
        Self { alert_queue, start: Instant::now(), known: None }
    }

    fn at(&self, second: u64) -> Instant {
        self.start + Duration::from_secs(second)
    }

    fn raise(&mut self, second: u64, id: u64) {
        let (finding_ids, detail) = ([id].into(), json!({"findings": [id]}));
        let seen = Occurrence { finding_ids, detail, ..Kind::Changed.seen("a", "p.c", "") };
        self.alert_queue.raise(seen, self.at(second));
    }

    fn clear(&mut self, second: u64) {
        self.alert_queue.clear(
            Kind::Changed.key("a", "p.c"),
            &ComparedWith::new(),
            self.at(second + 60),
        );
    }

    fn fail(&mut self, second: u64) -> Vec<Write> {
        self.alert_queue.due(self.at(second), &Alerts::default(), false)
    }

    /// Writes all that is due at `second`, and describes it.
    fn flush(&mut self, second: u64) -> Vec<String> {
        let mut said = Vec::new();
        while let Some(write) = self.fail(second).pop() {
            let raised = write.change.occurrence().map(|seen| match &self.known {
                None => RaiseOutcome::Opened,
                Some(known) if seen.finding_ids.is_subset(known) => RaiseOutcome::Known,
                Some(_) if write.pacing.grow => RaiseOutcome::Grew,
                Some(_) => RaiseOutcome::Withheld,
            });
            match (write.change.occurrence(), raised) {
                (_, Some(RaiseOutcome::Withheld)) => {}
                (Some(seen), Some(raised)) => {
                    self.known.get_or_insert_default().extend(&seen.finding_ids);
                    said.push(format!("{raised:?} {} {}", seen.count, seen.detail["findings"]));
                }
                _ => said.extend(self.known.take().map(|_| "Resolved".into())),
            }
            self.alert_queue.done(write.change.key(), raised, &Alerts::default(), self.at(second));
        }
        said
    }
}

#[test]
fn a_flood_is_written_at_once_and_then_in_batches() {
    let (mut fixture, mut writes) = (Fixture::new(), Vec::new());
    for second in 0..=20 {
        assert_eq!(
            fixture.alert_queue.raise(Kind::Rejects.seen("a", "", ""), fixture.at(second)),
            second == 0
        );
        writes.extend(fixture.flush(second));
    }
    assert_eq!(writes, ["Opened 1 null", "Known 10 null", "Known 10 null"]);
    fixture.flush(4000);
    assert!(fixture.alert_queue.entries.is_empty());
}

#[test]
fn a_flapping_check_is_one_alert() {
    let mut fixture = Fixture::new();
    for second in (0..300).step_by(30) {
        fixture.raise(second, 1);
        fixture.clear(second);
        assert_eq!(fixture.flush(second + 29).len(), 1);
    }
    assert_eq!(fixture.flush(330), ["Resolved"]);
    fixture.flush(4000);
    assert!(fixture.alert_queue.entries.is_empty());
}

#[test]
fn all_that_came_and_went_during_an_outage_is_recorded_in_order() {
    let mut fixture = Fixture::new();
    fixture.raise(0, 1);
    let first = fixture.fail(0);
    fixture.raise(1, 1);
    fixture.raise(2, 2);
    fixture.clear(3);
    fixture.raise(100, 3);
    fixture.clear(101);
    assert_eq!(fixture.fail(101)[0].change, first[0].change);
    assert_eq!(fixture.fail(102)[0].pacing.token, first[0].pacing.token);
    assert_eq!(fixture.alert_queue.unrecorded().count(), 2);

    let mut later = Fixture::new();
    for change in
        serde_json::from_value::<Vec<Change>>(json!(fixture.alert_queue.unwritten())).unwrap()
    {
        later.alert_queue.resume(change, later.start);
    }
    assert_eq!(later.flush(0), ["Opened 3 [2,1]", "Resolved", "Opened 1 [3]"]);
    assert_eq!(
        fixture.flush(500),
        ["Opened 1 [1]", "Grew 2 [2,1]", "Resolved", "Opened 1 [3]", "Resolved"]
    );
}

#[test]
fn a_long_outage_takes_bounded_memory() {
    let mut fixture = Fixture::new();
    for round in 0..1000 {
        fixture.raise(round * 100, round);
        fixture.clear(round * 100);
    }
    assert!(fixture.alert_queue.unwritten().len() <= MAX_STEPS);
}

#[test]
fn findings_that_are_always_new_are_announced_at_growing_gaps() {
    let mut fixture = Fixture::new();
    let told = |second: &u64| {
        fixture.raise(*second, *second);
        !fixture.flush(*second).is_empty()
    };
    let times: Vec<_> = (0..1400).filter(told).collect();
    assert_eq!(times, [0, 1, 11, 31, 71, 151, 311, 631, 991, 1351]);
}

#[test]
fn a_brief_finding_that_had_to_wait_is_announced_before_the_end() {
    let mut fixture = Fixture::new();
    for (second, id) in [(0, 1), (1, 2), (2, 3), (3, 1)] {
        fixture.raise(second, id);
        fixture.flush(second);
    }
    fixture.clear(4);
    assert_eq!(fixture.flush(64), ["Grew 1 [1,3]", "Resolved"]);
}

#[test]
fn a_match_before_the_oracle_is_read_resolves_what_an_earlier_daemon_left() {
    let mut fixture =
        Fixture { alert_queue: AlertQueue::default(), known: Some([1].into()), ..Fixture::new() };
    fixture.clear(0);
    assert!(fixture.flush(100).is_empty());
    fixture.alert_queue.adopt(["a".into()].into(), vec![Kind::Changed.key("a", "p.c")]);
    assert_eq!(fixture.flush(101), ["Resolved"]);
}

#[test]
fn a_node_that_left_has_its_alerts_written_and_never_resolved() {
    let mut fixture = Fixture::new();
    fixture.raise(0, 1);
    fixture.alert_queue.raise(Kind::Reboot.seen("a", "", ""), fixture.start);
    assert!(
        !fixture.alert_queue.has_written_events("a") && fixture.alert_queue.has_written_events("b")
    );
    fixture.clear(0);
    fixture.alert_queue.forget("a");
    assert_eq!(fixture.flush(0).len(), 2);
    assert!(fixture.flush(500).is_empty() && fixture.alert_queue.entries.is_empty());
}
