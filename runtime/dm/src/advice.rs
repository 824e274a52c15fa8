//! What an operator should do next about each kind of alert.

use std::collections::BTreeSet;
use std::path::Path;

use rimm_bem::Finding;
use rimm_oracle::Alert;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::alert::Kind;

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Step {
    pub text: &'static str,
    /// A shell line for the daemon's host.
    pub command: Option<String>,
}

const CONTAIN: &str = "Ask whether anyone changed this node on purpose. If nobody did, treat it as \
    compromised: cut it off from the network, and do not reboot it, as that destroys the evidence.";
const INTERFERENCE: &str = "The node's operating system may be interfering with its measurements. \
    If no work on its HCM or firmware explains that, treat the node as compromised.";

const RECURRING: &str = "Look for something on the node that changes this value again and again, \
    such as a tracer. If there is nothing, a change may be hiding between measurements: treat the \
    node as compromised.";
const APPROVE: &str = "Only if this was intended, approve it for every node, with your reason in \
    place of WHY. A module's file must come from where it was built, and not from the node.";

/// The words of `rimm approve` that name the alert's findings. The alert may gain others before
/// the command is run, and those must not be approved unseen.
pub fn approving(alert: &Alert) -> Vec<String> {
    let findings = Vec::<Finding>::deserialize(&alert.occurrence.detail["findings"]);
    let approvals = findings.unwrap_or_default().into_iter().filter_map(|one| one.approval);
    approvals.map(|one| one.words()).collect::<BTreeSet<_>>().into_iter().flatten().collect()
}

/// The steps, most urgent first. `config` is the daemon's config file.
pub fn next_steps(alert: &Alert, config: &Path) -> Vec<Step> {
    let (seen, config) = (&alert.occurrence, &*config.to_string_lossy());
    let (node, subject, id) = (&*seen.key.node, &*seen.key.subject, &*alert.id.to_string());
    let say = |text| Step { text, command: None };
    let run = |text, words: &[&str]| Step { text, command: shlex::try_join(words.to_vec()).ok() };
    let rimm =
        |text, words: &[&str]| run(text, &[&["rimm"], words, &["--config", config]].concat());
    let status = |text| rimm(text, &["status", node]);
    // Another daemon, of a later release, may have raised a kind that this one does not know.
    let Ok(kind) = serde_json::from_value(json!(seen.key.kind)) else { return Vec::new() };
    let approving = approving(alert);
    let approve = || {
        let named = approving.iter().map(String::as_str);
        let words = ["approve"].into_iter().chain(named).chain(["--alert", id, "--reason", "WHY"]);
        rimm(APPROVE, &words.collect::<Vec<_>>())
    };
    match kind {
        Kind::Changed if !approving.is_empty() => {
            let accept = rimm(
                "Or, if it was intended for this node alone, make it the new baseline.",
                &["baseline", "accept", subject, "--node", node],
            );
            let accept = Some(accept).filter(|_| seen.detail["vouched_by"] == "baseline");
            let first = [say(CONTAIN), status("See what else has changed on the node."), approve()];
            first.into_iter().chain(accept).collect()
        }
        Kind::Transient if !approving.is_empty() => vec![say(RECURRING), approve()],
        Kind::Changed if seen.detail["vouched_by"] == "baseline" => vec![
            say(CONTAIN),
            rimm(
                "See how the value differs from its baseline.",
                &["baseline", "show", subject, "--node", node],
            ),
            rimm(
                "Only if the change was intended, make it the new baseline.",
                &["baseline", "accept", subject, "--node", node],
            ),
        ],
        Kind::Changed => vec![
            say(CONTAIN),
            status("See what else has changed on the node."),
            rimm(
                "If the change was intended, undo it or change what the Check allows. If the alert \
                 then stays open, close it.",
                &["alerts", "resolve", id],
            ),
        ],
        Kind::Detected => vec![
            say("Read the node's alerts for the Checks that changed. They say what was found."),
            say(CONTAIN),
        ],
        Kind::Transient => vec![say(RECURRING), status("See what else has changed on the node.")],
        Kind::Error | Kind::Stale => vec![status(
            "What these Checks cover is not being verified. See which of them fail, and why.",
        )],
        Kind::Overdue => vec![run(
            "Raise the node's budget, or run these Checks less often. This says what does not fit.",
            &["rimmd", "check", config],
        )],
        Kind::Silence => vec![
            say(
                "Nothing on this node is being verified. Check that it has power, that its HCM is \
                 running, and that the daemon's host can reach the HCM.",
            ),
            status("See the daemon's latest try to reach it."),
        ],
        Kind::NoBundle => vec![say(
            "Nothing on this node is being verified. If its kernel was upgraded, put the new one in \
             its group's folder, or add it to the config and send the daemon SIGHUP. If not, find \
             out who booted it.",
        )],
        Kind::Reboot | Kind::Kexec => {
            vec![say("Find out who or what restarted the node. Acknowledge the alert to close it.")]
        }
        Kind::Rejects | Kind::SurplusSmis | Kind::MissingSmis | Kind::BadResult | Kind::Hcm => {
            vec![say(INTERFERENCE), status("See whether its Checks are still verified.")]
        }
        Kind::Late => vec![say(
            "Check the network to the node's HCM. If that is sound and Results keep coming late, \
             the node's operating system may be delaying them.",
        )],
        Kind::RefreshFailed => vec![say(
            "The node still runs what it ran before. Reset it by hand, and repair its HCM.",
        )],
        Kind::Config => vec![run(
            "The daemon still runs on its earlier config. Correct the file until this passes, and \
             send the daemon SIGHUP.",
            &["rimmd", "check", config],
        )],
        Kind::Overload => vec![say(
            "Find what paused the daemon or takes its host's CPU time, or add another daemon.",
        )],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_word_of_a_command() {
        let (subject, config) = ("p.x; touch $(y) 'z'", "/etc/my site.toml");
        let mut occurrence = Kind::Changed.seen("web-01", subject, "");
        occurrence.detail = json!({"vouched_by": "baseline"});
        let (acknowledged_at_ms, acknowledged_by, resolved_at_ms) = Default::default();
        let alert =
            Alert { id: 7, occurrence, acknowledged_at_ms, acknowledged_by, resolved_at_ms };
        let accept = next_steps(&alert, Path::new(config)).pop().unwrap().command.unwrap();
        assert_eq!(
            shlex::split(&accept).unwrap(),
            ["rimm", "baseline", "accept", subject, "--node", "web-01", "--config", config]
        );
    }
}
