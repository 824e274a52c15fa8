//! Show, accept, export and import baselines.

use std::path::{Path, PathBuf};

use rimm_dm::baselines::{self, differences, observation_id};
use rimm_dm::config::Config;
use rimm_dm::text::{plain, table, time};
use rimm_oracle::{Baseline, BaselineKey, Oracle, Selection};
use rimm_wire::{Error, Result};
use serde_json::{Value, json};

const DIFFERENCES_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// A lab node's folder; or, with --config or --oracle, a node's name.
    #[arg(long, global = true)]
    node: Option<String>,
    /// Use this daemon's Oracle.
    #[arg(long, short, global = true, conflicts_with = "oracle")]
    config: Option<PathBuf>,
    /// Use this Oracle: a file, or a PostgreSQL address.
    #[arg(long, global = true)]
    oracle: Option<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List baselines, who vouched for each, and what differs from them
    Show { checks: Vec<String> },
    /// Make what was last measured the baseline
    Accept {
        #[arg(required_unless_present_any = ["all", "seen"])]
        checks: Vec<String>,
        /// Every baseline that differs.
        #[arg(long, conflicts_with = "checks")]
        all: bool,
        /// Only the observation with this id, from `show`.
        #[arg(long)]
        seen: Option<String>,
        /// Why, for the audit log.
        #[arg(long, default_value = "")]
        reason: String,
    },
    /// Write baselines to a file
    Export {
        checks: Vec<String>,
        #[arg(long, short)]
        output: PathBuf,
    },
    /// Read baselines from a file
    Import {
        file: PathBuf,
        /// Replace baselines that differ from the file's.
        #[arg(long)]
        replace: bool,
    },
}

pub async fn run(args: Args, json: bool) -> Result<u8> {
    let (oracle, node) = open(&args).await?;
    let mut all = oracle.baselines(&Selection { node: node.clone(), differing: false }).await?;
    all.retain(|one| one.key.fingerprint != BaselineKey::BOUNDS || one.observed.is_some());
    let (document, text) = match &args.action {
        Action::Show { checks } => show(&named(all, checks)?),
        Action::Accept { checks, seen, reason, .. } => {
            accept(&oracle, named(all, checks)?, seen.as_deref(), reason, node.is_some()).await?
        }
        Action::Export { checks, output } => {
            let chosen = named(all, checks)?;
            if chosen.is_empty() {
                return Err(Error::new(
                    "there is no baseline to export",
                    "Scan or enrol the node first.",
                ));
            }
            baselines::export(&chosen, output)?;
            let of_a_boot = chosen.iter().filter(|one| one.key.scope() == "boot").count();
            let text =
                format!("Exported: {}, of which {of_a_boot} hold for one boot only.", chosen.len());
            (json!({"exported": chosen.len(), "boot_scope": of_a_boot}), text)
        }
        Action::Import { file, replace } => {
            import(&oracle, file, node.as_deref(), *replace).await?
        }
    };
    println!("{}", if json { format!("{document:#}") } else { text });
    Ok(0)
}

/// The Oracle, and the node's name in it.
async fn open(args: &Args) -> Result<(Oracle, Option<String>)> {
    let missing =
        |cause: String| Error::new(cause, "Give --node DIR, --config FILE or --oracle FILE.");
    let importing = matches!(args.action, Action::Import { .. });
    let (location, node) = match (&args.config, &args.oracle, &args.node) {
        (Some(path), _, node) => {
            let config = Config::load(path)?;
            node.iter().try_for_each(|name| config.node(name).map(drop))?;
            return Ok((config.open_oracle().await?, node.clone()));
        }
        (_, Some(location), node) => (location.clone(), node.clone()),
        (_, _, Some(folder)) if Path::new(folder).is_dir() => {
            (format!("{folder}/oracle.sqlite"), Some("local".into()))
        }
        (_, _, Some(folder)) => return Err(missing(format!("{folder} is not a node's folder"))),
        _ => return Err(missing("whose baselines?".into())),
    };
    if !importing && !Oracle::is_postgres(&location) && !Path::new(&location).exists() {
        return Err(Error::new(
            format!("there is no Oracle at {location}"),
            "Scan the node first.",
        ));
    }
    Ok((Oracle::open(&location).await?, node))
}

fn subject(one: &Baseline) -> String {
    format!("{}.{}", one.key.pack, one.key.check)
}

/// The baselines of these Checks, each as `name` or `pack.name`; or with none, all.
fn named(mut all: Vec<Baseline>, checks: &[String]) -> Result<Vec<Baseline>> {
    let is = |one: &Baseline, name: &String| one.key.check == *name || subject(one) == *name;
    if let Some(name) = checks.iter().find(|name| !all.iter().any(|one| is(one, name))) {
        return Err(Error::new(
            format!("no Check {name:?} has a baseline"),
            "`rimm baseline show` lists them.",
        ));
    }
    all.retain(|one| checks.is_empty() || checks.iter().any(|name| is(one, name)));
    Ok(all)
}

