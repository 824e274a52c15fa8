-- A lease's revision rises when it changes hands, so a daemon reads only those that have.
ALTER TABLE leases ADD COLUMN revision BIGINT NOT NULL DEFAULT 1;
CREATE INDEX leases_by_revision ON leases (revision);
CREATE INDEX leases_by_owner ON leases (owner);

CREATE INDEX history_by_kind ON history (node, subject, status, id);
