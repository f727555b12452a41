-- A journal in format 1, with one run that waits for an approval. It never changes.
BEGIN TRANSACTION;
CREATE TABLE "_sqlite_migrations" (
   "id" INTEGER PRIMARY KEY,
   "migration_set" TEXT,
   "name" TEXT,
   "applied_at" TEXT
);
INSERT INTO "_sqlite_migrations" VALUES(1,'sagactl','format_1','2027-01-01 04:54:24.097104+00:00');
CREATE TABLE "batches" (
   "number" INTEGER PRIMARY KEY,
   "id" TEXT NOT NULL,
   "saga" TEXT NOT NULL,
   "digest" TEXT NOT NULL,
   "created_at" REAL NOT NULL,
   "concurrency" INTEGER NOT NULL,
   "paused" INTEGER NOT NULL
);
CREATE TABLE "definitions" (
   "number" INTEGER PRIMARY KEY,
   "fingerprint" TEXT NOT NULL,
   "body" TEXT NOT NULL
);
INSERT INTO "definitions" VALUES(1,'8504ce748c4a69abb98db528b2736835','{"file":"/sagas/s.yaml","documents":{"/sagas/s.yaml":{"name":"sample","inputs":{"api":{"type":"string"}},"defaults":{"headers":{"Authorization":"Bearer ${{ secrets.TOKEN }}"},"compensation_retry":{"attempts":1}},"steps":[{"id":"each","foreach":["a","b"],"http":{"url":"${{ inputs.api }}/${{ item }}","method":"POST"},"compensate":{"http":{"url":"${{ inputs.api }}/${{ item }}/${{ steps.each.json.id }}","method":"DELETE"}}},{"id":"gate","approval":{}}]}},"digests":{"/sagas/s.yaml":"61c72b4666af2697a64610ee38376fb6"},"secrets":["TOKEN"]}');
CREATE TABLE errors (run BIGINT NOT NULL, text TEXT NOT NULL, PRIMARY KEY (run, text)) WITHOUT ROWID;
CREATE TABLE events (
            run INTEGER NOT NULL, seq INTEGER NOT NULL, at REAL NOT NULL,
            type TEXT NOT NULL, step TEXT, data TEXT NOT NULL,
            PRIMARY KEY (run, seq)
        );
INSERT INTO "events" VALUES(1,1,1.79877926410395169258e+09,'run_started',NULL,'{}');
INSERT INTO "events" VALUES(1,2,1.79877926410395169258e+09,'step_started','each','{"items":["a","b"]}');
INSERT INTO "events" VALUES(1,3,1.79877926410395169258e+09,'attempt_started','each[0]','{"direction":"forward","attempt":1,"key":"9ab1133e-3e8e-83d9-80ad-be8491cd5b38"}');
INSERT INTO "events" VALUES(1,4,1.7987792641503765583e+09,'attempt_succeeded','each[0]','{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 04:54:24 GMT","content-length":"20"},"text":"{\"id\": \"x-TOKEN:0:41ed\"}"}}');
INSERT INTO "events" VALUES(1,5,1.7987792641503765583e+09,'step_completed','each[0]','{}');
INSERT INTO "events" VALUES(1,6,1.7987792641503765583e+09,'attempt_started','each[1]','{"direction":"forward","attempt":1,"key":"9ab1133e-3e8e-83d9-81a4-1c209cb357e1"}');
INSERT INTO "events" VALUES(1,7,1.79877926416110944748e+09,'attempt_succeeded','each[1]','{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 04:54:24 GMT","content-length":"20"},"text":"{\"id\": \"x-TOKEN:0:41ed\"}"}}');
INSERT INTO "events" VALUES(1,8,1.79877926416110944748e+09,'step_completed','each[1]','{}');
INSERT INTO "events" VALUES(1,9,1.79877926416110944748e+09,'step_completed','each','{}');
INSERT INTO "events" VALUES(1,10,1.79877926416110944748e+09,'approval_requested','gate','{"prompt":"Continue?"}');
INSERT INTO "events" VALUES(1,11,1.79877926416110944748e+09,'run_waiting',NULL,'{"until":null}');
CREATE TABLE hours (hour BIGINT NOT NULL PRIMARY KEY, run BIGINT NOT NULL) WITHOUT ROWID;
INSERT INTO "hours" VALUES(499660,1);
CREATE TABLE inbox (
            number INTEGER PRIMARY KEY AUTOINCREMENT, run INTEGER NOT NULL, request TEXT NOT NULL
        );
