//! What an operator types to narrow a list of nodes or alerts.

use rimm_oracle::Occurrence;
use serde::Deserialize;
use serde_json::Value;

use crate::config::Config;

/// Words that must all occur, in any order and any letter case. With none, everything matches.
#[derive(Debug, Default, Deserialize)]
#[serde(from = "String")]
pub struct Filter(Vec<String>);

impl From<String> for Filter {
    fn from(text: String) -> Self {
        Self(text.split_whitespace().map(str::to_lowercase).collect())
    }
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, texts: &[&str]) -> bool {
        self.is_empty() || {
            let all = texts.join("\n").to_lowercase();
            self.0.iter().all(|word| all.contains(word))
        }
    }

    /// Looks at the node and its group, at what the alert is, and at what was found.
    pub fn matches_alert(&self, seen: &Occurrence, config: &Config) -> bool {
        let key = &seen.key;
        let group = config.nodes.get(&key.node).map_or("", |node| &node.group);
        let mut texts =
            vec![&*key.node, group, &key.kind, &key.subject, &seen.severity, &seen.title];
        for part in ["reason", "findings", "subjects"] {
            collect_texts(&seen.detail[part], &mut texts);
        }
        self.matches(&texts)
    }
}

fn collect_texts<'a>(value: &'a Value, texts: &mut Vec<&'a str>) {
    match value {
        Value::String(text) => texts.push(text),
        Value::Array(items) => items.iter().for_each(|item| collect_texts(item, texts)),
        // A finding's severity is the pack's, where the alert's may be the site's.
        Value::Object(members) => members
            .iter()
            .filter(|(name, _)| *name != "severity")
            .for_each(|(_, member)| collect_texts(member, texts)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::alert::Kind;

    #[test]
    fn every_word_must_occur_in_what_the_alert_says() {
        let mut seen = Kind::Changed.seen("Web-01", "core.idt", "Écart in the table");
        seen.detail = json!({"findings": [{"symbols": ["asm_exc_nmi"], "severity": "low"}]});
        let matches =
            |text: &str| Filter::from(text.to_owned()).matches_alert(&seen, &Config::default());
        for text in ["", "  ", "WEB-01", "idt  web", "éCART", "EXC_NMI", "high changed"] {
            assert!(matches(text), "{text}");
        }
        for text in ["web-02", "web db", "symbols", "low", "%"] {
            assert!(!matches(text), "{text}");
        }
    }
}
