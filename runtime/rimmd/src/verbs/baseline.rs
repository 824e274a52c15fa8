//! Show, accept, export and import baselines, or start afresh.

use std::path::{Path, PathBuf};

use rimm_dm::baselines::{self, differences, observation_id};
use rimm_dm::config::Config;
use rimm_dm::text::{plain, table, time};
use rimm_error::{Error, Result};
use rimm_oracle::{Baseline, Oracle, measured};
use serde_json::{Value, json};

use crate::output;

const DIFFERENCES_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// A lab node's folder. With --config or --oracle, give a node's name instead.
    #[arg(long, value_name = "NODE", global = true)]
    node: Option<String>,
    /// Use the Oracle of the daemon that has this config.
    #[arg(long, short, value_name = "FILE", global = true, conflicts_with = "oracle")]
    config: Option<PathBuf>,
    /// Use this Oracle, which is a SQLite file or a PostgreSQL URL.
    #[arg(long, value_name = "FILE_OR_URL", global = true)]
    oracle: Option<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List baselines, who vouched for each, and how the last measurement differs.
    #[command(after_help = "Example: rimm baseline show --node node")]
    Show {
        /// The Checks to show, each as NAME or PACK.NAME. With none, all are shown.
        #[arg(value_name = "CHECK")]
        checks: Vec<String>,
    },
    /// Make the last measurement the baseline, and record who did so.
    #[command(after_help = "Example: rimm baseline accept lockdown --node node --reason audit")]
    Accept {
        /// The Checks whose change you intended, each as NAME or PACK.NAME.
        #[arg(value_name = "CHECK", required_unless_present_any = ["all", "seen"])]
        checks: Vec<String>,
        /// Accept every measurement that differs from its baseline.
        #[arg(long, conflicts_with = "checks")]
        all: bool,
        /// Accept only the observation that `rimm baseline show` lists under this id.
        #[arg(long, value_name = "ID")]
        seen: Option<String>,
        /// The reason, which goes into the audit log.
        #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        reason: String,
    },
    /// Write baselines to a file, as a backup or to provision other nodes.
    #[command(after_help = "Example: rimm baseline export --node trusted -o gold.json")]
    Export {
        /// The Checks to export, each as NAME or PACK.NAME. With none, all are exported.
        #[arg(value_name = "CHECK")]
        checks: Vec<String>,
        /// The file to write.
        #[arg(long, short, value_name = "FILE")]
        output: PathBuf,
    },
    /// Read all the baselines of a file, or none. With --node they become that node's.
    #[command(after_help = "Example: rimm baseline import gold.json --node node")]
    Import {
        /// A file from `rimm baseline export`.
        file: PathBuf,
        /// Replace the baselines that differ from the file's.
        #[arg(long)]
        replace: bool,
    },
    /// Start afresh when the Oracle is lost, damaged or new. A damaged file is set aside.
    #[command(after_help = "Example: rimm baseline init --config rimmd.toml")]
    Init,
}

pub async fn run(args: Args, json: bool) -> Result<u8> {
    let (document, text) = match &args.action {
        Action::Show { checks } => show(&chosen(&args, checks).await?.1),
        Action::Accept { checks, seen, reason, .. } => {
            let (oracle, all) = chosen(&args, checks).await?;
            accept(&oracle, all, seen.as_deref(), reason, args.node.is_some()).await?
        }
        Action::Export { checks, output } => export(chosen(&args, checks).await?.1, output)?,
        Action::Import { file, replace } => import(&args, file, *replace).await?,
        Action::Init => init(&args).await?,
    };
    if json {
        output::document(document)
    } else {
        output::lines(text)
    }
    Ok(0)
}

fn missing(cause: impl Into<String>) -> Error {
    Error::invalid(cause, "Give --node DIR, --config FILE or --oracle FILE.")
}

fn node_folder(folder: &str) -> Result<&Path> {
    let found = Some(Path::new(folder)).filter(|path| path.is_dir());
    found.ok_or_else(|| missing(format!("{folder} is not a node's folder")))
}

