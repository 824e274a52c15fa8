-- A SQLite Oracle of schema 1, with one baseline.
CREATE TABLE schema_version (version BIGINT NOT NULL);
INSERT INTO schema_version VALUES (1);
CREATE TABLE baselines (
    node TEXT NOT NULL,
    kernel TEXT NOT NULL,
    boot TEXT NOT NULL,
    pack TEXT NOT NULL,
    check_name TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    entries BLOB NOT NULL,
    origin TEXT NOT NULL,
    recorded_by TEXT NOT NULL,
    recorded_at BIGINT NOT NULL,
    observed BLOB NOT NULL,
    observed_at BIGINT NOT NULL,
    PRIMARY KEY (node, kernel, boot, pack, check_name, fingerprint)
);

CREATE TABLE node_state (
    node TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (node, name)
);

CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at BIGINT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail TEXT NOT NULL
);

INSERT INTO baselines VALUES ('a', '', '', '', 'c', '', X'0103000000637230020000003380', 'first seen', 'rimmd', 1, X'', 0);