CREATE TABLE "locks" (
   "name" TEXT PRIMARY KEY,
   "run" INTEGER NOT NULL
);
CREATE TABLE run_counts (hour BIGINT NOT NULL, saga TEXT NOT NULL, status TEXT NOT NULL,
        count BIGINT NOT NULL, PRIMARY KEY (hour, saga, status)) WITHOUT ROWID;
CREATE TABLE runs (
            number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL, saga TEXT NOT NULL,
            definition INTEGER NOT NULL, inputs TEXT NOT NULL, trace_id TEXT NOT NULL,
            created_at REAL NOT NULL, updated_at REAL NOT NULL, status TEXT NOT NULL, error TEXT,
            due_at REAL, key TEXT, lock TEXT, batch INTEGER, line INTEGER,
            is_drill INTEGER NOT NULL, owner TEXT, epoch INTEGER NOT NULL
        );
INSERT INTO "runs" VALUES(1,'karh6fhyhrys','sample',1,'{"api":"API_URL"}','9ab1133e3e8e3d98a38e27c8f797685c',1.79877926410115385056e+09,1.79877926416110944748e+09,'waiting',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,1);
CREATE TABLE step_counts (day BIGINT NOT NULL, saga TEXT NOT NULL, step TEXT NOT NULL,
        measure TEXT NOT NULL, bucket BIGINT NOT NULL, count BIGINT NOT NULL,
        PRIMARY KEY (day, saga, step, measure, bucket)) WITHOUT ROWID;
INSERT INTO "step_counts" VALUES(20819,'sample','each[*]','completed',14,1);
INSERT INTO "step_counts" VALUES(20819,'sample','each[*]','completed',23,1);
CREATE TABLE terms (term BIGINT NOT NULL, run BIGINT NOT NULL, PRIMARY KEY (term, run)) WITHOUT ROWID;
INSERT INTO "terms" VALUES(-2696707479082305119,1);
CREATE TABLE used_keys (key TEXT NOT NULL, saga TEXT NOT NULL, id TEXT NOT NULL, inputs TEXT NOT NULL,
        status TEXT NOT NULL, PRIMARY KEY (key, saga)) WITHOUT ROWID;
CREATE UNIQUE INDEX "idx__sqlite_migrations_migration_set_name"
    ON "_sqlite_migrations" ("migration_set", "name");
CREATE INDEX "idx_definitions_fingerprint"
    ON "definitions" ("fingerprint");
CREATE UNIQUE INDEX "idx_runs_id"
    ON "runs" ("id");
CREATE INDEX "idx_runs_status"
    ON "runs" ("status");
CREATE INDEX "idx_runs_saga"
    ON "runs" ("saga");
CREATE UNIQUE INDEX runs_by_key ON runs (key, saga) WHERE key IS NOT NULL;
CREATE INDEX runs_by_batch ON runs (batch) WHERE batch IS NOT NULL;
CREATE UNIQUE INDEX "idx_batches_id"
    ON "batches" ("id");
CREATE INDEX "idx_batches_digest"
    ON "batches" ("digest");
CREATE TRIGGER events_never_change BEFORE UPDATE ON events
        BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',1);
COMMIT;
PRAGMA application_id = 1396787009;
PRAGMA user_version = 1;
