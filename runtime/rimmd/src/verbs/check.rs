//! Validate a daemon's config.

use std::path::PathBuf;

use rimm_dm::config::LoadedConfig;
use rimm_dm::text::table;
use rimm_error::Result;
use serde_json::json;

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The daemon's config. Its Bundles and keys are loaded, and no node or database is contacted.
    config: PathBuf,
}

pub async fn run(args: Args, json: bool) -> Result<u8> {
    let loaded = LoadedConfig::load(&args.config).await?;
    let mut bundles = Vec::new();
    for (group, loaded_group) in &loaded.groups {
        let nodes = loaded.config.nodes.values().filter(|node| node.group == *group).count();
        for configured in loaded_group.outlines() {
            let scheduled = configured.periods().iter().flatten().count();
            let (kernel, checks) = (&configured.bundle.plan.target.name, configured.checks.len());
            bundles.push(json!({
                "group": group, "nodes": nodes, "kernel": kernel, "checks": checks, "scheduled": scheduled,
            }));
        }
    }
    if json {
        output::document(
            json!({"nodes": loaded.nodes.len(), "bundles": bundles, "warnings": loaded.warnings}),
        );
        return Ok(0);
    }
    let head = ["group", "nodes", "kernel", "checks", "scheduled"];
    let cell = |value: &serde_json::Value| value.as_str().map_or(value.to_string(), String::from);
    output::lines(table(head, bundles.iter().map(|row| head.map(|name| cell(&row[name])))));
    loaded.warnings.iter().for_each(|warning| note!("warning: {warning}"));
    say!("{} is valid.", args.config.display());
    Ok(0)
}
