CREATE TABLE baselines (
    node TEXT NOT NULL,
    kernel TEXT NOT NULL,
    boot TEXT NOT NULL,
    pack TEXT NOT NULL,
    check_name TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    entries {BYTES} NOT NULL,
    origin TEXT NOT NULL,
    recorded_by TEXT NOT NULL,
    recorded_at BIGINT NOT NULL,
    observed {BYTES} NOT NULL,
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
    id {SERIAL},
    at BIGINT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail TEXT NOT NULL
);

{AUDIT_IS_APPEND_ONLY}
