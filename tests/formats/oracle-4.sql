-- The Oracle of oracle-3.sql, dumped after its migration to schema 4.
BEGIN TRANSACTION;
CREATE TABLE alerts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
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
    acknowledged_at BIGINT NOT NULL DEFAULT 0,
    acknowledged_by TEXT NOT NULL DEFAULT '',
    resolved_at BIGINT NOT NULL DEFAULT 0
, messages BIGINT NOT NULL DEFAULT 0);
INSERT INTO "alerts" VALUES(1,'a','changed','watch.alignment','medium','{"against":{"watch.alignment":["5463be50a7e0/f034296a0e58"]},"detail":{"against":["5463be50a7e0/f034296a0e58"],"bytes":0,"cpus":0,"elements":0,"finding_count":1,"findings":[{"address":null,"cpu":1,"expected":"0x40000","found":"0x0","message":"differs from the baseline","severity":"medium","symbols":[]}],"name":"alignment","pack":"watch","reason":"differs from the baseline","records":2,"severity":"medium","status":"changed","title":"The alignment mask is unchanged","transient":[],"vouched_by":"baseline","withheld":[]},"last_write":[14496754595309737323,"opened"],"marks":[8918470414359017748],"title":"Not true: The alignment mask is unchanged"}',1,1,1798527245935,1798527245935,0,'',0,1);
INSERT INTO "alerts" VALUES(2,'a','detected','watch.unprotected','high','{"against":{"watch.alignment":["5463be50a7e0/f034296a0e58"]},"detail":{"name":"unprotected","pack":"watch","ran":["write_protect","alignment"],"reason":"alignment changed","severity":"high","status":"detected","title":"Write protection is off"},"last_write":[324250928658338031,"opened"],"marks":[8918470414359017748],"title":"Write protection is off"}',1,1,1798527245935,1798527245935,0,'',0,1);
CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at BIGINT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail TEXT NOT NULL
);
INSERT INTO "audit" VALUES(1,1798527245446,'site/17799e21','budget added','all','{"bins_per_second":40.0}');
INSERT INTO "audit" VALUES(2,1798527245450,'site/17799e21','bundle added','all, Linux 6.1.0-59-cloud-amd64 (f034296a)','{"digest":"bacc3727c28880e43a5022b0cc957a47bc352e01230d398005b03c0ea2ec29f2","packs":[{"name":"watch","version":"1.0.0"}]}');
INSERT INTO "audit" VALUES(3,1798527245453,'site/17799e21','check added','watch.alignment in all, Linux 6.1.0-59-cloud-amd64 (f034296a)','{"enabled":true,"every":"200ms","priority":0,"severity":"medium","subject":"watch.alignment"} 5463be50a7e0a4f2');
INSERT INTO "audit" VALUES(4,1798527245454,'site/17799e21','check added','watch.table in all, Linux 6.1.0-59-cloud-amd64 (f034296a)','{"enabled":true,"priority":0,"severity":"medium","subject":"watch.table"} 30a71b42e242d234');
INSERT INTO "audit" VALUES(5,1798527245454,'site/17799e21','check added','watch.write_protect in all, Linux 6.1.0-59-cloud-amd64 (f034296a)','{"enabled":true,"every":"200ms","priority":0,"severity":"critical","subject":"watch.write_protect"} 42c234b046c1f399');
INSERT INTO "audit" VALUES(6,1798527245454,'site/17799e21','node added','a','lab /srv/site/a in all');
INSERT INTO "audit" VALUES(7,1798527245454,'site/17799e21','setting added','alerts','{"error_after":"5m","heartbeat":"1m","recheck":"200ms","repeat":"1h","resolve_after":"300ms","silence_after":"1m","stale_after_periods":5,"transients":{"anywhere":30,"same_place":5,"within":40}}');
INSERT INTO "audit" VALUES(8,1798527245454,'site/17799e21','setting added','api','{"listen":"127.0.0.1:0","token_for_reads":false}');
INSERT INTO "audit" VALUES(9,1798527245455,'site/17799e21','setting added','bundle_keys','[]');
INSERT INTO "audit" VALUES(10,1798527245455,'site/17799e21','setting added','commands','[]');
INSERT INTO "audit" VALUES(11,1798527245455,'site/17799e21','setting added','key serial','1');
INSERT INTO "audit" VALUES(12,1798527245455,'site/17799e21','setting added','outputs','{}');
INSERT INTO "audit" VALUES(13,1798527245455,'site/17799e21','setting added','parameters of all','{}');
INSERT INTO "audit" VALUES(14,1798527245455,'site/17799e21','setting added','refresh of all','{"on":[]}');
INSERT INTO "audit" VALUES(15,1798527245455,'site/17799e21','setting added','retention','null');
INSERT INTO "audit" VALUES(16,1798527245457,'site/17799e21','trigger added','watch.unprotected in all, Linux 6.1.0-59-cloud-amd64 (f034296a)','{"enabled":true,"every":"1s","priority":0,"severity":"high","subject":"watch.unprotected"}');
INSERT INTO "audit" VALUES(17,1798527245522,'rimmd','baseline first seen','watch.alignment on a','2 values, node scope');
INSERT INTO "audit" VALUES(18,1798527245522,'rimmd','baseline first seen','watch.table on a','1 values, boot scope');
INSERT INTO "audit" VALUES(19,1798527245510,'site/17799e21','node enrolled','a','Linux 6.1.0-59-cloud-amd64, boot fcae047652b0f0120937142a43ffc142, key 713f709ba78350cea8673d034d684881');
INSERT INTO "audit" VALUES(20,1798527245935,'site/17799e21','escalation','watch.table','threat budget on every node until 2026-12-29T06:54:08Z');
CREATE TABLE baseline_revisions (
    node TEXT PRIMARY KEY,
    revision BIGINT NOT NULL
);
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
    observed_at BIGINT NOT NULL, seal TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (node, kernel, boot, pack, check_name, fingerprint)
);
INSERT INTO "baselines" VALUES('a','f034296a0e5850f78cdf0991205eb3ca9bce46f20ccfd86b239aa6273c832dec','','watch','alignment','5463be50a7e0a4f28f899f830f4db1bd',X'0108000000637075302F3078300900000000000004000000000008000000637075312F30783009000000000000040000000000','first seen','rimmd',1798527245521,X'0108000000637075302F3078300900000000000004000000000008000000637075312F30783009000000000000000000000000',1798527245962,'e8b6c0487cbf0311805bbb1b176aa7309ee06a65a10d2298aab5ddc11b32dec1');
INSERT INTO "baselines" VALUES('a','f034296a0e5850f78cdf0991205eb3ca9bce46f20ccfd86b239aa6273c832dec','fcae047652b0f0120937142a43ffc142','watch','table','30a71b42e242d234a0aa07d84cbd51f9',X'010A0000002B3078313030303338302100000000ADCF1DC2FA855F961C051854C6478F7C7530FAA402AA615A23205A399B0E0F72','first seen','rimmd',1798527245522,X'',0,'7ba2bea009b76350c40530cb299f2b79674c9f3dec41a8c5b84f5e7158c8168d');
CREATE TABLE baselines_taken (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    node TEXT NOT NULL,
    kernel TEXT NOT NULL,
    boot TEXT NOT NULL,
    pack TEXT NOT NULL,
    check_name TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    UNIQUE (node, pack, check_name, kernel, boot, fingerprint)
);
INSERT INTO "baselines_taken" VALUES(1,'a','f034296a0e5850f78cdf0991205eb3ca9bce46f20ccfd86b239aa6273c832dec','','watch','alignment','5463be50a7e0a4f28f899f830f4db1bd');
INSERT INTO "baselines_taken" VALUES(2,'a','f034296a0e5850f78cdf0991205eb3ca9bce46f20ccfd86b239aa6273c832dec','fcae047652b0f0120937142a43ffc142','watch','table','30a71b42e242d234a0aa07d84cbd51f9');
CREATE TABLE daemons (
    id TEXT PRIMARY KEY,
    roster TEXT NOT NULL,
    expires_at BIGINT NOT NULL
, beat BIGINT NOT NULL DEFAULT 0, lease_ms BIGINT NOT NULL DEFAULT 0);
CREATE TABLE escalations (
    node TEXT NOT NULL,
    subject TEXT NOT NULL,
    ends_at BIGINT NOT NULL, serial BIGINT NOT NULL DEFAULT 0, for_ms BIGINT NOT NULL DEFAULT 86400000,
    PRIMARY KEY (node, subject)
);
INSERT INTO "escalations" VALUES('','watch.table',1798527248935,-3920891470457183596,2974);
CREATE TABLE history (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at BIGINT NOT NULL,
    node TEXT NOT NULL,
    subject TEXT NOT NULL,
    status TEXT NOT NULL,
    detail TEXT NOT NULL
);
INSERT INTO "history" VALUES(1,1798527245518,'a','watch.write_protect','unchanged','');
INSERT INTO "history" VALUES(2,1798527245518,'a','watch.alignment','baselined','first value recorded; nothing verified yet');
INSERT INTO "history" VALUES(3,1798527245518,'a','watch.table','baselined','first value recorded; nothing verified yet');
INSERT INTO "history" VALUES(4,1798527245518,'a','watch.unprotected','error','alignment was only baselined');
INSERT INTO "history" VALUES(5,1798527245629,'a','watch.alignment','unchanged','');
INSERT INTO "history" VALUES(6,1798527245629,'a','watch.unprotected','clear','');
INSERT INTO "history" VALUES(7,1798527245935,'a','watch.alignment','changed','differs from the baseline');
INSERT INTO "history" VALUES(8,1798527245935,'a','watch.unprotected','detected','alignment changed');
INSERT INTO "history" VALUES(9,1798527245978,'a','watch.table','unchanged','');
CREATE TABLE leases (
    node TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    cost BIGINT NOT NULL
, revision BIGINT NOT NULL DEFAULT 1);
CREATE TABLE node_state (
    node TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (node, name)
);
INSERT INTO "node_state" VALUES('','config of site','{"budget all":"{\"bins_per_second\":40.0}","bundle all, Linux 6.1.0-59-cloud-amd64 (f034296a)":"{\"digest\":\"bacc3727c28880e43a5022b0cc957a47bc352e01230d398005b03c0ea2ec29f2\",\"packs\":[{\"name\":\"watch\",\"version\":\"1.0.0\"}]}","check watch.alignment in all, Linux 6.1.0-59-cloud-amd64 (f034296a)":"{\"enabled\":true,\"every\":\"200ms\",\"priority\":0,\"severity\":\"medium\",\"subject\":\"watch.alignment\"} 5463be50a7e0a4f2","check watch.table in all, Linux 6.1.0-59-cloud-amd64 (f034296a)":"{\"enabled\":true,\"priority\":0,\"severity\":\"medium\",\"subject\":\"watch.table\"} 30a71b42e242d234","check watch.write_protect in all, Linux 6.1.0-59-cloud-amd64 (f034296a)":"{\"enabled\":true,\"every\":\"200ms\",\"priority\":0,\"severity\":\"critical\",\"subject\":\"watch.write_protect\"} 42c234b046c1f399","node a":"lab /srv/site/a in all","setting alerts":"{\"error_after\":\"5m\",\"heartbeat\":\"1m\",\"recheck\":\"200ms\",\"repeat\":\"1h\",\"resolve_after\":\"300ms\",\"silence_after\":\"1m\",\"stale_after_periods\":5,\"transients\":{\"anywhere\":30,\"same_place\":5,\"within\":40}}","setting api":"{\"listen\":\"127.0.0.1:0\",\"token_for_reads\":false}","setting bundle_keys":"[]","setting commands":"[]","setting key serial":"1","setting outputs":"{}","setting parameters of all":"{}","setting refresh of all":"{\"on\":[]}","setting retention":"null","trigger watch.unprotected in all, Linux 6.1.0-59-cloud-amd64 (f034296a)":"{\"enabled\":true,\"every\":\"1s\",\"priority\":0,\"severity\":\"high\",\"subject\":\"watch.unprotected\"}"}');
INSERT INTO "node_state" VALUES('a','boot','fcae047652b0f0120937142a43ffc142');
INSERT INTO "node_state" VALUES('a','enrolled','Linux 6.1.0-59-cloud-amd64, boot fcae047652b0f0120937142a43ffc142');
INSERT INTO "node_state" VALUES('a','watch','{"boot_id":"fcae047652b0f0120937142a43ffc142","hcm_alerts":0,"missing_smis":0,"rejects":0,"surplus_smis":0}');
INSERT INTO "node_state" VALUES('a','changed watch.alignment','5463be50a7e0a4f28f899f830f4db1bd/f034296a0e5850f78cdf0991205eb3ca9bce46f20ccfd86b239aa6273c832dec');
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sink TEXT NOT NULL,
    body TEXT NOT NULL, alert BIGINT NOT NULL DEFAULT 0, holder TEXT NOT NULL DEFAULT '', aside BIGINT NOT NULL DEFAULT 0);
CREATE TABLE schema_version (version BIGINT NOT NULL);
INSERT INTO "schema_version" VALUES(1);
INSERT INTO "schema_version" VALUES(2);
INSERT INTO "schema_version" VALUES(3);
INSERT INTO "schema_version" VALUES(4);
CREATE TRIGGER audit_no_update BEFORE UPDATE ON audit
           BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE TRIGGER audit_no_delete BEFORE DELETE ON audit
           BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE UNIQUE INDEX alerts_open ON alerts (node, kind, subject) WHERE resolved_at = 0;
CREATE INDEX outbox_by_sink ON outbox (sink, id);
CREATE INDEX history_by_node ON history (node, id);
CREATE INDEX history_by_age ON history (at);
CREATE INDEX outbox_by_alert ON outbox (sink, alert, id);
CREATE INDEX leases_by_revision ON leases (revision);
CREATE INDEX leases_by_owner ON leases (owner);
CREATE INDEX history_by_kind ON history (node, subject, status, id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('audit',20);
INSERT INTO "sqlite_sequence" VALUES('baselines_taken',3);
INSERT INTO "sqlite_sequence" VALUES('alerts',2);
INSERT INTO "sqlite_sequence" VALUES('history',9);
COMMIT;
