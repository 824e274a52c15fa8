//! A summary of a config, from which the audit log tells how it differs from the last one.

use std::collections::{BTreeMap, BTreeSet};

use rimm_error::Result;
use rimm_oracle::Oracle;
use rimm_site::Site;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::LoadedConfig;
use crate::outputs::Sink;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ConfigSummary {
    daemon: String,
    /// From `"kind subject"` to what is in force.
    all: BTreeMap<String, String>,
}

/// JSON without the members that are not set.
fn brief(value: impl Serialize) -> String {
    let mut value = json!(value);
    if let Value::Object(members) = &mut value {
        members.retain(|_, member| !member.is_null());
    }
    value.to_string()
}

impl LoadedConfig {
    pub(crate) fn summary(&self) -> ConfigSummary {
        let config = &self.config;
        let mut summary = BTreeMap::from([
            ("setting alerts".into(), brief(config.alerts)),
            ("setting commands".into(), brief(&config.commands)),
            ("setting outputs".into(), self.outputs()),
            ("setting retention".into(), brief(config.retention)),
            ("setting api".into(), brief(&config.api)),
            ("setting bundle_keys".into(), brief(&config.bundle_keys)),
            ("setting key serial".into(), self.keys.serial().to_string()),
        ]);
        for (pattern, change) in &config.overrides {
            summary.insert(format!("override {pattern}"), brief(change));
        }
        for entry in self.site.iter().flat_map(Site::listing) {
            let key = format!("waiver [[{}]] {} {}", entry.kind, entry.subject, entry.detail);
            let state = if entry.expired { "expired " } else { "" };
            summary.insert(key.trim_end().into(), format!("{state}{}", brief(entry.terms)));
        }
        for (name, loaded_group) in &self.groups {
            let group = &config.groups[name];
            summary.insert(format!("budget {name}"), brief(loaded_group.budget));
            summary.insert(format!("setting refresh of {name}"), brief(&loaded_group.refresh));
            summary.insert(format!("setting parameters of {name}"), brief(&group.parameters));
            for (pattern, change) in &group.overrides {
                summary.insert(format!("override {pattern} in {name}"), brief(change));
            }
            if let Some(folder) = group.folder() {
                summary.insert(format!("setting folder of {name}"), folder.display().to_string());
            }
            for configured in loaded_group.outlines() {
                let plan = &configured.bundle.plan;
                let place = format!("{name}, {} ({:.8})", plan.target.name, plan.target.id);
                let bundle =
                    json!({"packs": plan.packs, "digest": hex::encode(configured.bundle.digest)});
                summary.insert(format!("bundle {place}"), bundle.to_string());
                for (check, rule) in plan.checks.iter().zip(&configured.checks) {
                    let fact = format!("{} {:.16}", brief(rule), check.fingerprint);
                    summary.insert(format!("check {} in {place}", rule.subject), fact);
                }
                for rule in &configured.triggers {
                    summary.insert(format!("trigger {} in {place}", rule.subject), brief(rule));
                }
            }
        }
        for (name, node) in &self.nodes {
            summary
                .insert(format!("node {name}"), format!("{} in {}", node.address, node.group.name));
        }
        ConfigSummary { daemon: config.daemon_name(), all: summary }
    }

    fn outputs(&self) -> String {
        let outputs = &self.config.outputs;
        let webhook = self.sinks.iter().find_map(|sink| match &**sink {
            Sink::Webhook(webhook) => Some(webhook.description(&self.config.daemon_name())),
            _ => None,
        });
        brief(json!({
            "jsonl": outputs.jsonl, "syslog": outputs.syslog, "webhook": webhook,
            "webhook_ca": outputs.webhook_ca, "format": outputs.format,
        }))
    }
}

impl ConfigSummary {
    /// Logs each difference, and returns how many there are.
    pub async fn audit(&self, oracle: &Oracle, actor: &str) -> Result<usize> {
        let (name, now) = (format!("config of {}", self.daemon), &self.all);
        let before = oracle.node_state("", &name).await?;
        let before: BTreeMap<String, String> =
            before.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        let mut entries = Vec::new();
        for key in before.keys().chain(now.keys()).collect::<BTreeSet<_>>() {
            let (verb, detail) = match (before.get(key), now.get(key)) {
                (None, Some(new)) => ("added", new.clone()),
                (Some(old), None) => ("removed", old.clone()),
                (Some(old), Some(new)) if old != new => ("changed", format!("{old} -> {new}")),
                _ => continue,
            };
            let (kind, subject) = key.split_once(' ').unwrap_or((key, ""));
            entries.push([format!("{kind} {verb}"), subject.into(), detail]);
        }
        oracle.audit_all(actor, &entries).await?;
        oracle.set_node_state("", &name, &json!(now).to_string()).await?;
        Ok(entries.len())
    }
}