/// The Oracle, and the node's name in it.
async fn open(args: &Args) -> Result<(Oracle, Option<String>)> {
    let must_exist = |location: &str| {
        let importing = matches!(args.action, Action::Import { .. });
        if importing || Oracle::is_postgres(location) || Path::new(location).exists() {
            return Ok(());
        }
        let cause = format!("there is no Oracle at {}", Oracle::redact(location));
        Err(Error::not_found(cause, "Scan the node first."))
    };
    match (&args.config, &args.oracle, &args.node) {
        (Some(path), _, node) => {
            let config = Config::load(path)?;
            node.iter().try_for_each(|name| config.node(name).map(drop))?;
            Ok((config.open_oracle().await?, node.clone()))
        }
        (_, Some(location), node) => {
            must_exist(location)?;
            Ok((Oracle::open(location).await?, node.clone()))
        }
        (_, _, Some(folder)) => {
            let (location, folder) = (format!("{folder}/oracle.sqlite"), node_folder(folder)?);
            if !Oracle::is_known_to(folder) {
                must_exist(&location)?;
            }
            Ok((Oracle::open_for(&location, folder, Some("local")).await?, Some("local".into())))
        }
        _ => Err(missing("whose baselines?")),
    }
}

async fn init(args: &Args) -> Result<(Value, String)> {
    let (location, folder) = match (&args.config, &args.oracle, &args.node) {
        (Some(_), _, Some(_)) => {
            return Err(Error::invalid(
                "a daemon starts afresh with all its nodes",
                "Leave out --node.",
            ));
        }
        (Some(path), ..) => {
            let config = Config::load(path)?;
            (config.oracle_location(), Some(config.state_folder()))
        }
        (_, location, Some(folder)) => {
            let own = || format!("{folder}/oracle.sqlite");
            (location.clone().unwrap_or_else(own), Some(node_folder(folder)?.into()))
        }
        (_, Some(location), _) => (location.clone(), None),
        _ => return Err(missing("whose baselines?")),
    };
    let aside = Oracle::init(&location, folder.as_deref(), &rimm_dm::operator()).await?;
    let (name, aside) = (Oracle::redact(&location), aside.map(|old| old.display().to_string()));
    let mut text = format!("{name} is ready. A Check that has no baseline there will take one.");
    text.extend(aside.iter().map(|old| format!(" The damaged file is kept as {old}.")));
    Ok((json!({"oracle": name, "damaged": aside}), plain(&text)))
}

fn subject(one: &Baseline) -> String {
    format!("{}.{}", one.key.pack, one.key.check)
}

/// The baselines of these Checks, each as `name` or `pack.name`; or with none, all. Records of
/// guards and bounds, and first values that were held back, are left out unless they need an operator.
async fn chosen(args: &Args, checks: &[String]) -> Result<(Oracle, Vec<Baseline>)> {
    let (oracle, node) = open(args).await?;
    let mut all = oracle.baselines(node.as_deref()).await?;
    all.retain(|one| one.observed.is_some() || one.origin == Baseline::LOST || is_exported(one));
    all.sort_by_cached_key(|one| (one.key.node.clone(), subject(one)));
    let is = |one: &Baseline, name: &String| one.key.check == *name || subject(one) == *name;
    if let Some(name) = checks.iter().find(|name| !all.iter().any(|one| is(one, name))) {
        return Err(Error::not_found(
            format!("no Check {name:?} has a baseline"),
            "`rimm baseline show` lists them.",
        ));
    }
    all.retain(|one| checks.is_empty() || checks.iter().any(|name| is(one, name)));
    Ok((oracle, all))
}

fn is_exported(one: &Baseline) -> bool {
    one.trusted().is_some() && !one.key.is_bounds()
}

