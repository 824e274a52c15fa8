CREATE TABLE alerts (
    id {SERIAL},
    node TEXT NOT NULL,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    severity TEXT NOT NULL,
    -- The title and the evidence, as JSON, which can hold any text.
    content TEXT NOT NULL,
    lasting BIGINT NOT NULL,
    count BIGINT NOT NULL,
    opened_at BIGINT NOT NULL,
    seen_at BIGINT NOT NULL,
    notified_at BIGINT NOT NULL,
    acknowledged_at BIGINT NOT NULL DEFAULT 0,
    acknowledged_by TEXT NOT NULL DEFAULT '',
    resolved_at BIGINT NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX alerts_open ON alerts (node, kind, subject) WHERE resolved_at = 0;

CREATE TABLE outbox (
    id {SERIAL},
    sink TEXT NOT NULL,
    body TEXT NOT NULL,
    due_at BIGINT NOT NULL
);
CREATE INDEX outbox_by_sink ON outbox (sink, id);

CREATE TABLE history (
    id {SERIAL},
    at BIGINT NOT NULL,
    node TEXT NOT NULL,
    subject TEXT NOT NULL,
    status TEXT NOT NULL,
    detail TEXT NOT NULL
);
CREATE INDEX history_by_node ON history (node, id);
CREATE INDEX history_by_age ON history (at);

CREATE TABLE escalations (
    node TEXT NOT NULL,
    subject TEXT NOT NULL,
    ends_at BIGINT NOT NULL,
    PRIMARY KEY (node, subject)
);

CREATE TABLE daemons (
    id TEXT PRIMARY KEY,
    roster TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE leases (
    node TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    cost BIGINT NOT NULL
);
