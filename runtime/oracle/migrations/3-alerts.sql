ALTER TABLE alerts DROP COLUMN notified_at;
-- How many messages an alert has had, which numbers the next.
ALTER TABLE alerts ADD COLUMN messages BIGINT NOT NULL DEFAULT 0;

-- A message belongs to an alert (0 until it is labelled), and is held by the daemon that sends it.
ALTER TABLE outbox DROP COLUMN due_at;
ALTER TABLE outbox ADD COLUMN alert BIGINT NOT NULL DEFAULT 0;
ALTER TABLE outbox ADD COLUMN holder TEXT NOT NULL DEFAULT '';
ALTER TABLE outbox ADD COLUMN aside BIGINT NOT NULL DEFAULT 0;
CREATE INDEX outbox_by_alert ON outbox (sink, alert, id);

ALTER TABLE escalations ADD COLUMN serial BIGINT NOT NULL DEFAULT 0;
ALTER TABLE escalations ADD COLUMN for_ms BIGINT NOT NULL DEFAULT 86400000;

-- A daemon is alive while its beat rises, and its leases last as long as it does.
DELETE FROM daemons;
ALTER TABLE daemons ADD COLUMN beat BIGINT NOT NULL DEFAULT 0;
ALTER TABLE daemons ADD COLUMN lease_ms BIGINT NOT NULL DEFAULT 0;
UPDATE leases SET owner = '';
ALTER TABLE leases DROP COLUMN expires_at;
