//! Converts baselines from schemas 1 and 2, and from the files that were exported from those.

use std::collections::HashMap;

use rimm_error::Result;

use crate::sql::{Row, sql};
use crate::transaction::Transaction;
use crate::{Baseline, rows};

/// Seals each baseline, and records that it was taken.
pub(crate) async fn seal_baselines(tx: &mut Transaction) -> Result<()> {
    // Their only order is the clock's, which may have been set. But a node's latest boot is known.
    let select = "SELECT baselines.* FROM baselines
                  LEFT JOIN node_state state ON state.node = baselines.node AND name = 'watch'
                  ORDER BY boot <> '' AND COALESCE(value, '') LIKE '%\"' || boot || '\"%', recorded_at";
    let read = |row: &Row| rows::unchecked(row).map_or_else(|| rows::key(row).map(rows::lost), Ok);
    let mut all =
        tx.rows(sql(select).slow()).await?.iter().map(read).collect::<Result<Vec<_>>>()?;
    drop_cpu_counts(&mut all);
    tx.write(sql("DELETE FROM baselines").slow()).await?;
    for one in &all {
        rows::put(tx, one).await?;
    }
    Ok(())
}

/// Takes `/Ncpus` off the fingerprints of `all`, which is oldest first.
///
/// Of a baseline that was taken with several counts, one that differs comes first, and then the
/// newest. It gains the CPUs that only the others know, and those stay as they are, unused.
pub(crate) fn drop_cpu_counts(all: &mut [Baseline]) {
    let counted = |one: &Baseline| one.key.fingerprint.ends_with("cpus");
    let mut order: Vec<_> = (0..all.len()).rev().collect();
    order.sort_by_key(|&index| (counted(&all[index]), all[index].observed.is_none()));
    let mut holders = HashMap::new();
    for index in order {
        let mut key = all[index].key.clone();
        if counted(&all[index]) {
            key.fingerprint.truncate(key.fingerprint.rfind('/').unwrap_or(usize::MAX));
        }
        let holder = *holders.entry(key.clone()).or_insert(index);
        if holder == index {
            all[index].key = key;
        } else if all[holder].trusted().is_some() {
            for (name, value) in all[index].values.clone() {
                all[holder].values.entry(name).or_insert(value);
            }
        }
    }
}
