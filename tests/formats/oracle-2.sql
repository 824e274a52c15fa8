-- A SQLite Oracle of schema 2, dumped after a daemon had seen a drill.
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
    notified_at BIGINT NOT NULL,
    acknowledged_at BIGINT NOT NULL DEFAULT 0,
    acknowledged_by TEXT NOT NULL DEFAULT '',
    resolved_at BIGINT NOT NULL DEFAULT 0
);
INSERT INTO "alerts" VALUES(1,'a','changed','watch.alignment','medium','{"detail":{"bytes":0,"finding_count":1,"findings":[{"address":null,"cpu":1,"expected":"0x40000","found":"0x0","message":"differs from the baseline","severity":"medium","symbols":[]}],"name":"alignment","pack":"watch","reason":"differs from the baseline","records":2,"severity":"medium","status":"changed","title":"The alignment mask is unchanged","transient":[],"vouched_by":"baseline","withheld":[]},"marks":[5156239985262458593],"title":"Not true: The alignment mask is unchanged"}',1,15,1798209960160,1798209961752,1798209960160,1798209961738,'operator@site',0);
INSERT INTO "alerts" VALUES(2,'a','detected','watch.unprotected','high','{"detail":{"name":"unprotected","pack":"watch","ran":["write_protect","alignment"],"reason":"alignment changed","severity":"high","status":"detected","title":"Write protection is off"},"marks":[],"title":"Write protection is off"}',1,10,1798209960160,1798209961752,1798209960160,0,'',0);
CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at BIGINT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail TEXT NOT NULL
);
INSERT INTO "audit" VALUES(1,1798209959842,'site/ebe257c0','budget added','all','{"bins_per_second":40.0}');
INSERT INTO "audit" VALUES(2,1798209959842,'site/ebe257c0','bundle added','all, Linux 6.1.0-59-cloud-amd64 (f034296a)','{"digest":"bacc3727c28880e43a5022b0cc957a47bc352e01230d398005b03c0ea2ec29f2","packs":[{"name":"watch","version":"1.0.0"}]}');
INSERT INTO "audit" VALUES(3,1798209959842,'site/ebe257c0','check added','watch.alignment in all, Linux 6.1.0-59-cloud-amd64 (f034296a)','{"enabled":true,"every":"200ms","priority":0,"severity":"medium","subject":"watch.alignment"} 5463be50a7e0a4f2');
INSERT INTO "audit" VALUES(4,1798209959842,'site/ebe257c0','check added','watch.table in all, Linux 6.1.0-59-cloud-amd64 (f034296a)','{"enabled":true,"priority":0,"severity":"medium","subject":"watch.table"} 30a71b42e242d234');
INSERT INTO "audit" VALUES(5,1798209959842,'site/ebe257c0','check added','watch.write_protect in all, Linux 6.1.0-59-cloud-amd64 (f034296a)','{"enabled":true,"every":"200ms","priority":0,"severity":"critical","subject":"watch.write_protect"} 42c234b046c1f399');
INSERT INTO "audit" VALUES(6,1798209959843,'site/ebe257c0','node added','a','lab /srv/a in all');
INSERT INTO "audit" VALUES(7,1798209959843,'site/ebe257c0','setting added','alerts','{"error_after":"5m","heartbeat":"1m","recheck":"200ms","repeat":"1h","resolve_after":"300ms","silence_after":"1m"}');
INSERT INTO "audit" VALUES(8,1798209959843,'site/ebe257c0','setting added','bundle_keys','[]');
INSERT INTO "audit" VALUES(9,1798209959843,'site/ebe257c0','setting added','commands','[]');
INSERT INTO "audit" VALUES(10,1798209959843,'site/ebe257c0','setting added','key serial','1');
INSERT INTO "audit" VALUES(11,1798209959843,'site/ebe257c0','setting added','outputs','["jsonl"]');
INSERT INTO "audit" VALUES(12,1798209959843,'site/ebe257c0','setting added','parameters of all','{}');
INSERT INTO "audit" VALUES(13,1798209959843,'site/ebe257c0','setting added','refresh of all','{"on":[]}');
INSERT INTO "audit" VALUES(14,1798209959843,'site/ebe257c0','trigger added','watch.unprotected in all, Linux 6.1.0-59-cloud-amd64 (f034296a)','{"enabled":true,"every":"1s","priority":0,"severity":"high","subject":"watch.unprotected"}');
INSERT INTO "audit" VALUES(15,1798209959870,'site/ebe257c0','node enrolled','a','Linux 6.1.0-59-cloud-amd64, boot a3fc71402b8886d2fafe75976b469276, key 00eb682581ae97fd0fbcbf764888cfcb');
INSERT INTO "audit" VALUES(16,1798209959893,'rimmd','baseline first seen','watch.alignment on a','2 values, node scope');
INSERT INTO "audit" VALUES(17,1798209959895,'rimmd','baseline first seen','watch.table on a','1 values, boot scope');
INSERT INTO "audit" VALUES(18,1798209960360,'site/ebe257c0','escalation','watch.table','threat budget on every node until 2026-12-25T14:46:03Z');
INSERT INTO "audit" VALUES(19,1798209961742,'operator@site','alert acknowledged','alert 1','a drill');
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
INSERT INTO "baselines" VALUES('a','f034296a0e5850f78cdf0991205eb3ca9bce46f20ccfd86b239aa6273c832dec','','watch','alignment','5463be50a7e0a4f28f899f830f4db1bd/2cpus',X'0108000000637075302F3078300900000000000004000000000008000000637075312F30783009000000000000040000000000','first seen','rimmd',1798209959893,X'0108000000637075302F3078300900000000000004000000000008000000637075312F30783009000000000000000000000000',1798209960157);
INSERT INTO "baselines" VALUES('a','f034296a0e5850f78cdf0991205eb3ca9bce46f20ccfd86b239aa6273c832dec','a3fc71402b8886d2fafe75976b469276','watch','table','30a71b42e242d234a0aa07d84cbd51f9',X'010A0000002B30783130303033383021000000009204E0B306570DAB9B49B59D5C1A6F56812AB476E3488125F8B078785B661385','first seen','rimmd',1798209959895,X'',0);
CREATE TABLE daemons (
    id TEXT PRIMARY KEY,
    roster TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE TABLE escalations (
    node TEXT NOT NULL,
    subject TEXT NOT NULL,
    ends_at BIGINT NOT NULL,
    PRIMARY KEY (node, subject)
);
INSERT INTO "escalations" VALUES('','watch.table',1798209964353);
CREATE TABLE history (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at BIGINT NOT NULL,
    node TEXT NOT NULL,
    subject TEXT NOT NULL,
    status TEXT NOT NULL,
    detail TEXT NOT NULL
);
INSERT INTO "history" VALUES(1,1798209959896,'a','watch.write_protect','unchanged','');
INSERT INTO "history" VALUES(2,1798209959896,'a','watch.alignment','baselined','first value recorded; nothing verified yet');
INSERT INTO "history" VALUES(3,1798209959896,'a','watch.table','baselined','first value recorded; nothing verified yet');
INSERT INTO "history" VALUES(4,1798209959896,'a','watch.unprotected','error','alignment was only baselined');
INSERT INTO "history" VALUES(5,1798209960003,'a','watch.alignment','unchanged','');
INSERT INTO "history" VALUES(6,1798209960003,'a','watch.unprotected','clear','');
INSERT INTO "history" VALUES(7,1798209960160,'a','watch.alignment','changed','differs from the baseline');
INSERT INTO "history" VALUES(8,1798209960160,'a','watch.unprotected','detected','alignment changed');
INSERT INTO "history" VALUES(9,1798209960198,'a','watch.table','unchanged','');
CREATE TABLE leases (
    node TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    cost BIGINT NOT NULL
);
CREATE TABLE node_state (
    node TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (node, name)
);
INSERT INTO "node_state" VALUES('','config of site','{"budget all":"{\"bins_per_second\":40.0}","bundle all, Linux 6.1.0-59-cloud-amd64 (f034296a)":"{\"digest\":\"bacc3727c28880e43a5022b0cc957a47bc352e01230d398005b03c0ea2ec29f2\",\"packs\":[{\"name\":\"watch\",\"version\":\"1.0.0\"}]}","check watch.alignment in all, Linux 6.1.0-59-cloud-amd64 (f034296a)":"{\"enabled\":true,\"every\":\"200ms\",\"priority\":0,\"severity\":\"medium\",\"subject\":\"watch.alignment\"} 5463be50a7e0a4f2","check watch.table in all, Linux 6.1.0-59-cloud-amd64 (f034296a)":"{\"enabled\":true,\"priority\":0,\"severity\":\"medium\",\"subject\":\"watch.table\"} 30a71b42e242d234","check watch.write_protect in all, Linux 6.1.0-59-cloud-amd64 (f034296a)":"{\"enabled\":true,\"every\":\"200ms\",\"priority\":0,\"severity\":\"critical\",\"subject\":\"watch.write_protect\"} 42c234b046c1f399","node a":"lab /srv/a in all","setting alerts":"{\"error_after\":\"5m\",\"heartbeat\":\"1m\",\"recheck\":\"200ms\",\"repeat\":\"1h\",\"resolve_after\":\"300ms\",\"silence_after\":\"1m\"}","setting bundle_keys":"[]","setting commands":"[]","setting key serial":"1","setting outputs":"[\"jsonl\"]","setting parameters of all":"{}","setting refresh of all":"{\"on\":[]}","trigger watch.unprotected in all, Linux 6.1.0-59-cloud-amd64 (f034296a)":"{\"enabled\":true,\"every\":\"1s\",\"priority\":0,\"severity\":\"high\",\"subject\":\"watch.unprotected\"}"}');
INSERT INTO "node_state" VALUES('a','enrolled','Linux 6.1.0-59-cloud-amd64, boot a3fc71402b8886d2fafe75976b469276');
INSERT INTO "node_state" VALUES('a','watch','{"boot_id":"a3fc71402b8886d2fafe75976b469276","hcm_alerts":0,"rejects":0,"surplus_smis":0}');
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sink TEXT NOT NULL,
    body TEXT NOT NULL,
    due_at BIGINT NOT NULL
);
CREATE TABLE schema_version (version BIGINT NOT NULL);
INSERT INTO "schema_version" VALUES(1);
INSERT INTO "schema_version" VALUES(2);
CREATE TRIGGER audit_no_update BEFORE UPDATE ON audit
           BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE TRIGGER audit_no_delete BEFORE DELETE ON audit
           BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE UNIQUE INDEX alerts_open ON alerts (node, kind, subject) WHERE resolved_at = 0;
CREATE INDEX outbox_by_sink ON outbox (sink, id);
CREATE INDEX history_by_node ON history (node, id);
CREATE INDEX history_by_age ON history (at);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('audit',19);
INSERT INTO "sqlite_sequence" VALUES('alerts',2);
INSERT INTO "sqlite_sequence" VALUES('outbox',3);
INSERT INTO "sqlite_sequence" VALUES('history',9);
COMMIT;
