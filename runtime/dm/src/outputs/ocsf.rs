//! Alerts and scans as events of the Open Cybersecurity Schema Framework (OCSF).
//!
//! Each alert, and each Check of a scan that needs a look, is one Detection Finding. Its findings
//! are its `evidences`. `docs/reference/reports.md` lists the members.

use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

const VERSION: &str = "1.5.0";
const DETECTION_FINDING: i64 = 2004;
/// The members of a report that OCSF has no place for.
const UNMAPPED: [&str; 7] =
    ["tags", "references", "false_positives", "finding_count", "ran", "withheld", "caveats"];

/// One of the daemon's messages.
pub fn of_message(message: &Value) -> Value {
    let mut event = match message["event"].as_str() {
        Some("heartbeat") => heartbeat(message),
        Some("opened") => detection(&message["alert"], (1, "Create")),
        Some("resolved") => detection(&message["alert"], (3, "Close")),
        _ => detection(&message["alert"], (2, "Update")),
    };
    event["time"] = message["at_ms"].clone();
    event["metadata"]["event_code"] = message["event"].clone();
    event["metadata"]["uid"] = json!(message["id"].as_i64().map(|id| id.to_string()));
    event["metadata"]["sequence"] = message["sequence"].clone();
    pruned(event)
}

/// An alert as it stands.
pub fn of_alert(alert: &Value) -> Value {
    let event = if alert["resolved_at_ms"].is_null() { "opened" } else { "resolved" };
    of_message(&json!({"event": event, "at_ms": alert["seen_at_ms"], "alert": alert}))
}

/// A scan that verified something and found nothing gives no event. One that failed always gives one.
pub fn of_scan(report: &Value) -> Vec<Value> {
    let time = humantime::parse_rfc3339(text(&report["time"])).unwrap_or(UNIX_EPOCH);
    let at_ms = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
    let node = &report["node"];
    let event = |kind: &str, severity: &str, title: String, detail: &Value| {
        let subject =
            detail["name"].as_str().map(|name| format!("{}.{name}", text(&detail["pack"])));
        let identity = json!([node["boot_id"], at_ms, kind, subject, title]).to_string();
        let id = hex::encode(&openssl::sha::sha256(identity.as_bytes())[..16]);
        let mut event = of_alert(&json!({
            "id": id, "node": node["name"].as_str().unwrap_or("unnamed"),
            "kind": kind, "subject": subject, "severity": severity, "title": title,
            "detail": detail, "count": 1, "opened_at_ms": at_ms, "seen_at_ms": at_ms,
        }));
        event["resources"][0]["data"] = node.clone();
        event["unmapped"]["site"] = report["site"].clone();
        event
    };
    let mut events = Vec::new();
    for check in items(&report["checks"]) {
        let (name, severity) = (text(&check["name"]), text(&check["severity"]));
        let title = || match text(&check["title"]) {
            "" => format!("{name} changed"),
            claim => format!("Not true: {claim}"),
        };
        match text(&check["status"]) {
            "changed" => events.push(event("changed", severity, title(), check)),
            "error" => events.push(event("error", "medium", format!("{name} failed"), check)),
            _ => {}
        }
        if check["approved"].get(0).is_some() {
            let mut approved = check.clone();
            approved["findings"] = check["approved"].clone();
            let mut event = event("approved", "info", title(), &approved);
            (event["status_id"], event["status"]) = (3.into(), "Suppressed".into());
            event["is_alert"] = false.into();
            events.push(event);
        }
    }
    for trigger in items(&report["triggers"]).filter(|one| one["status"] == "detected") {
        let title =
            [&trigger["title"], &trigger["name"]].map(text).into_iter().find(|t| !t.is_empty());
        let title = title.unwrap_or_default().into();
        events.push(event("detected", text(&trigger["severity"]), title, trigger));
    }
    for alert in items(&report["alerts"]) {
        events.push(event(
            text(&alert["kind"]),
            "high",
            text(&alert["message"]).into(),
            &json!({}),
        ));
    }
    if report["outcome"]["exit_status"] == 2 {
        let detail = json!({"reason": report["failure"]["cause"]});
        events.push(event(
            "unverified",
            "medium",
            text(&report["outcome"]["reason"]).into(),
            &detail,
        ));
    }
    events.into_iter().map(pruned).collect()
}

