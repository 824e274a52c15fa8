//! Small named facts about a node that outlive a process.

use rimm_error::Result;

use crate::Oracle;
use crate::sql::{Statement, sql};

pub(crate) fn set(node: &str, name: &str, value: Option<&str>) -> Statement {
    const SET: &str = "INSERT INTO node_state VALUES ($1, $2, $3) ON CONFLICT (node, name)
                       DO UPDATE SET value = excluded.value WHERE node_state.value <> excluded.value";
    match value {
        Some(value) => sql(SET).bind(node).bind(name).bind(value),
        None => sql("DELETE FROM node_state WHERE node = $1 AND name = $2").bind(node).bind(name),
    }
}

impl Oracle {
    pub async fn node_state(&self, node: &str, name: &str) -> Result<Option<String>> {
        let select = sql("SELECT value FROM node_state WHERE node = $1 AND name = $2");
        let rows = self.read(select.bind(node).bind(name)).await?;
        rows.first().map(|row| row.get("value")).transpose()
    }

    pub async fn set_node_state(&self, node: &str, name: &str, value: &str) -> Result<()> {
        self.write(set(node, name, Some(value))).await.map(drop)
    }
}
