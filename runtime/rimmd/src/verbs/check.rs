//! Validate a daemon's config.

use std::path::PathBuf;

use rimm_dm::config::Site;
use rimm_dm::text::table;
use rimm_wire::Result;
use serde_json::json;

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The daemon's config. Its Bundles and keys are loaded, and no node or database is contacted.
    config: PathBuf,
}

pub async fn run(args: Args, json: bool) -> Result<u8> {
    let site = Site::load(&args.config).await?;
    let mut bundles = Vec::new();
    for (group, profile) in &site.groups {
        let nodes = site.config.nodes.values().filter(|node| node.group == *group).count();
        for programme in &profile.programmes {
            let scheduled = programme.periods().iter().flatten().count();
            let (kernel, checks) = (&programme.bundle.plan.target.name, programme.checks.len());
            bundles.push(json!({
                "group": group, "nodes": nodes, "kernel": kernel, "checks": checks, "scheduled": scheduled,
            }));
        }
    }
    if json {
        output::document(
            json!({"nodes": site.nodes.len(), "bundles": bundles, "warnings": site.warnings}),
        );
        return Ok(0);
    }
    let head = ["group", "nodes", "kernel", "checks", "scheduled"];
    let cell = |value: &serde_json::Value| value.as_str().map_or(value.to_string(), String::from);
    output::lines(table(head, bundles.iter().map(|row| head.map(|name| cell(&row[name])))));
    site.warnings.iter().for_each(|warning| note!("warning: {warning}"));
    say!("{} is valid.", args.config.display());
    Ok(0)
}
