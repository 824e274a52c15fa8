//! Small named facts about a node that outlive a process.

use rimm_wire::Result;

use crate::Oracle;

impl Oracle {
    pub async fn node_state(&self, node: &str, name: &str) -> Result<Option<String>> {
        sqlx::query_scalar("SELECT value FROM node_state WHERE node = $1 AND name = $2")
            .bind(node)
            .bind(name)
            .fetch_optional(&self.pool)
            .await
            .map_err(self.failed())
    }

    pub async fn set_node_state(&self, node: &str, name: &str, value: &str) -> Result<()> {
        sqlx::query(
            "INSERT INTO node_state VALUES ($1, $2, $3) ON CONFLICT (node, name)
             DO UPDATE SET value = excluded.value WHERE node_state.value <> excluded.value",
        )
        .bind(node)
        .bind(name)
        .bind(value)
        .execute(&self.pool)
        .await
        .map_err(self.failed())?;
        Ok(())
    }
}