fn describe(one: &Baseline) -> Value {
    let observed = one.observed.as_ref().map(|(values, at_ms)| {
        json!({"id": observation_id(values), "at_ms": at_ms, "differences": differences(one)})
    });
    let mut document = json!({
        "scope": one.key.scope(), "values": measured(&one.values).count(), "origin": one.origin,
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
    let found = differences(one);
    let id = observation_id(values);
    let what = match one.origin.as_str() {
        Baseline::LOST => "values stand in for lost ones, as measured",
        Baseline::EDITED => "values of the edited Check were held back",
        Baseline::REFUSED => "first values broke the Check's rule",
        _ if one.key.is_bounds() => "of its guards and bounds differed",
        _ => "of its values differed",
    };
    let head = format!("{}: {} {what} at {} (seen {id})", one.key, found.len(), time(*at_ms));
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
        let (kernel, count) =
            (format!("{:.8}", one.key.kernel), measured(&one.values).count().to_string());
        let origin = match one.origin.as_str() {
            Baseline::LOST => "lost: the Oracle is damaged".into(),
            Baseline::EDITED | Baseline::REFUSED => "waits to be accepted".into(),
            _ if one.key.is_bounds() => "guards and bounds".into(),
            origin => format!("{origin} by {}", one.recorded_by),
        };
        [subject(one), one.key.node.clone(), kernel, scope, count, time(one.recorded_at_ms), origin]
    });
    let head = table(["check", "node", "kernel", "scope", "values", "recorded", ""], rows);
    let lines: Vec<_> = [head].into_iter().chain(all.iter().flat_map(differing)).collect();
    (json!({ "baselines": all.iter().map(describe).collect::<Vec<_>>() }), lines.join("\n"))
}

async fn accept(
    oracle: &Oracle,
    mut all: Vec<Baseline>,
    seen: Option<&str>,
    reason: &str,
    one_node: bool,
) -> Result<(Value, String)> {
    const LOOK: &str = "`rimm baseline show` says what the last scan saw.";
    if !one_node && seen.is_none() {
        let cure =
            "Name one with --node, or accept one observation wherever it was made with --seen.";
        return Err(Error::invalid("this would accept whatever any node last showed", cure));
    }
    let (mut accepted, mut lines) = (Vec::new(), Vec::new());
    // An edited Check's values come first: with its old baseline accepted, a daemon would take its own.
    all.sort_by_key(|one| one.origin != Baseline::EDITED);
    for one in &all {
        let Some((values, _)) = &one.observed else { continue };
        let id = observation_id(values);
        if seen.is_some_and(|seen| !seen.trim().eq_ignore_ascii_case(&id)) {
            continue;
        }
        let detail = format!("seen {id}, differences: {}. {reason}", differences(one).len());
        if !oracle.accept_baseline(&one.key, values, &rimm_dm::operator(), detail.trim()).await? {
            let cause = format!(
                "{} changed again just now; accepted before it: {}",
                one.key,
                accepted.len()
            );
            return Err(Error::busy(cause, LOOK));
        }
        accepted.push(describe(one));
        lines.extend(differing(one));
    }
    if accepted.is_empty() {
        return Err(Error::not_found("there is no such difference to accept", LOOK));
    }
    let text = format!("{}\nAccepted: {}", lines.join("\n").trim(), accepted.len());
    Ok((json!({ "accepted": accepted }), text))
}

fn export(mut all: Vec<Baseline>, file: &Path) -> Result<(Value, String)> {
    let lost = all.iter().filter(|one| one.origin == Baseline::LOST).count();
    all.retain(is_exported);
    if all.is_empty() {
        return Err(Error::not_found(
            "there is no baseline to export",
            "Scan or enrol the node first.",
        ));
    }
    baselines::export(&all, file)?;
    let of_a_boot = all.iter().filter(|one| one.key.scope() == "boot").count();
    let mut text = format!("Exported: {}, of which {of_a_boot} hold for one boot only.", all.len());
    text.extend((lost > 0).then(|| format!(" Lost, and so left out: {lost}.")));
    Ok((json!({"exported": all.len(), "boot_scope": of_a_boot, "lost": lost}), text))
}

async fn import(args: &Args, file: &Path, replace: bool) -> Result<(Value, String)> {
    let (oracle, node) = open(args).await?;
    let all = baselines::read(file, node.as_deref())?;
    let count = all.len() as u64;
    let imported = oracle.import_baselines(all, replace, &rimm_dm::operator()).await?;
    let same = count - imported;
    Ok((
        json!({"imported": imported, "unchanged": same}),
        format!("Imported: {imported}. Already there: {same}."),
    ))
}
