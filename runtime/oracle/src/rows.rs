//! How a baseline is stored: a sealed row, and in another table the fact that it was taken.

use std::collections::BTreeMap;

use rimm_error::Result;

use crate::sql::{Row, Statement, sql};
use crate::transaction::Transaction;
use crate::values::{decode, encode};
use crate::{Baseline, BaselineKey, Oracle, Values};

const COLUMNS: &str = "node, kernel, boot, pack, check_name, fingerprint";
const KEY: &str = "node = $1 AND kernel = $2 AND boot = $3 AND pack = $4 AND check_name = $5 \
                   AND fingerprint = $6";

fn parts(key: &BaselineKey) -> [&String; 6] {
    [&key.node, &key.kernel, &key.boot, &key.pack, &key.check, &key.fingerprint]
}

fn keyed(statement: Statement, key: &BaselineKey) -> Statement {
    parts(key).into_iter().fold(statement, Statement::bind)
}

pub(crate) fn key(row: &Row) -> Result<BaselineKey> {
    Ok(BaselineKey {
        node: row.get("node")?,
        kernel: row.get("kernel")?,
        boot: row.get("boot")?,
        pack: row.get("pack")?,
        check: row.get("check_name")?,
        fingerprint: row.get("fingerprint")?,
    })
}

/// Both tables at one moment. They are not joined, so that neither depends on the other's index.
pub(crate) fn select(which: &str) -> Statement {
    sql(format!(
        "SELECT 0 AS id, {COLUMNS}, entries, origin, recorded_by, recorded_at, observed, observed_at, seal
           FROM baselines WHERE {which}
         UNION ALL SELECT id, {COLUMNS}, NULL, NULL, NULL, NULL, NULL, NULL, NULL
           FROM baselines_taken WHERE {which}"
    ))
}

/// The baselines in the rows of [`select`], in the order in which they were taken.
pub(crate) fn baselines(rows: &[Row]) -> Result<Vec<Baseline>> {
    let mut found = BTreeMap::<_, (i64, Option<Baseline>)>::new();
    for row in rows {
        let (place, baseline) = found.entry(key(row)?).or_default();
        match row.get("id")? {
            0 => *baseline = unchecked(row).filter(|one| row.get("seal") == Ok(seal(one))),
            id => *place = id,
        }
    }
    let mut found: Vec<_> = found.into_iter().collect();
    found.sort_by_key(|(_, (place, _))| *place);
    Ok(found.into_iter().map(|(key, (_, one))| one.unwrap_or_else(|| lost(key))).collect())
}

pub(crate) fn lost(key: BaselineKey) -> Baseline {
    Baseline::new(key, Values::new(), Baseline::LOST, "rimmd")
}

/// A row's baseline, whatever its seal says.
pub(crate) fn unchecked(row: &Row) -> Option<Baseline> {
    let values = |column| decode(&row.get::<Vec<u8>>(column).ok()?);
    Some(Baseline {
        key: key(row).ok()?,
        values: values("entries")?,
        origin: row.get("origin").ok()?,
        recorded_by: row.get("recorded_by").ok()?,
        recorded_at_ms: row.get("recorded_at").ok()?,
        observed: match row.get("observed_at").ok()? {
            0 => None,
            at => Some((values("observed")?, at)),
        },
    })
}

fn observed(one: &Baseline) -> Vec<u8> {
    one.observed.as_ref().map(|(values, _)| encode(values)).unwrap_or_default()
}

/// It covers all that decides a verdict. It finds accidents: whoever can write a row can seal it.
fn seal(one: &Baseline) -> String {
    let (entries, observed) = (encode(&one.values), observed(one));
    let texts = parts(&one.key).into_iter().chain([&one.origin]).map(String::as_bytes);
    let mut digest = openssl::sha::Sha256::new();
    for part in texts.chain([&entries[..], &observed]) {
        digest.update(&(part.len() as u64).to_le_bytes());
        digest.update(part);
    }
    hex::encode(digest.finish())
}

pub(crate) async fn put(tx: &mut Transaction, one: &Baseline) -> Result<()> {
    let taken = format!(
        "INSERT INTO baselines_taken ({COLUMNS}) VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING"
    );
    tx.write(keyed(sql(taken), &one.key)).await?;
    let row = format!(
        "INSERT INTO baselines VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)
         ON CONFLICT ({COLUMNS}) DO UPDATE SET entries = $7, origin = $8, recorded_by = $9,
           recorded_at = $10, observed = $11, observed_at = $12, seal = $13"
    );
    let observed_at = one.observed.as_ref().map_or(0, |(_, at)| *at.max(&1));
    let row = keyed(sql(row), &one.key).bind(encode(&one.values)).bind(&one.origin);
    let row = row.bind(&one.recorded_by).bind(one.recorded_at_ms).bind(observed(one));
    tx.write(row.bind(observed_at).bind(seal(one))).await.map(drop)
}

pub(crate) async fn delete(tx: &mut Transaction, key: &BaselineKey) -> Result<()> {
    for table in ["baselines", "baselines_taken"] {
        tx.write(keyed(sql(format!("DELETE FROM {table} WHERE {KEY}")), key)).await?;
    }
    Ok(())
}

/// Makes every process read this node's baselines again, or with an empty name every node's.
pub(crate) async fn announce(tx: &mut Transaction, node: &str) -> Result<()> {
    let raise = "INSERT INTO baseline_revisions VALUES ($1, 1) ON CONFLICT (node)
                 DO UPDATE SET revision = baseline_revisions.revision + 1";
    tx.write(sql(raise).bind(node)).await.map(drop)
}

impl Oracle {
    /// Reads a baseline that nobody else can then change, or take first, until `tx` ends.
    pub(crate) async fn lock_baseline(
        &self,
        tx: &mut Transaction,
        key: &BaselineKey,
    ) -> Result<Option<Baseline>> {
        if self.is_shared() {
            let lock = sql("SELECT pg_advisory_xact_lock(1919511917, hashtext($1))");
            tx.write(lock.bind(&key.node)).await?;
        }
        Ok(baselines(&tx.rows(keyed(select(KEY), key)).await?)?.pop())
    }
}