fn detection(alert: &Value, (activity_id, activity): (i64, &str)) -> Value {
    let detail = &alert["detail"];
    let (severity_id, severity) = match text(&alert["severity"]) {
        "info" => (1, "Informational"),
        "low" => (2, "Low"),
        "medium" => (3, "Medium"),
        "high" => (4, "High"),
        "critical" => (5, "Critical"),
        _ => (0, "Unknown"),
    };
    let (status_id, status) = match (&alert["resolved_at_ms"], &alert["acknowledged_at_ms"]) {
        (Value::Null, Value::Null) => (1, "New"),
        (Value::Null, _) => (2, "In Progress"),
        _ => (4, "Resolved"),
    };
    let subject = alert["subject"].as_str().filter(|subject| !subject.is_empty());
    let uid = alert["id"].as_str().map_or_else(|| alert["id"].to_string(), String::from);
    let evidences = items(&detail["findings"]).map(|finding| json!({"data": finding}));
    let unmapped = UNMAPPED.map(|name| (name.to_owned(), detail[name].clone()));
    json!({
        "category_uid": 2, "category_name": "Findings",
        "class_uid": DETECTION_FINDING, "class_name": "Detection Finding",
        "activity_id": activity_id, "activity_name": activity,
        "type_uid": DETECTION_FINDING * 100 + activity_id,
        "type_name": format!("Detection Finding: {activity}"),
        "severity_id": severity_id, "severity": severity,
        "status_id": status_id, "status": status, "status_detail": detail["reason"],
        "is_alert": true, "count": alert["count"], "message": alert["title"],
        "metadata": metadata(),
        "finding_info": {
            "uid": uid, "title": alert["title"], "desc": detail["description"],
            "types": [alert["kind"]],
            "analytic": subject.map(|name| json!({"type_id": 1, "type": "Rule", "name": name, "uid": name})),
            "attacks": Vec::from_iter(items(&detail["attack"]).map(|id| attack(text(id)))),
            "created_time": alert["opened_at_ms"], "first_seen_time": alert["opened_at_ms"],
            "last_seen_time": alert["seen_at_ms"],
        },
        "resources": alert["node"].as_str().filter(|name| !name.is_empty())
            .map(|name| json!([{"name": name, "type": "node"}])),
        "evidences": Vec::from_iter(evidences),
        "unmapped": serde_json::Map::from_iter(unmapped),
    })
}

/// OCSF has no class for a sign of life, so it is a Base Event.
fn heartbeat(message: &Value) -> Value {
    let troubled = message["problems"].as_object().is_some_and(|all| !all.is_empty())
        || message["unrecorded"].get(0).is_some();
    let (severity_id, severity) = if troubled { (3, "Medium") } else { (1, "Informational") };
    json!({
        "category_uid": 0, "category_name": "Uncategorized", "class_uid": 0,
        "class_name": "Base Event", "activity_id": 99, "activity_name": "Heartbeat", "type_uid": 99,
        "severity_id": severity_id, "severity": severity, "metadata": metadata(),
        "unmapped": message,
    })
}

fn metadata() -> Value {
    let version = env!("CARGO_PKG_VERSION");
    json!({"version": VERSION, "product": {"name": "rimmkit", "vendor_name": "rimmkit", "version": version}})
}

/// `id` is a technique such as `T1014`, or a sub-technique such as `T1205.002`.
fn attack(id: &str) -> Value {
    match id.split_once('.') {
        Some((technique, _)) => {
            json!({"technique": {"uid": technique}, "sub_technique": {"uid": id}})
        }
        None => json!({"technique": {"uid": id}}),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// OCSF leaves out a member that has no value. The members of `data` are not OCSF's.
fn pruned(value: Value) -> Value {
    let is_empty = |value: &Value| [json!(null), json!(""), json!([]), json!({})].contains(value);
    match value {
        Value::Array(all) => all.into_iter().map(pruned).collect(),
        Value::Object(members) => (members.into_iter())
            .map(|(name, value)| if name == "data" { (name, value) } else { (name, pruned(value)) })
            .filter(|(_, value)| !is_empty(value))
            .collect(),
        other => other,
    }
}
