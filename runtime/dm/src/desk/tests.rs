use serde_json::json;

use super::*;
use crate::alert::Kind;

/// A desk with the default times, and an Oracle that knows marks and nothing else.
struct Rig {
    desk: Desk,
    start: Instant,
    known: Option<BTreeSet<u64>>,
}

impl Rig {
    fn new() -> Self {
        let mut desk = Desk::default();
        desk.adopt(["a".into()].into(), Vec::new());
        Self { desk, start: Instant::now(), known: None }
    }

    fn at(&self, second: u64) -> Instant {
        self.start + Duration::from_secs(second)
    }

    fn raise(&mut self, second: u64, mark: u64) {
        let (marks, detail) = ([mark].into(), json!({"findings": [mark]}));
        let seen = Sighting { marks, detail, ..Kind::Changed.seen("a", "p.c", "") };
        self.desk.raise(seen, self.at(second));
    }

    fn clear(&mut self, second: u64) {
        self.desk.clear(Kind::Changed.key("a", "p.c"), &Against::new(), self.at(second + 60));
    }

    fn fail(&mut self, second: u64) -> Vec<Write> {
        self.desk.due(self.at(second), &Alerts::default(), false)
    }

    /// Writes all that is due at `second`, and describes it.
    fn flush(&mut self, second: u64) -> Vec<String> {
        let mut said = Vec::new();
        while let Some(write) = self.fail(second).pop() {
            let news = write.change.sighting().map(|seen| match &self.known {
                None => News::Opened,
                Some(known) if seen.marks.is_subset(known) => News::Known,
                Some(_) if write.pace.grow => News::Grew,
                Some(_) => News::Withheld,
            });
            match (write.change.sighting(), news) {
                (_, Some(News::Withheld)) => {}
                (Some(seen), Some(news)) => {
                    self.known.get_or_insert_default().extend(&seen.marks);
                    said.push(format!("{news:?} {} {}", seen.count, seen.detail["findings"]));
                }
                _ => said.extend(self.known.take().map(|_| "Resolved".into())),
            }
            self.desk.done(write.change.key(), news, &Alerts::default(), self.at(second));
        }
        said
    }
}

#[test]
fn a_flood_is_written_at_once_and_then_in_batches() {
    let (mut rig, mut writes) = (Rig::new(), Vec::new());
    for second in 0..=20 {
        assert_eq!(rig.desk.raise(Kind::Rejects.seen("a", "", ""), rig.at(second)), second == 0);
        writes.extend(rig.flush(second));
    }
    assert_eq!(writes, ["Opened 1 null", "Known 10 null", "Known 10 null"]);
    rig.flush(4000);
    assert!(rig.desk.entries.is_empty());
}

#[test]
fn a_flapping_check_is_one_alert() {
    let mut rig = Rig::new();
    for second in (0..300).step_by(30) {
        rig.raise(second, 1);
        rig.clear(second);
        assert_eq!(rig.flush(second + 29).len(), 1);
    }
    assert_eq!(rig.flush(330), ["Resolved"]);
    rig.flush(4000);
    assert!(rig.desk.entries.is_empty());
}

#[test]
fn all_that_came_and_went_during_an_outage_is_recorded_in_order() {
    let mut rig = Rig::new();
    rig.raise(0, 1);
    let first = rig.fail(0);
    rig.raise(1, 1);
    rig.raise(2, 2);
    rig.clear(3);
    rig.raise(100, 3);
    rig.clear(101);
    assert_eq!(rig.fail(101)[0].change, first[0].change);
    assert_eq!(rig.fail(102)[0].pace.token, first[0].pace.token);
    assert_eq!(rig.desk.unrecorded().count(), 2);

    let mut later = Rig::new();
    for change in serde_json::from_value::<Vec<Change>>(json!(rig.desk.unwritten())).unwrap() {
        later.desk.resume(change, later.start);
    }
    assert_eq!(later.flush(0), ["Opened 3 [2,1]", "Resolved", "Opened 1 [3]"]);
    assert_eq!(
        rig.flush(500),
        ["Opened 1 [1]", "Grew 2 [2,1]", "Resolved", "Opened 1 [3]", "Resolved"]
    );
}

#[test]
fn a_long_outage_takes_bounded_memory() {
    let mut rig = Rig::new();
    for round in 0..1000 {
        rig.raise(round * 100, round);
        rig.clear(round * 100);
    }
    assert!(rig.desk.unwritten().len() <= MAX_STEPS);
}

#[test]
fn findings_that_are_always_new_are_announced_at_growing_gaps() {
    let mut rig = Rig::new();
    let told = |second: &u64| {
        rig.raise(*second, *second);
        !rig.flush(*second).is_empty()
    };
    let times: Vec<_> = (0..1400).filter(told).collect();
    assert_eq!(times, [0, 1, 11, 31, 71, 151, 311, 631, 991, 1351]);
}

#[test]
fn a_brief_finding_that_had_to_wait_is_announced_before_the_end() {
    let mut rig = Rig::new();
    for (second, mark) in [(0, 1), (1, 2), (2, 3), (3, 1)] {
        rig.raise(second, mark);
        rig.flush(second);
    }
    rig.clear(4);
    assert_eq!(rig.flush(64), ["Grew 1 [1,3]", "Resolved"]);
}

#[test]
fn a_match_before_the_oracle_is_read_resolves_what_an_earlier_daemon_left() {
    let mut rig = Rig { desk: Desk::default(), known: Some([1].into()), ..Rig::new() };
    rig.clear(0);
    assert!(rig.flush(100).is_empty());
    rig.desk.adopt(["a".into()].into(), vec![Kind::Changed.key("a", "p.c")]);
    assert_eq!(rig.flush(101), ["Resolved"]);
}

#[test]
fn a_node_that_left_has_its_alerts_written_and_never_resolved() {
    let mut rig = Rig::new();
    rig.raise(0, 1);
    rig.desk.raise(Kind::Reboot.seen("a", "", ""), rig.start);
    assert!(!rig.desk.has_written_events("a") && rig.desk.has_written_events("b"));
    rig.clear(0);
    rig.desk.forget("a");
    assert_eq!(rig.flush(0).len(), 2);
    assert!(rig.flush(500).is_empty() && rig.desk.entries.is_empty());
}