fn describe(one: &Baseline) -> Value {
    let observed = one.observed.as_ref().map(|(values, at_ms)| {
        json!({"id": observation_id(values), "at_ms": at_ms, "differences": differences(&one.values, values)})
    });
    let mut document = json!({
        "scope": one.key.scope(), "values": one.values.len(), "origin": one.origin,
        "recorded_by": one.recorded_by, "recorded_at_ms": one.recorded_at_ms, "observed": observed,
    });
    for (name, part) in json!(one.key).as_object().into_iter().flatten() {
        document[name] = part.clone();
    }
    document
}

/// Lines that say how the last measurement differs, if it does.
fn differing(one: &Baseline) -> Vec<String> {
    let Some((values, at_ms)) = &one.observed else { return Vec::new() };
    let found = differences(&one.values, values);
    let id = observation_id(values);
    let head = format!(
        "{}: {} of its values differed at {} (seen {id})",
        one.key,
        found.len(),
        time(*at_ms)
    );
    let lines = found.iter().take(DIFFERENCES_SHOWN).map(|difference| {
        let [old, new] =
            [&difference.baseline, &difference.observed].map(|v| v.as_deref().unwrap_or("absent"));
        format!("    {}: {old} -> {new}", difference.entry)
    });
    [String::new(), head].into_iter().chain(lines).map(|line| plain(&line)).collect()
}

fn show(all: &[Baseline]) -> (Value, String) {
    let rows = all.iter().map(|one| {
        let scope = format!("{} {:.8}", one.key.scope(), one.key.boot);
        let (kernel, count) = (format!("{:.8}", one.key.kernel), one.values.len().to_string());
        let origin = format!("{} by {}", one.origin, one.recorded_by);
        [subject(one), one.key.node.clone(), kernel, scope, count, time(one.recorded_at_ms), origin]
    });
    let head = table(["check", "node", "kernel", "scope", "values", "recorded", ""], rows);
    let lines: Vec<_> = [head].into_iter().chain(all.iter().flat_map(differing)).collect();
    (json!({ "baselines": all.iter().map(describe).collect::<Vec<_>>() }), lines.join("\n"))
}

async fn accept(
    oracle: &Oracle,
    all: Vec<Baseline>,
    seen: Option<&str>,
    reason: &str,
    one_node: bool,
) -> Result<(Value, String)> {
    const LOOK: &str = "`rimm baseline show` says what the last scan saw.";
    if !one_node && seen.is_none() {
        let cure =
            "Name one with --node, or accept one observation wherever it was made with --seen.";
        return Err(Error::new("this would accept whatever any node last showed", cure));
    }
    let (mut accepted, mut lines) = (Vec::new(), Vec::new());
    for one in &all {
        let Some((values, _)) = &one.observed else { continue };
        let id = observation_id(values);
        if seen.is_some_and(|seen| !seen.trim().eq_ignore_ascii_case(&id)) {
            continue;
        }
        let detail =
            format!("seen {id}, differences: {}. {reason}", differences(&one.values, values).len());
        if !oracle.accept_baseline(&one.key, values, &rimm_dm::operator(), detail.trim()).await? {
            let cause = format!(
                "{} changed again just now; accepted before it: {}",
                one.key,
                accepted.len()
            );
            return Err(Error::new(cause, LOOK));
        }
        accepted.push(describe(one));
        lines.extend(differing(one));
    }
    if accepted.is_empty() {
        return Err(Error::new("there is no such difference to accept", LOOK));
    }
    let text = format!("{}\nAccepted: {}", lines.join("\n").trim(), accepted.len());
    Ok((json!({ "accepted": accepted }), text))
}

async fn import(
    oracle: &Oracle,
    file: &Path,
    node: Option<&str>,
    replace: bool,
) -> Result<(Value, String)> {
    let all = baselines::read(file, node)?;
    for (key, values) in all.iter().filter(|_| !replace) {
        if oracle.baseline(key).await?.is_some_and(|stored| stored != *values) {
            let cause = format!("{key} already has another baseline, so nothing was imported");
            return Err(Error::new(cause, "Add --replace if the file's is the one to trust."));
        }
    }
    let imported = oracle.import_baselines(&all, &rimm_dm::operator()).await?;
    let same = all.len() as u64 - imported;
    Ok((
        json!({"imported": imported, "unchanged": same}),
        format!("Imported: {imported}. Already there: {same}."),
    ))
}
