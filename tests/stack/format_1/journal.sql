-- The journal that revl 0.1.0 (commit add6ec0) wrote on booting the revl.toml beside this file.
-- The words between @ signs stand for what depends on the machine.
PRAGMA page_size = 1024;
PRAGMA journal_mode = WAL;
PRAGMA application_id = 1919252076;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE component (
    number INTEGER PRIMARY KEY, declaration TEXT NOT NULL, context INTEGER NOT NULL,
    is_emitted INTEGER NOT NULL, state TEXT NOT NULL, is_kept INTEGER NOT NULL, completed INTEGER,
    since REAL NOT NULL, pid INTEGER, pid_started INTEGER, restarts INTEGER NOT NULL,
    note TEXT NOT NULL
);
INSERT INTO "component" VALUES(0,'{"name": "data", "steps": [{"up": "mkdir data; echo \"DATA=$PWD/data\" >> \"$REVL_OUTPUT\"", "down": "note \"remove $DATA\"; rmdir \"$DATA\"", "outputs": ["DATA"]}], "fingerprint": "ead536a6b0032d5653e78d64"}',1,0,'up',1,1,1.79878773129778242109e+09,NULL,NULL,0,'');
INSERT INTO "component" VALUES(4,'{"name": "db", "needs": ["data"], "run": "exec serve db", "ready": {"kind": "log", "target": "serving"}, "restart": "always", "ports": ["DB_PORT"], "fingerprint": "725be884a94e7ca3b04477f1"}',1,0,'up',1,2,1.79878773130366230014e+09,@PID@,@STARTED@,0,'');
INSERT INTO "component" VALUES(6,'{"name": "rows", "needs": ["db"], "steps": [{"up": "echo ID=7 >> \"$REVL_OUTPUT\"", "down": "note \"drop $TABLE $ID on $DB_PORT\"", "outputs": ["ID"], "name": "schema"}, {"up": "note migrate", "idempotent": true}, {"up": "note seed", "down": "note \"unseed $GREETING $CALLERS\""}], "env": {"TABLE": "users"}, "fingerprint": "885738cc766ed6c129126fec"}',1,0,'up',1,3,1.79878773133841943741e+09,NULL,NULL,0,'');
CREATE TABLE context (id INTEGER PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "context" VALUES(1,'{"settings": {"folder": "@BASE@/project", "env": {"GREETING": "hello ${WHO}"}, "ports": ["DB_PORT"], "outputs": ["DATA", "ID"]}, "caller": {"variables": {"PATH": "@BASE@/bin:/usr/bin:/bin", "SANDBOX": "@BASE@", "WHO": "world", "CALLERS": "recorded", "REVL_STATE_DIR": "@BASE@/state", "LC_CTYPE": "C.UTF-8"}, "umask": 18, "open_files": 20000}, "fixed": {"DB_PORT": "25481", "REVL_STACK": "@STACK@"}}');
CREATE TABLE fact (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "fact" VALUES('context','1');
INSERT INTO "fact" VALUES('declared','["data", "db", "rows"]');
INSERT INTO "fact" VALUES('host','"@HOST@"');
INSERT INTO "fact" VALUES('is_changing','false');
INSERT INTO "fact" VALUES('is_supervised','true');
INSERT INTO "fact" VALUES('ports','{"DB_PORT": 25481}');
INSERT INTO "fact" VALUES('salt','"d94262801d04e68463b95cbc99c075f1"');
INSERT INTO "fact" VALUES('token','@TOKEN@');
CREATE TABLE step (
    component INTEGER, position INTEGER, phase TEXT NOT NULL, outputs TEXT,
    PRIMARY KEY (component, position)
) WITHOUT ROWID;
INSERT INTO "step" VALUES(0,0,'up-done','{"DATA": "@BASE@/project/data"}');
INSERT INTO "step" VALUES(6,0,'up-done','{"ID": "7"}');
INSERT INTO "step" VALUES(6,1,'up-done',NULL);
INSERT INTO "step" VALUES(6,2,'up-done',NULL);
COMMIT;
