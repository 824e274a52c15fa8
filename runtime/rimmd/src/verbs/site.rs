//! Validate a site file and list its entries, or add approvals to it for `rimm approve`.

use std::path::{Path, PathBuf};

use rimm_dm::client::Client;
use rimm_dm::config::Config;
use rimm_dm::text::table;
use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_site::{FILE_NAME, Moment, Site, Terms, VARIABLE};
use serde_json::{Value, json};

use crate::output;

#[derive(clap::Args)]
pub struct SiteFile {
    /// The site file. By default it is rimm-site.toml in the current folder, if that is there.
    #[arg(long, value_name = "FILE", env = VARIABLE)]
    site: Option<PathBuf>,
}

impl SiteFile {
    pub fn find(&self) -> Result<Option<Site>> {
        Site::find(self.site.as_deref(), Path::new(""))
    }
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    file: SiteFile,
    /// Take the site file of the daemon that has this config.
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Record the approvals that standard input lists as JSON, for this reason.
    #[arg(long, hide = true)]
    approve: Option<String>,
    #[arg(long, hide = true)]
    by: Option<String>,
    #[arg(long, hide = true)]
    expires: Option<String>,
}

pub async fn run(args: Args, json: bool) -> Result<u8> {
    let config = args.config.as_deref().map(Config::load).transpose()?;
    let path =
        config.as_ref().map(Config::site_file).or(args.file.site).unwrap_or(FILE_NAME.into());
    let Some(reason) = args.approve else { return show(&Site::load(&path)?, json) };

    let expires = args.expires.as_deref().map(Moment::from_now).transpose()?;
    let by = Some(args.by.unwrap_or_else(rimm_dm::operator));
    let terms = Terms { reason, by, on: Some(Moment::now()), expires };
    let approvals: Vec<_> = serde_json::from_reader(std::io::stdin()).explain_as(
        ErrorKind::Invalid,
        "the approvals are not understood",
        "Use `rimm approve`.",
    )?;
    let recorded = rimm_site::record(&path, approvals, &terms)?;
    let mut document = json!({"file": path, "approvals": recorded, "terms": terms});
    let daemon = config.as_ref().filter(|_| !recorded.is_empty()).map(Client::of).transpose();
    let reload = |client: Client| client.post::<Value>("/api/reload", &json!({"actor": terms.by}));
    let reloaded = daemon.and_then(|client| client.flatten().map(reload).transpose());
    let unheard = |error: Error| error.context("it is approved, but the daemon did not reload");
    document["daemon"] = json!(reloaded.map_err(unheard)?);
    output::document(document);
    Ok(0)
}

/// Exits 1 if an entry has expired.
fn show(site: &Site, json: bool) -> Result<u8> {
    let entries = site.listing();
    let status = entries.iter().any(|entry| entry.expired).into();
    if json {
        let parameters = site.parameters.iter().filter(|one| one.terms.stand());
        let modules = site.approvals.iter().filter(|one| one.terms.stand());
        let modules = modules.map(|one| &one.says).filter(|one| one.module.is_some());
        output::document(json!({
            "file": site.path, "text": site.text, "entries": entries,
            "parameters": parameters.map(|one| &one.says).collect::<Vec<_>>(),
            "modules": modules.collect::<Vec<_>>(),
        }));
        return Ok(status);
    }
    let rows = entries.into_iter().map(|entry| {
        let Terms { reason, by, expires, .. } = entry.terms;
        let ended = if entry.expired { " (expired)" } else { "" };
        let expires = expires.map(|moment| format!("{moment}{ended}")).unwrap_or_default();
        [entry.kind.into(), entry.subject, by.unwrap_or_default(), expires, reason, entry.detail]
    });
    output::lines(table(["entry", "of", "by", "expires", "reason", ""], rows));
    Ok(status)
}
