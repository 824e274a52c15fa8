-- Baselines, and the facts that they were taken.

-- A digest of the row, which tells a damaged baseline from a changed node.
ALTER TABLE baselines ADD COLUMN seal TEXT NOT NULL DEFAULT '';

-- A key that is here and not in `baselines` is of a lost baseline. `id` gives their order.
CREATE TABLE baselines_taken (
    id {SERIAL},
    node TEXT NOT NULL,
    kernel TEXT NOT NULL,
    boot TEXT NOT NULL,
    pack TEXT NOT NULL,
    check_name TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    UNIQUE (node, pack, check_name, kernel, boot, fingerprint)
);

-- Rises when a node's baselines change behind its daemon's back. An empty node is every node.
CREATE TABLE baseline_revisions (
    node TEXT PRIMARY KEY,
    revision BIGINT NOT NULL
);
