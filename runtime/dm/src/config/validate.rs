//! The checks of a config that need none of the files that it names.

use std::collections::HashMap;
use std::time::Duration;

use rimm_error::{Error, Result};

use super::{Config, Group, Node, Transients};

/// Names go into URLs, metrics and syslog as they are.
fn check_name(what: &str, name: &str) -> Result<()> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
    if starts_well && name.len() <= 253 && name.chars().all(plain) {
        return Ok(());
    }
    let rule = "must start with a letter or digit, and have only those, '.', '_' and '-'";
    Err(Error::invalid(format!("{what} {name:?} {rule}"), ""))
}

pub(crate) fn is_host_and_port(address: &str) -> bool {
    address.rsplit_once(':').is_some_and(|(host, port)| {
        !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok_and(|port| port != 0)
    })
}

fn require(fine: bool, otherwise: &str) -> Result<()> {
    if fine { Ok(()) } else { Err(Error::invalid(otherwise, "")) }
}

impl Config {
    pub(super) fn validate(&self) -> Result<()> {
        if self.format.is_some_and(|format| format != 1) {
            return Err(Error::unsupported("this rimmd reads only format 1", ""));
        }
        self.name.iter().try_for_each(|name| check_name("the name", name))?;
        let url = self.oracle.as_deref().filter(|location| location.contains("://"));
        require(
            url.is_none_or(rimm_oracle::Oracle::is_postgres),
            "oracle must be the path of a SQLite file, or a postgres:// URL",
        )?;
        require((0.0..=10.0).contains(&self.fleet.hysteresis), "hysteresis must be from 0 to 10")?;
        require(self.fleet.lease.0 >= Duration::from_secs(1), "lease must be at least 1s")?;
        require(
            (3..=1000).contains(&self.alerts.stale_after_periods),
            "stale_after_periods must be from 3 to 1000, as a gap can be nearly two periods",
        )?;
        let Transients { within, fixed, walks } = self.alerts.transients;
        require(
            within <= 1000 && [fixed, walks].iter().all(|n| (1..=within).contains(n)),
            "transients: `fixed` and `walks` must be from 1 to `within`, which is at most 1000",
        )?;
        for command in &self.commands {
            require(!command.run.is_empty(), "a command has nothing in `run`")?;
            require(!command.on.is_empty(), "a command has no kind of alert in `on`")?;
        }
        self.budget.validate().map_err(|error| error.context("budget"))?;
        for (name, group) in &self.groups {
            check_name("the group", name)?;
            self.validate_group(group).map_err(|error| error.context(format!("group {name}")))?;
        }
        let mut addresses = HashMap::new();
        for (name, node) in &self.nodes {
            check_name("the node", name)?;
            self.validate_node(node).map_err(|error| error.context(format!("node {name}")))?;
            // Each hosted node is a process of its own, so those may share a snapshot.
            let host = node.hcm.as_deref().map(str::to_lowercase);
            let address = (host, node.lab.as_ref().map(|folder| self.at(folder)));
            if let Some(other) = addresses.insert(address, name).filter(|_| node.snapshot.is_none())
            {
                let cause = format!("the nodes {other} and {name} have the same address");
                return Err(Error::invalid(cause, ""));
            }
        }
        Ok(())
    }

    fn validate_group(&self, group: &Group) -> Result<()> {
        let compiles = !group.packs.is_empty();
        require(
            compiles != (!group.bundles.is_empty() || group.bundle_folder.is_some()),
            "give either `bundles` or `packs`; `bundle_folder` counts as `bundles`",
        )?;
        require(
            compiles == (!group.kernels.is_empty() || group.kernel_folder.is_some()),
            "`packs` and `kernels` go together; `kernel_folder` counts as `kernels`",
        )?;
        require(
            compiles || group.parameters.is_empty() && group.plugins.is_empty(),
            "parameters and plugins are compiled into a Bundle: give `packs` and `kernels`, or \
             pass them to `rimm compile`",
        )?;
        require(
            !compiles || self.bundle_keys.is_empty(),
            "`bundle_keys` admits only signed Bundles: use `rimm compile` and `rimm sign`, and \
             list the result in `bundles`",
        )?;
        let budget = group.budget.or(self.budget);
        budget.validate()?;
        require(
            budget.bin_gap(false) * 4 <= self.alerts.silence_after.0,
            "a healthy node would seem silent: silence_after must span four Bins or more",
        )
    }

    fn validate_node(&self, node: &Node) -> Result<()> {
        if !self.groups.contains_key(&node.group) {
            let known: Vec<_> = self.groups.keys().collect();
            let cause = format!("there is no group {:?}, only {known:?}", node.group);
            return Err(Error::invalid(cause, ""));
        }
        let hosted = [node.snapshot.is_some(), node.qmp.is_some(), node.libvirt.is_some()];
        let ways = [&[node.hcm.is_some(), node.lab.is_some()][..], &hosted].concat();
        require(
            ways.iter().filter(|given| **given).count() == 1,
            "give exactly one of `hcm`, `lab`, `snapshot`, `qmp` and `libvirt`",
        )?;
        require(node.hcm.as_deref().is_none_or(is_host_and_port), "`hcm` must be HOST:PORT")?;
        require(
            node.attestation_key.is_none() || node.hcm.is_some(),
            "`attestation_key` goes with `hcm`: a node's folder holds its own",
        )?;
        require(
            !hosted.contains(&true) || self.hosted_inspector.is_some(),
            "a snapshot or a guest needs `hosted_inspector`, the program that `rimm firmware hosted` names",
        )
    }
}
