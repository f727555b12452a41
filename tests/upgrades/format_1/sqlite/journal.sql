BEGIN TRANSACTION;
CREATE TABLE "_sqlite_migrations" (
   "id" INTEGER PRIMARY KEY,
   "migration_set" TEXT,
   "name" TEXT,
   "applied_at" TEXT
);
INSERT INTO "_sqlite_migrations" VALUES(1,'sagactl','format_1','2027-01-01 22:43:41.721822+00:00');
CREATE TABLE "batches" (
   "number" INTEGER PRIMARY KEY,
   "id" TEXT NOT NULL,
   "saga" TEXT NOT NULL,
   "digest" TEXT NOT NULL,
   "created_at" REAL NOT NULL,
   "concurrency" INTEGER NOT NULL,
   "paused" INTEGER NOT NULL
);
INSERT INTO "batches" VALUES(1,'vmn67ngz9bjg','recorded','4b0daf839bb2a5b1ba2593ab6be8cf44f96c303cf0037637c9b7b453675db101',1.79884342440595602989e+09,16,0);
CREATE TABLE "definitions" (
   "number" INTEGER PRIMARY KEY,
   "fingerprint" TEXT NOT NULL,
   "body" TEXT NOT NULL
);
INSERT INTO "definitions" VALUES(1,'e81002aa264fd1eb0d3e7499b3c8edfb','{"file":"/tmp/recorded-saga/saga.yaml","documents":{"/tmp/recorded-saga/saga.yaml":{"name":"recorded","inputs":{"case":{"type":"string"}},"secrets":["KEY"],"defaults":{"retry":{"backoff":"10ms"},"compensation_retry":{"attempts":1}},"steps":[{"id":"key","shell":"echo \"$KEY\"","compensate":{"shell":"printf %s \"$ECHOED\" > \"$INPUT_CASE.key\"","env":{"ECHOED":"${{ steps.key.stdout }}"}}},{"id":"password","when":"inputs.case == ''sensitive''","exec":["expr","123456789","*","7"],"sensitive":true,"compensate":{"shell":"printf %s \"$MADE\" > \"$INPUT_CASE.password\"","env":{"MADE":"${{ steps.password.stdout }}"}}},{"id":"room","http":{"method":"POST","url":"${{ secrets.API }}/${{ inputs.case }}/rooms"},"compensate":{"http":{"method":"DELETE","url":"${{ secrets.API }}/${{ inputs.case }}/rooms/${{ steps.room.json.id }}"}}},{"id":"file","shell":"echo made >> \"$INPUT_CASE.file\"\nwhile [ -e \"$INPUT_CASE.hold\" ]; do sleep 0.05; done\n[ \"$INPUT_CASE\" != halfway ]\necho printed\n","compensate":{"shell":"echo \"undone $PRINTED\" >> \"$INPUT_CASE.file\"","env":{"PRINTED":"${{ steps.file.stdout | default(''blind'') }}"}}},{"id":"cars","foreach":["small"],"http":{"method":"POST","url":"${{ secrets.API }}/${{ inputs.case }}/cars"},"compensate":{"http":{"method":"DELETE","url":"${{ secrets.API }}/${{ inputs.case }}/cars/${{ step.key }}"}}},{"id":"gate","when":"inputs.case in [''paused'', ''sensitive'']","http":{"url":"${{ secrets.API }}/${{ inputs.case }}/gate"},"on_failure":"pause"},{"id":"go","when":"inputs.case == ''waiting''","approval":{"prompt":"Go on?"}}],"outputs":{"room":"${{ steps.room.json.id }}"}}},"digests":{"/tmp/recorded-saga/saga.yaml":"3852c3957c6cc68828b2f1dcc14411d3"},"secrets":["API","KEY"]}');
CREATE TABLE errors (run BIGINT NOT NULL, text TEXT NOT NULL, PRIMARY KEY (run, text)) WITHOUT ROWID;
INSERT INTO "errors" VALUES(2,'room: http 504 gateway timeout');
INSERT INTO "errors" VALUES(3,'cars[0]: http 422 unprocessable entity');
INSERT INTO "errors" VALUES(4,'file: exit 1');
INSERT INTO "errors" VALUES(5,'cars[0]: http 409 conflict');
INSERT INTO "errors" VALUES(5,'cars[0]: http 503 service unavailable');
INSERT INTO "errors" VALUES(6,'cars[0]: http 422 unprocessable entity');
INSERT INTO "errors" VALUES(6,'cars[0]: http 422 unprocessable entity; stuck at room: http 500 internal server error');
INSERT INTO "errors" VALUES(6,'room: http 500 internal server error');
INSERT INTO "errors" VALUES(7,'gate: http 403 forbidden');
INSERT INTO "errors" VALUES(8,'gate: http 403 forbidden');
INSERT INTO "errors" VALUES(12,'cars[0]: http 422 unprocessable entity');
CREATE TABLE events (
            run INTEGER NOT NULL, seq INTEGER NOT NULL, at REAL NOT NULL,
            type TEXT NOT NULL, step TEXT, data TEXT NOT NULL,
            PRIMARY KEY (run, seq)
        );
INSERT INTO "events" VALUES(1,1,1.79884342172555470467e+09,'run_started',NULL,'{}');
INSERT INTO "events" VALUES(1,2,1.79884342172555470467e+09,'attempt_started','key','{"direction":"forward","attempt":1,"key":"97bed4b1-2d4b-8485-8b66-294be6744bdc","site":"3b922769"}');
INSERT INTO "events" VALUES(1,3,1.79884342173634552956e+09,'attempt_succeeded','key','{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO "events" VALUES(1,4,1.79884342173634552956e+09,'step_completed','key','{}');
INSERT INTO "events" VALUES(1,5,1.79884342173634552956e+09,'step_skipped','password','{}');
INSERT INTO "events" VALUES(1,6,1.79884342173634552956e+09,'attempt_started','room','{"direction":"forward","attempt":1,"key":"97bed4b1-2d4b-8485-8dfc-2bec5d7bc7b7"}');
INSERT INTO "events" VALUES(1,7,1.79884342179077792168e+09,'attempt_succeeded','room','{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:41 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO "events" VALUES(1,8,1.79884342179077792168e+09,'step_completed','room','{}');
INSERT INTO "events" VALUES(1,9,1.79884342179077792168e+09,'attempt_started','file','{"direction":"forward","attempt":1,"key":"97bed4b1-2d4b-8485-843f-5e92ea875e38","site":"3b922769"}');
INSERT INTO "events" VALUES(1,10,1.79884342179515600204e+09,'attempt_succeeded','file','{"result":{"exit_code":0,"stdout":"printed","stderr":""}}');
INSERT INTO "events" VALUES(1,11,1.79884342179515600204e+09,'step_completed','file','{}');
INSERT INTO "events" VALUES(1,12,1.79884342179515600204e+09,'step_started','cars','{"items":["small"]}');
INSERT INTO "events" VALUES(1,13,1.79884342179515600204e+09,'attempt_started','cars[0]','{"direction":"forward","attempt":1,"key":"97bed4b1-2d4b-8485-8311-f559073651a4"}');
INSERT INTO "events" VALUES(1,14,1.79884342179707479477e+09,'attempt_succeeded','cars[0]','{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:41 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO "events" VALUES(1,15,1.79884342179707479477e+09,'step_completed','cars[0]','{}');
INSERT INTO "events" VALUES(1,16,1.79884342179707479477e+09,'step_completed','cars','{}');
INSERT INTO "events" VALUES(1,17,1.79884342179707479477e+09,'step_skipped','gate','{}');
INSERT INTO "events" VALUES(1,18,1.79884342179707479477e+09,'step_skipped','go','{}');
INSERT INTO "events" VALUES(1,19,1.79884342179707479477e+09,'run_completed',NULL,'{"outputs":{"room":"r7"}}');
INSERT INTO "events" VALUES(2,1,1.79884342193743491173e+09,'run_started',NULL,'{}');
INSERT INTO "events" VALUES(2,2,1.79884342193743491173e+09,'attempt_started','key','{"direction":"forward","attempt":1,"key":"29032ca4-6fdc-80ca-8339-a033358dc906","site":"3b922769"}');
INSERT INTO "events" VALUES(2,3,1.79884342194682788849e+09,'attempt_succeeded','key','{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO "events" VALUES(2,4,1.79884342194682788849e+09,'step_completed','key','{}');
INSERT INTO "events" VALUES(2,5,1.79884342194682788849e+09,'step_skipped','password','{}');
INSERT INTO "events" VALUES(2,6,1.79884342194682788849e+09,'attempt_started','room','{"direction":"forward","attempt":1,"key":"29032ca4-6fdc-80ca-8d1a-4f09c05d90aa"}');
INSERT INTO "events" VALUES(2,7,1.79884342199642968178e+09,'attempt_in_doubt','room','{"result":{"status":504,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:41 GMT","content-length":"0"},"text":""},"error":"HTTP 504 Gateway Timeout","retryable":true}');
INSERT INTO "events" VALUES(2,8,1.79884342199642968178e+09,'step_waiting','room','{"until":1798843422.0048838,"reason":"backoff"}');
INSERT INTO "events" VALUES(2,9,1.79884342200492715836e+09,'attempt_started','room','{"direction":"forward","attempt":2,"key":"29032ca4-6fdc-80ca-8d1a-4f09c05d90aa"}');
INSERT INTO "events" VALUES(2,10,1.79884342200648117065e+09,'attempt_succeeded','room','{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:42 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO "events" VALUES(2,11,1.79884342200648117065e+09,'step_completed','room','{}');
INSERT INTO "events" VALUES(2,12,1.79884342200648117065e+09,'attempt_started','file','{"direction":"forward","attempt":1,"key":"29032ca4-6fdc-80ca-8962-f9e5dbe05daa","site":"3b922769"}');
INSERT INTO "events" VALUES(2,13,1.7988434220101172924e+09,'attempt_succeeded','file','{"result":{"exit_code":0,"stdout":"printed","stderr":""}}');
INSERT INTO "events" VALUES(2,14,1.7988434220101172924e+09,'step_completed','file','{}');
INSERT INTO "events" VALUES(2,15,1.7988434220101172924e+09,'step_started','cars','{"items":["small"]}');
INSERT INTO "events" VALUES(2,16,1.7988434220101172924e+09,'attempt_started','cars[0]','{"direction":"forward","attempt":1,"key":"29032ca4-6fdc-80ca-886d-942f56f68a3f"}');
INSERT INTO "events" VALUES(2,17,1.79884342201175022125e+09,'attempt_succeeded','cars[0]','{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:42 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO "events" VALUES(2,18,1.79884342201175022125e+09,'step_completed','cars[0]','{}');
INSERT INTO "events" VALUES(2,19,1.79884342201175022125e+09,'step_completed','cars','{}');
INSERT INTO "events" VALUES(2,20,1.79884342201175022125e+09,'step_skipped','gate','{}');
INSERT INTO "events" VALUES(2,21,1.79884342201175022125e+09,'step_skipped','go','{}');
INSERT INTO "events" VALUES(2,22,1.79884342201175022125e+09,'run_completed',NULL,'{"outputs":{"room":"r7"}}');
INSERT INTO "events" VALUES(3,1,1.7988434221243789196e+09,'run_started',NULL,'{}');
INSERT INTO "events" VALUES(3,2,1.7988434221243789196e+09,'attempt_started','key','{"direction":"forward","attempt":1,"key":"0b0ebcd0-a8c4-8aa5-8897-508ecbae5572","site":"3b922769"}');
INSERT INTO "events" VALUES(3,3,1.7988434221340072155e+09,'attempt_succeeded','key','{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO "events" VALUES(3,4,1.7988434221340072155e+09,'step_completed','key','{}');
INSERT INTO "events" VALUES(3,5,1.7988434221340072155e+09,'step_skipped','password','{}');
INSERT INTO "events" VALUES(3,6,1.7988434221340072155e+09,'attempt_started','room','{"direction":"forward","attempt":1,"key":"0b0ebcd0-a8c4-8aa5-8be7-f0247ed47e02"}');
INSERT INTO "events" VALUES(3,7,1.79884342218162584305e+09,'attempt_succeeded','room','{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:42 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO "events" VALUES(3,8,1.79884342218162584305e+09,'step_completed','room','{}');
INSERT INTO "events" VALUES(3,9,1.79884342218162584305e+09,'attempt_started','file','{"direction":"forward","attempt":1,"key":"0b0ebcd0-a8c4-8aa5-8e9f-1f20f1856971","site":"3b922769"}');
INSERT INTO "events" VALUES(3,10,1.79884342218564271927e+09,'attempt_succeeded','file','{"result":{"exit_code":0,"stdout":"printed","stderr":""}}');
INSERT INTO "events" VALUES(3,11,1.79884342218564271927e+09,'step_completed','file','{}');
INSERT INTO "events" VALUES(3,12,1.79884342218564271927e+09,'step_started','cars','{"items":["small"]}');
INSERT INTO "events" VALUES(3,13,1.79884342218564271927e+09,'attempt_started','cars[0]','{"direction":"forward","attempt":1,"key":"0b0ebcd0-a8c4-8aa5-88f9-1909eaa669a1"}');
INSERT INTO "events" VALUES(3,14,1.79884342218753838539e+09,'attempt_failed','cars[0]','{"result":{"status":422,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:42 GMT","content-length":"0"},"text":""},"error":"HTTP 422 Unprocessable Entity"}');
INSERT INTO "events" VALUES(3,15,1.79884342218753838539e+09,'step_failed','cars[0]','{"error":"HTTP 422 Unprocessable Entity","then":"compensate","tolerated":false}');
INSERT INTO "events" VALUES(3,16,1.79884342218753838539e+09,'run_halted',NULL,'{"then":"compensate"}');
INSERT INTO "events" VALUES(3,17,1.79884342218753838539e+09,'step_failed','cars','{"error":null,"then":"compensate","tolerated":false}');
INSERT INTO "events" VALUES(3,18,1.79884342218753838539e+09,'run_compensating',NULL,'{}');
INSERT INTO "events" VALUES(3,19,1.79884342218753838539e+09,'step_compensating','file','{}');
INSERT INTO "events" VALUES(3,20,1.79884342218753838539e+09,'attempt_started','file','{"direction":"compensation","attempt":1,"key":"0b0ebcd0-a8c4-8aa5-88b3-f0fb4ae4e381","site":"3b922769"}');
INSERT INTO "events" VALUES(3,21,1.79884342219233870506e+09,'attempt_succeeded','file','{"result":{"exit_code":0,"stdout":"","stderr":""}}');
INSERT INTO "events" VALUES(3,22,1.79884342219233870506e+09,'step_compensated','file','{}');
INSERT INTO "events" VALUES(3,23,1.79884342219233870506e+09,'step_compensating','room','{}');
INSERT INTO "events" VALUES(3,24,1.79884342219233870506e+09,'attempt_started','room','{"direction":"compensation","attempt":1,"key":"0b0ebcd0-a8c4-8aa5-897f-e09eef6a0e68"}');
INSERT INTO "events" VALUES(3,25,1.79884342219399857521e+09,'attempt_succeeded','room','{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:42 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO "events" VALUES(3,26,1.79884342219399857521e+09,'step_compensated','room','{}');
INSERT INTO "events" VALUES(3,27,1.79884342219399857521e+09,'step_compensating','key','{}');
INSERT INTO "events" VALUES(3,28,1.79884342219399857521e+09,'attempt_started','key','{"direction":"compensation","attempt":1,"key":"0b0ebcd0-a8c4-8aa5-88f1-ed2c2e150fd5","site":"3b922769"}');
INSERT INTO "events" VALUES(3,29,1.79884342219702529907e+09,'attempt_succeeded','key','{"result":{"exit_code":0,"stdout":"","stderr":""}}');
INSERT INTO "events" VALUES(3,30,1.79884342219702529907e+09,'step_compensated','key','{}');
INSERT INTO "events" VALUES(3,31,1.79884342219702529907e+09,'run_compensated',NULL,'{}');
INSERT INTO "events" VALUES(4,1,1.79884342231933164597e+09,'run_started',NULL,'{}');
INSERT INTO "events" VALUES(4,2,1.79884342231933164597e+09,'attempt_started','key','{"direction":"forward","attempt":1,"key":"deba628d-87de-8314-8ac1-4344d3331e64","site":"3b922769"}');
INSERT INTO "events" VALUES(4,3,1.79884342232911491394e+09,'attempt_succeeded','key','{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO "events" VALUES(4,4,1.79884342232911491394e+09,'step_completed','key','{}');
INSERT INTO "events" VALUES(4,5,1.79884342232911491394e+09,'step_skipped','password','{}');
INSERT INTO "events" VALUES(4,6,1.79884342232911491394e+09,'attempt_started','room','{"direction":"forward","attempt":1,"key":"deba628d-87de-8314-8472-e0dd00806da8"}');
INSERT INTO "events" VALUES(4,7,1.79884342237668967247e+09,'attempt_succeeded','room','{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:42 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO "events" VALUES(4,8,1.79884342237668967247e+09,'step_completed','room','{}');
INSERT INTO "events" VALUES(4,9,1.79884342237668967247e+09,'attempt_started','file','{"direction":"forward","attempt":1,"key":"deba628d-87de-8314-85ec-1a77757e641c","site":"3b922769"}');
INSERT INTO "events" VALUES(4,10,1.79884342238023495674e+09,'attempt_failed','file','{"result":{"exit_code":1,"stdout":"","stderr":""},"error":"exit 1","retryable":true}');
INSERT INTO "events" VALUES(4,11,1.79884342238023495674e+09,'step_failed','file','{"error":"exit 1","then":"compensate","tolerated":false}');
INSERT INTO "events" VALUES(4,12,1.79884342238023495674e+09,'run_halted',NULL,'{"then":"compensate"}');
INSERT INTO "events" VALUES(4,13,1.79884342238023495674e+09,'run_compensating',NULL,'{}');
INSERT INTO "events" VALUES(4,14,1.79884342238023495674e+09,'step_compensating','room','{}');
INSERT INTO "events" VALUES(4,15,1.79884342238023495674e+09,'attempt_started','room','{"direction":"compensation","attempt":1,"key":"deba628d-87de-8314-89a7-6107a5027561"}');
INSERT INTO "events" VALUES(4,16,1.79884342238210296631e+09,'attempt_succeeded','room','{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:42 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO "events" VALUES(4,17,1.79884342238210296631e+09,'step_compensated','room','{}');
INSERT INTO "events" VALUES(4,18,1.79884342238210296631e+09,'step_compensating','key','{}');
INSERT INTO "events" VALUES(4,19,1.79884342238210296631e+09,'attempt_started','key','{"direction":"compensation","attempt":1,"key":"deba628d-87de-8314-85d5-d46821c6b879","site":"3b922769"}');
INSERT INTO "events" VALUES(4,20,1.79884342238498258591e+09,'attempt_succeeded','key','{"result":{"exit_code":0,"stdout":"","stderr":""}}');
INSERT INTO "events" VALUES(4,21,1.79884342238498258591e+09,'step_compensated','key','{}');
INSERT INTO "events" VALUES(4,22,1.79884342238498258591e+09,'run_compensated',NULL,'{}');
INSERT INTO "events" VALUES(5,1,1.79884342249068164825e+09,'run_started',NULL,'{}');
INSERT INTO "events" VALUES(5,2,1.79884342249068164825e+09,'attempt_started','key','{"direction":"forward","attempt":1,"key":"449e3379-5b20-8f44-8038-80be1e490025","site":"3b922769"}');
INSERT INTO "events" VALUES(5,3,1.7988434225003619194e+09,'attempt_succeeded','key','{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO "events" VALUES(5,4,1.7988434225003619194e+09,'step_completed','key','{}');
INSERT INTO "events" VALUES(5,5,1.7988434225003619194e+09,'step_skipped','password','{}');
INSERT INTO "events" VALUES(5,6,1.7988434225003619194e+09,'attempt_started','room','{"direction":"forward","attempt":1,"key":"449e3379-5b20-8f44-8e2f-54c55b7619c6"}');
INSERT INTO "events" VALUES(5,7,1.79884342254994916916e+09,'attempt_succeeded','room','{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:42 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO "events" VALUES(5,8,1.79884342254994916916e+09,'step_completed','room','{}');
INSERT INTO "events" VALUES(5,9,1.79884342254994916916e+09,'attempt_started','file','{"direction":"forward","attempt":1,"key":"449e3379-5b20-8f44-80e4-68e8d2965f63","site":"3b922769"}');
INSERT INTO "events" VALUES(5,10,1.79884342255394792557e+09,'attempt_succeeded','file','{"result":{"exit_code":0,"stdout":"printed","stderr":""}}');
INSERT INTO "events" VALUES(5,11,1.79884342255394792557e+09,'step_completed','file','{}');
INSERT INTO "events" VALUES(5,12,1.79884342255394792557e+09,'step_started','cars','{"items":["small"]}');
INSERT INTO "events" VALUES(5,13,1.79884342255394792557e+09,'attempt_started','cars[0]','{"direction":"forward","attempt":1,"key":"449e3379-5b20-8f44-8d7c-f5256497ef2c"}');
INSERT INTO "events" VALUES(5,14,1.79884342255625939369e+09,'attempt_in_doubt','cars[0]','{"result":{"status":503,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:42 GMT","content-length":"0"},"text":""},"error":"HTTP 503 Service Unavailable","retryable":true}');
INSERT INTO "events" VALUES(5,15,1.79884342255625939369e+09,'step_waiting','cars[0]','{"until":1798843422.5657685,"reason":"backoff"}');
INSERT INTO "events" VALUES(5,16,1.79884342256615829468e+09,'attempt_started','cars[0]','{"direction":"forward","attempt":2,"key":"449e3379-5b20-8f44-8d7c-f5256497ef2c"}');
INSERT INTO "events" VALUES(5,17,1.79884342256774640083e+09,'attempt_in_doubt','cars[0]','{"result":{"status":409,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:42 GMT","content-length":"0"},"text":""},"error":"HTTP 409 Conflict","retryable":true}');
INSERT INTO "events" VALUES(5,18,1.79884342256774640083e+09,'step_waiting','cars[0]','{"until":1798843422.5840867,"reason":"backoff"}');
INSERT INTO "events" VALUES(5,19,1.79884342258458328247e+09,'attempt_started','cars[0]','{"direction":"forward","attempt":3,"key":"449e3379-5b20-8f44-8d7c-f5256497ef2c"}');
INSERT INTO "events" VALUES(5,20,1.79884342258617377281e+09,'attempt_in_doubt','cars[0]','{"result":{"status":409,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:42 GMT","content-length":"0"},"text":""},"error":"HTTP 409 Conflict","retryable":true}');
INSERT INTO "events" VALUES(5,21,1.79884342258617377281e+09,'step_waiting','cars[0]','{"until":1798843422.6184077,"reason":"backoff"}');
INSERT INTO "events" VALUES(5,22,1.79884342261916255951e+09,'attempt_started','cars[0]','{"direction":"forward","attempt":4,"key":"449e3379-5b20-8f44-8d7c-f5256497ef2c"}');
INSERT INTO "events" VALUES(5,23,1.79884342262092256546e+09,'attempt_in_doubt','cars[0]','{"result":{"status":409,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:42 GMT","content-length":"0"},"text":""},"error":"HTTP 409 Conflict","retryable":true}');
INSERT INTO "events" VALUES(5,24,1.79884342262092256546e+09,'step_waiting','cars[0]','{"until":1798843422.6838694,"reason":"backoff"}');
INSERT INTO "events" VALUES(5,25,1.79884342268387818336e+09,'attempt_started','cars[0]','{"direction":"forward","attempt":5,"key":"449e3379-5b20-8f44-8d7c-f5256497ef2c"}');
INSERT INTO "events" VALUES(5,26,1.79884342268571925163e+09,'attempt_in_doubt','cars[0]','{"result":{"status":409,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:42 GMT","content-length":"0"},"text":""},"error":"HTTP 409 Conflict","retryable":true}');
INSERT INTO "events" VALUES(5,27,1.79884342268571925163e+09,'step_failed','cars[0]','{"error":"HTTP 409 Conflict","then":"compensate","tolerated":false}');
INSERT INTO "events" VALUES(5,28,1.79884342268571925163e+09,'run_halted',NULL,'{"then":"compensate"}');
INSERT INTO "events" VALUES(5,29,1.79884342268571925163e+09,'step_failed','cars','{"error":null,"then":"compensate","tolerated":false}');
INSERT INTO "events" VALUES(5,30,1.79884342268571925163e+09,'run_compensating',NULL,'{}');
INSERT INTO "events" VALUES(5,31,1.79884342268571925163e+09,'step_compensating','cars','{}');
INSERT INTO "events" VALUES(5,32,1.79884342268571925163e+09,'step_compensating','cars[0]','{}');
INSERT INTO "events" VALUES(5,33,1.79884342268571925163e+09,'attempt_started','cars[0]','{"direction":"compensation","attempt":1,"key":"449e3379-5b20-8f44-8a72-7bb606b37f3f"}');
INSERT INTO "events" VALUES(5,34,1.79884342268745565414e+09,'attempt_succeeded','cars[0]','{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:42 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO "events" VALUES(5,35,1.79884342268745565414e+09,'step_compensated','cars[0]','{}');
INSERT INTO "events" VALUES(5,36,1.79884342268745565414e+09,'step_compensated','cars','{}');
INSERT INTO "events" VALUES(5,37,1.79884342268745565414e+09,'step_compensating','file','{}');
INSERT INTO "events" VALUES(5,38,1.79884342268745565414e+09,'attempt_started','file','{"direction":"compensation","attempt":1,"key":"449e3379-5b20-8f44-8351-545e9fd4671d","site":"3b922769"}');
INSERT INTO "events" VALUES(5,39,1.79884342269210648537e+09,'attempt_succeeded','file','{"result":{"exit_code":0,"stdout":"","stderr":""}}');
INSERT INTO "events" VALUES(5,40,1.79884342269210648537e+09,'step_compensated','file','{}');
INSERT INTO "events" VALUES(5,41,1.79884342269210648537e+09,'step_compensating','room','{}');
INSERT INTO "events" VALUES(5,42,1.79884342269210648537e+09,'attempt_started','room','{"direction":"compensation","attempt":1,"key":"449e3379-5b20-8f44-87d3-9f4b3d2776cf"}');
INSERT INTO "events" VALUES(5,43,1.79884342269510293007e+09,'attempt_succeeded','room','{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:42 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO "events" VALUES(5,44,1.79884342269510293007e+09,'step_compensated','room','{}');
INSERT INTO "events" VALUES(5,45,1.79884342269510293007e+09,'step_compensating','key','{}');
INSERT INTO "events" VALUES(5,46,1.79884342269510293007e+09,'attempt_started','key','{"direction":"compensation","attempt":1,"key":"449e3379-5b20-8f44-89d6-04ca10ec0909","site":"3b922769"}');
INSERT INTO "events" VALUES(5,47,1.79884342269868731499e+09,'attempt_succeeded','key','{"result":{"exit_code":0,"stdout":"","stderr":""}}');
INSERT INTO "events" VALUES(5,48,1.79884342269868731499e+09,'step_compensated','key','{}');
INSERT INTO "events" VALUES(5,49,1.79884342269868731499e+09,'run_compensated',NULL,'{}');
INSERT INTO "events" VALUES(6,1,1.7988434228072977066e+09,'run_started',NULL,'{}');
INSERT INTO "events" VALUES(6,2,1.7988434228072977066e+09,'attempt_started','key','{"direction":"forward","attempt":1,"key":"5781dcf9-1c83-837d-8c06-6cc43dd65636","site":"3b922769"}');
INSERT INTO "events" VALUES(6,3,1.79884342281706523895e+09,'attempt_succeeded','key','{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO "events" VALUES(6,4,1.79884342281706523895e+09,'step_completed','key','{}');
INSERT INTO "events" VALUES(6,5,1.79884342281706523895e+09,'step_skipped','password','{}');
INSERT INTO "events" VALUES(6,6,1.79884342281706523895e+09,'attempt_started','room','{"direction":"forward","attempt":1,"key":"5781dcf9-1c83-837d-83b4-ab889dd9cd7a"}');
INSERT INTO "events" VALUES(6,7,1.79884342286695098877e+09,'attempt_succeeded','room','{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:42 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO "events" VALUES(6,8,1.79884342286695098877e+09,'step_completed','room','{}');
INSERT INTO "events" VALUES(6,9,1.79884342286695098877e+09,'attempt_started','file','{"direction":"forward","attempt":1,"key":"5781dcf9-1c83-837d-8a3e-e328ea101874","site":"3b922769"}');
INSERT INTO "events" VALUES(6,10,1.79884342287092256546e+09,'attempt_succeeded','file','{"result":{"exit_code":0,"stdout":"printed","stderr":""}}');
INSERT INTO "events" VALUES(6,11,1.79884342287092256546e+09,'step_completed','file','{}');
INSERT INTO "events" VALUES(6,12,1.79884342287092256546e+09,'step_started','cars','{"items":["small"]}');
INSERT INTO "events" VALUES(6,13,1.79884342287092256546e+09,'attempt_started','cars[0]','{"direction":"forward","attempt":1,"key":"5781dcf9-1c83-837d-8d10-152f08fa0a05"}');
INSERT INTO "events" VALUES(6,14,1.7988434228728325367e+09,'attempt_failed','cars[0]','{"result":{"status":422,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:42 GMT","content-length":"0"},"text":""},"error":"HTTP 422 Unprocessable Entity"}');
INSERT INTO "events" VALUES(6,15,1.7988434228728325367e+09,'step_failed','cars[0]','{"error":"HTTP 422 Unprocessable Entity","then":"compensate","tolerated":false}');
INSERT INTO "events" VALUES(6,16,1.7988434228728325367e+09,'run_halted',NULL,'{"then":"compensate"}');
INSERT INTO "events" VALUES(6,17,1.7988434228728325367e+09,'step_failed','cars','{"error":null,"then":"compensate","tolerated":false}');
INSERT INTO "events" VALUES(6,18,1.7988434228728325367e+09,'run_compensating',NULL,'{}');
INSERT INTO "events" VALUES(6,19,1.7988434228728325367e+09,'step_compensating','file','{}');
INSERT INTO "events" VALUES(6,20,1.7988434228728325367e+09,'attempt_started','file','{"direction":"compensation","attempt":1,"key":"5781dcf9-1c83-837d-8b4b-722ee25a1e1a","site":"3b922769"}');
INSERT INTO "events" VALUES(6,21,1.79884342287760210037e+09,'attempt_succeeded','file','{"result":{"exit_code":0,"stdout":"","stderr":""}}');
INSERT INTO "events" VALUES(6,22,1.79884342287760210037e+09,'step_compensated','file','{}');
INSERT INTO "events" VALUES(6,23,1.79884342287760210037e+09,'step_compensating','room','{}');
INSERT INTO "events" VALUES(6,24,1.79884342287760210037e+09,'attempt_started','room','{"direction":"compensation","attempt":1,"key":"5781dcf9-1c83-837d-885d-6dd0e0c7ad5e"}');
INSERT INTO "events" VALUES(6,25,1.79884342287928748131e+09,'attempt_in_doubt','room','{"result":{"status":500,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:42 GMT","content-length":"0"},"text":""},"error":"HTTP 500 Internal Server Error","retryable":true}');
INSERT INTO "events" VALUES(6,26,1.79884342287928748131e+09,'step_stuck','room','{"error":"HTTP 500 Internal Server Error","holds":true}');
INSERT INTO "events" VALUES(6,27,1.79884342287928748131e+09,'run_stuck',NULL,'{"retry_at":1798843722.8792875}');
INSERT INTO "events" VALUES(7,1,1.79884342298519039154e+09,'run_started',NULL,'{}');
INSERT INTO "events" VALUES(7,2,1.79884342298519039154e+09,'attempt_started','key','{"direction":"forward","attempt":1,"key":"c7ea8f6f-b068-8ce2-8e02-5a72e7d1bdaa","site":"3b922769"}');
INSERT INTO "events" VALUES(7,3,1.79884342299471259117e+09,'attempt_succeeded','key','{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO "events" VALUES(7,4,1.79884342299471259117e+09,'step_completed','key','{}');
INSERT INTO "events" VALUES(7,5,1.79884342299471259117e+09,'step_skipped','password','{}');
INSERT INTO "events" VALUES(7,6,1.79884342299471259117e+09,'attempt_started','room','{"direction":"forward","attempt":1,"key":"c7ea8f6f-b068-8ce2-8e5a-ded2d31846e3"}');
INSERT INTO "events" VALUES(7,7,1.79884342304181170464e+09,'attempt_succeeded','room','{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:43 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO "events" VALUES(7,8,1.79884342304181170464e+09,'step_completed','room','{}');
INSERT INTO "events" VALUES(7,9,1.79884342304181170464e+09,'attempt_started','file','{"direction":"forward","attempt":1,"key":"c7ea8f6f-b068-8ce2-856b-ca4bb8472927","site":"3b922769"}');
INSERT INTO "events" VALUES(7,10,1.79884342304553222656e+09,'attempt_succeeded','file','{"result":{"exit_code":0,"stdout":"printed","stderr":""}}');
INSERT INTO "events" VALUES(7,11,1.79884342304553222656e+09,'step_completed','file','{}');
INSERT INTO "events" VALUES(7,12,1.79884342304553222656e+09,'step_started','cars','{"items":["small"]}');
INSERT INTO "events" VALUES(7,13,1.79884342304553222656e+09,'attempt_started','cars[0]','{"direction":"forward","attempt":1,"key":"c7ea8f6f-b068-8ce2-8555-1416767c341b"}');
INSERT INTO "events" VALUES(7,14,1.79884342304725408554e+09,'attempt_succeeded','cars[0]','{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:43 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO "events" VALUES(7,15,1.79884342304725408554e+09,'step_completed','cars[0]','{}');
INSERT INTO "events" VALUES(7,16,1.79884342304725408554e+09,'step_completed','cars','{}');
INSERT INTO "events" VALUES(7,17,1.79884342304725408554e+09,'attempt_started','gate','{"direction":"forward","attempt":1,"key":"c7ea8f6f-b068-8ce2-88fe-5306671ae83d"}');
INSERT INTO "events" VALUES(7,18,1.79884342304949831963e+09,'attempt_failed','gate','{"result":{"status":403,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:43 GMT","content-length":"0"},"text":""},"error":"HTTP 403 Forbidden"}');
INSERT INTO "events" VALUES(7,19,1.79884342304949831963e+09,'step_failed','gate','{"error":"HTTP 403 Forbidden","then":"pause","tolerated":false}');
INSERT INTO "events" VALUES(7,20,1.79884342304949831963e+09,'run_paused',NULL,'{}');
INSERT INTO "events" VALUES(8,1,1.79884342318939971924e+09,'run_started',NULL,'{}');
INSERT INTO "events" VALUES(8,2,1.79884342318939971924e+09,'attempt_started','key','{"direction":"forward","attempt":1,"key":"8ec52424-9c38-8024-87b5-1803193c1154","site":"3b922769"}');
INSERT INTO "events" VALUES(8,3,1.79884342319933724403e+09,'attempt_succeeded','key','{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO "events" VALUES(8,4,1.79884342319933724403e+09,'step_completed','key','{}');
INSERT INTO "events" VALUES(8,5,1.79884342319933724403e+09,'attempt_started','password','{"direction":"forward","attempt":1,"key":"8ec52424-9c38-8024-8311-fd1756d9b724","site":"3b922769"}');
INSERT INTO "events" VALUES(8,6,1.79884342322317457199e+09,'attempt_succeeded','password','{"result":{"exit_code":0,"stdout":"864197523","stderr":""},"sensitive":true}');
INSERT INTO "events" VALUES(8,7,1.79884342322317457199e+09,'step_completed','password','{}');
INSERT INTO "events" VALUES(8,8,1.79884342322317457199e+09,'attempt_started','room','{"direction":"forward","attempt":1,"key":"8ec52424-9c38-8024-83b5-1caad44bd31a"}');
INSERT INTO "events" VALUES(8,9,1.79884342325214767456e+09,'attempt_succeeded','room','{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:43 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO "events" VALUES(8,10,1.79884342325214767456e+09,'step_completed','room','{}');
INSERT INTO "events" VALUES(8,11,1.79884342325214767456e+09,'attempt_started','file','{"direction":"forward","attempt":1,"key":"8ec52424-9c38-8024-8448-ab8b0b21a34e","site":"3b922769"}');
INSERT INTO "events" VALUES(8,12,1.79884342325580143929e+09,'attempt_succeeded','file','{"result":{"exit_code":0,"stdout":"printed","stderr":""}}');
INSERT INTO "events" VALUES(8,13,1.79884342325580143929e+09,'step_completed','file','{}');
INSERT INTO "events" VALUES(8,14,1.79884342325580143929e+09,'step_started','cars','{"items":["small"]}');
INSERT INTO "events" VALUES(8,15,1.79884342325580143929e+09,'attempt_started','cars[0]','{"direction":"forward","attempt":1,"key":"8ec52424-9c38-8024-81e5-27bd99e4e908"}');
INSERT INTO "events" VALUES(8,16,1798843423.25761,'attempt_succeeded','cars[0]','{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:43 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO "events" VALUES(8,17,1798843423.25761,'step_completed','cars[0]','{}');
INSERT INTO "events" VALUES(8,18,1798843423.25761,'step_completed','cars','{}');
INSERT INTO "events" VALUES(8,19,1798843423.25761,'attempt_started','gate','{"direction":"forward","attempt":1,"key":"8ec52424-9c38-8024-894f-b2074be8088a"}');
INSERT INTO "events" VALUES(8,20,1.79884342326017189026e+09,'attempt_failed','gate','{"result":{"status":403,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:43 GMT","content-length":"0"},"text":""},"error":"HTTP 403 Forbidden"}');
INSERT INTO "events" VALUES(8,21,1.79884342326017189026e+09,'step_failed','gate','{"error":"HTTP 403 Forbidden","then":"pause","tolerated":false}');
INSERT INTO "events" VALUES(8,22,1.79884342326017189026e+09,'run_paused',NULL,'{}');
INSERT INTO "events" VALUES(9,1,1.79884342336930370331e+09,'run_started',NULL,'{}');
INSERT INTO "events" VALUES(9,2,1.79884342336930370331e+09,'attempt_started','key','{"direction":"forward","attempt":1,"key":"55d848ab-b42b-810f-8e0e-5ef3998447f7","site":"3b922769"}');
INSERT INTO "events" VALUES(9,3,1.79884342337901735306e+09,'attempt_succeeded','key','{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO "events" VALUES(9,4,1.79884342337901735306e+09,'step_completed','key','{}');
INSERT INTO "events" VALUES(9,5,1.79884342337901735306e+09,'step_skipped','password','{}');
INSERT INTO "events" VALUES(9,6,1.79884342337901735306e+09,'attempt_started','room','{"direction":"forward","attempt":1,"key":"55d848ab-b42b-810f-834f-61c3758a0bfc"}');
INSERT INTO "events" VALUES(9,7,1.79884342342768216133e+09,'attempt_succeeded','room','{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:43 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO "events" VALUES(9,8,1.79884342342768216133e+09,'step_completed','room','{}');
INSERT INTO "events" VALUES(9,9,1.79884342342768216133e+09,'attempt_started','file','{"direction":"forward","attempt":1,"key":"55d848ab-b42b-810f-85f1-887f89f721c3","site":"3b922769"}');
INSERT INTO "events" VALUES(9,10,1.79884342343154358864e+09,'attempt_succeeded','file','{"result":{"exit_code":0,"stdout":"printed","stderr":""}}');
INSERT INTO "events" VALUES(9,11,1.79884342343154358864e+09,'step_completed','file','{}');
INSERT INTO "events" VALUES(9,12,1.79884342343154358864e+09,'step_started','cars','{"items":["small"]}');
INSERT INTO "events" VALUES(9,13,1.79884342343154358864e+09,'attempt_started','cars[0]','{"direction":"forward","attempt":1,"key":"55d848ab-b42b-810f-89a7-dcf496fada50"}');
INSERT INTO "events" VALUES(9,14,1.79884342343326544762e+09,'attempt_succeeded','cars[0]','{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:43 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO "events" VALUES(9,15,1.79884342343326544762e+09,'step_completed','cars[0]','{}');
INSERT INTO "events" VALUES(9,16,1.79884342343326544762e+09,'step_completed','cars','{}');
INSERT INTO "events" VALUES(9,17,1.79884342343326544762e+09,'step_skipped','gate','{}');
INSERT INTO "events" VALUES(9,18,1.79884342343326544762e+09,'approval_requested','go','{"prompt":"Go on?"}');
INSERT INTO "events" VALUES(9,19,1.79884342343326544762e+09,'run_waiting',NULL,'{"until":null}');
INSERT INTO "events" VALUES(10,1,1.79884342354491209984e+09,'run_started',NULL,'{}');
INSERT INTO "events" VALUES(10,2,1.79884342354491209984e+09,'attempt_started','key','{"direction":"forward","attempt":1,"key":"b30a0346-f0c7-845e-8665-099f0b50b6d2","site":"3b922769"}');
INSERT INTO "events" VALUES(10,3,1.79884342355441021919e+09,'attempt_succeeded','key','{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO "events" VALUES(10,4,1.79884342355441021919e+09,'step_completed','key','{}');
INSERT INTO "events" VALUES(10,5,1.79884342355441021919e+09,'step_skipped','password','{}');
INSERT INTO "events" VALUES(10,6,1.79884342355441021919e+09,'attempt_started','room','{"direction":"forward","attempt":1,"key":"b30a0346-f0c7-845e-867a-728be16b3766"}');
INSERT INTO "events" VALUES(10,7,1.79884342361819338799e+09,'attempt_succeeded','room','{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:43 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO "events" VALUES(10,8,1.79884342361819338799e+09,'step_completed','room','{}');
INSERT INTO "events" VALUES(10,9,1.79884342361819338799e+09,'attempt_started','file','{"direction":"forward","attempt":1,"key":"b30a0346-f0c7-845e-86be-4675d6d7deb6","site":"3b922769"}');
INSERT INTO "events" VALUES(10,10,1.79884342363087463379e+09,'attempt_succeeded','file','{"result":{"exit_code":0,"stdout":"printed","stderr":""}}');
INSERT INTO "events" VALUES(10,11,1.79884342363087463379e+09,'step_completed','file','{}');
INSERT INTO "events" VALUES(10,12,1.79884342363087463379e+09,'step_started','cars','{"items":["small"]}');
INSERT INTO "events" VALUES(10,13,1.79884342363087463379e+09,'attempt_started','cars[0]','{"direction":"forward","attempt":1,"key":"b30a0346-f0c7-845e-8feb-f9994b823510"}');
INSERT INTO "events" VALUES(11,1,1.79884342373731923103e+09,'run_started',NULL,'{}');
INSERT INTO "events" VALUES(11,2,1.79884342373731923103e+09,'attempt_started','key','{"direction":"forward","attempt":1,"key":"44e418e0-b675-8def-8a2c-7ef767dd0da8","site":"3b922769"}');
INSERT INTO "events" VALUES(11,3,1.79884342374710226059e+09,'attempt_succeeded','key','{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO "events" VALUES(11,4,1.79884342374710226059e+09,'step_completed','key','{}');
INSERT INTO "events" VALUES(11,5,1.79884342374710226059e+09,'step_skipped','password','{}');
INSERT INTO "events" VALUES(11,6,1.79884342374710226059e+09,'attempt_started','room','{"direction":"forward","attempt":1,"key":"44e418e0-b675-8def-83f2-5f2ec1c7d78a"}');
INSERT INTO "events" VALUES(12,1,1.79884342390028953552e+09,'run_started',NULL,'{}');
INSERT INTO "events" VALUES(12,2,1.79884342390028953552e+09,'attempt_started','key','{"direction":"forward","attempt":1,"key":"3541203b-efde-84b1-8332-99c542f51d64","site":"3b922769"}');
INSERT INTO "events" VALUES(12,3,1.79884342390961742401e+09,'attempt_succeeded','key','{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO "events" VALUES(12,4,1.79884342390961742401e+09,'step_completed','key','{}');
INSERT INTO "events" VALUES(12,5,1.79884342390961742401e+09,'step_skipped','password','{}');
INSERT INTO "events" VALUES(12,6,1.79884342390961742401e+09,'attempt_started','room','{"direction":"forward","attempt":1,"key":"3541203b-efde-84b1-8ef6-303bcb9eb25d"}');
INSERT INTO "events" VALUES(12,7,1.79884342396264958382e+09,'attempt_succeeded','room','{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:43 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO "events" VALUES(12,8,1.79884342396264958382e+09,'step_completed','room','{}');
INSERT INTO "events" VALUES(12,9,1.79884342396264958382e+09,'attempt_started','file','{"direction":"forward","attempt":1,"key":"3541203b-efde-84b1-8563-eb1710c0aaae","site":"3b922769"}');
INSERT INTO "events" VALUES(12,10,1.79884342396665143967e+09,'attempt_succeeded','file','{"result":{"exit_code":0,"stdout":"printed","stderr":""}}');
INSERT INTO "events" VALUES(12,11,1.79884342396665143967e+09,'step_completed','file','{}');
INSERT INTO "events" VALUES(12,12,1.79884342396665143967e+09,'step_started','cars','{"items":["small"]}');
INSERT INTO "events" VALUES(12,13,1.79884342396665143967e+09,'attempt_started','cars[0]','{"direction":"forward","attempt":1,"key":"3541203b-efde-84b1-8a1e-d16eb6d3438d"}');
INSERT INTO "events" VALUES(12,14,1.79884342396859765053e+09,'attempt_failed','cars[0]','{"result":{"status":422,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:43 GMT","content-length":"0"},"text":""},"error":"HTTP 422 Unprocessable Entity"}');
INSERT INTO "events" VALUES(12,15,1.79884342396859765053e+09,'step_failed','cars[0]','{"error":"HTTP 422 Unprocessable Entity","then":"compensate","tolerated":false}');
INSERT INTO "events" VALUES(12,16,1.79884342396859765053e+09,'run_halted',NULL,'{"then":"compensate"}');
INSERT INTO "events" VALUES(12,17,1.79884342396859765053e+09,'step_failed','cars','{"error":null,"then":"compensate","tolerated":false}');
INSERT INTO "events" VALUES(12,18,1.79884342396859765053e+09,'run_compensating',NULL,'{}');
INSERT INTO "events" VALUES(12,19,1.79884342396859765053e+09,'step_compensating','file','{}');
INSERT INTO "events" VALUES(12,20,1.79884342396859765053e+09,'attempt_started','file','{"direction":"compensation","attempt":1,"key":"3541203b-efde-84b1-84a8-c16d71374fd0","site":"3b922769"}');
INSERT INTO "events" VALUES(12,21,1.79884342397319412231e+09,'attempt_succeeded','file','{"result":{"exit_code":0,"stdout":"","stderr":""}}');
INSERT INTO "events" VALUES(12,22,1.79884342397319412231e+09,'step_compensated','file','{}');
INSERT INTO "events" VALUES(12,23,1.79884342397319412231e+09,'step_compensating','room','{}');
INSERT INTO "events" VALUES(12,24,1.79884342397319412231e+09,'attempt_started','room','{"direction":"compensation","attempt":1,"key":"3541203b-efde-84b1-83f5-e2c1ea1f667a"}');
INSERT INTO "events" VALUES(13,1,1.79884342408076405525e+09,'run_started',NULL,'{}');
INSERT INTO "events" VALUES(13,2,1.79884342408076405525e+09,'attempt_started','key','{"direction":"forward","attempt":1,"key":"576f7e59-0222-8324-8a7a-5fc844d05eb3","site":"3b922769"}');
INSERT INTO "events" VALUES(13,3,1.79884342409009099007e+09,'attempt_succeeded','key','{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO "events" VALUES(13,4,1.79884342409009099007e+09,'step_completed','key','{}');
INSERT INTO "events" VALUES(13,5,1.79884342409009099007e+09,'step_skipped','password','{}');
INSERT INTO "events" VALUES(13,6,1.79884342409009099007e+09,'attempt_started','room','{"direction":"forward","attempt":1,"key":"576f7e59-0222-8324-874c-9a13d4e6980b"}');
INSERT INTO "events" VALUES(13,7,1.79884342413765716553e+09,'attempt_succeeded','room','{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:44 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO "events" VALUES(13,8,1.79884342413765716553e+09,'step_completed','room','{}');
INSERT INTO "events" VALUES(13,9,1.79884342413765716553e+09,'attempt_started','file','{"direction":"forward","attempt":1,"key":"576f7e59-0222-8324-8aa2-fc8f025a5268","site":"3b922769"}');
CREATE TABLE hours (hour BIGINT NOT NULL PRIMARY KEY, run BIGINT NOT NULL) WITHOUT ROWID;
INSERT INTO "hours" VALUES(499678,1);
CREATE TABLE inbox (
            number INTEGER PRIMARY KEY AUTOINCREMENT, run INTEGER NOT NULL, request TEXT NOT NULL
        );
CREATE TABLE "locks" (
   "name" TEXT PRIMARY KEY,
   "run" INTEGER NOT NULL
);
CREATE TABLE run_counts (hour BIGINT NOT NULL, saga TEXT NOT NULL, status TEXT NOT NULL,
        count BIGINT NOT NULL, PRIMARY KEY (hour, saga, status)) WITHOUT ROWID;
INSERT INTO "run_counts" VALUES(499678,'recorded','compensated',3);
INSERT INTO "run_counts" VALUES(499678,'recorded','completed',2);
CREATE TABLE runs (
            number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL, saga TEXT NOT NULL,
            definition INTEGER NOT NULL, inputs TEXT NOT NULL, trace_id TEXT NOT NULL,
            created_at REAL NOT NULL, updated_at REAL NOT NULL, status TEXT NOT NULL, error TEXT,
            due_at REAL, key TEXT, lock TEXT, batch INTEGER, line INTEGER,
            is_drill INTEGER NOT NULL, owner TEXT, epoch INTEGER NOT NULL
        );
INSERT INTO "runs" VALUES(1,'jyzd9c9d9d45','recorded',1,'{"case":"completed"}','97bed4b12d4b485d0eadd0ffa79d81ea',1.79884342172473311424e+09,1.79884342179707479477e+09,'completed',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,1);
INSERT INTO "runs" VALUES(2,'541js93fvg6a','recorded',1,'{"case":"retried"}','29032ca46fdc0ca7a93b102f93b6f186',1.79884342193397116661e+09,1.79884342201175022125e+09,'completed',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,1);
INSERT INTO "runs" VALUES(3,'1c7bsm58rjn5','recorded',1,'{"case":"compensated"}','0b0ebcd0a8c4aa58ef33f86becf97e84',1.79884342212299060822e+09,1.79884342219702529907e+09,'compensated','cars[0]: HTTP 422 Unprocessable Entity',NULL,NULL,NULL,NULL,NULL,0,NULL,1);
INSERT INTO "runs" VALUES(4,'vtx653c7vrrm','recorded',1,'{"case":"halfway"}','deba628d87de314876b65ad028228c8d',1.79884342231794166565e+09,1.79884342238498258591e+09,'compensated','file: exit 1',NULL,NULL,NULL,NULL,NULL,0,NULL,1);
INSERT INTO "runs" VALUES(5,'8jf36yav43t4','recorded',1,'{"case":"conflict"}','449e33795b20f447ef092c7d0608895a',1.79884342248859214783e+09,1.79884342269868731499e+09,'compensated','cars[0]: HTTP 409 Conflict',NULL,NULL,NULL,NULL,NULL,0,NULL,1);
INSERT INTO "runs" VALUES(6,'ay0xsy8wgcvx','recorded',1,'{"case":"stuck"}','5781dcf91c8337d19fa58cc21cd9c07b',1.79884342280612635612e+09,1.79884342287928748131e+09,'stuck','cars[0]: HTTP 422 Unprocessable Entity; stuck at room: HTTP 500 Internal Server Error',1.79884372287928748131e+09,NULL,NULL,NULL,NULL,0,NULL,1);
INSERT INTO "runs" VALUES(7,'rzn8yvxgd372','recorded',1,'{"case":"paused"}','c7ea8f6fb068ce20d9c368297b7ed833',1.7988434229840157032e+09,1.79884342304949831963e+09,'paused','gate: HTTP 403 Forbidden',NULL,NULL,NULL,NULL,NULL,0,NULL,1);
INSERT INTO "runs" VALUES(8,'hv2j894w7014','recorded',1,'{"case":"sensitive"}','8ec524249c38024ac7688873d78f18b2',1.7988434231571969986e+09,1.79884342326017189026e+09,'paused','gate: HTTP 403 Forbidden',NULL,NULL,NULL,NULL,NULL,0,NULL,1);
INSERT INTO "runs" VALUES(9,'aqc4haxm5c8f','recorded',1,'{"case":"waiting"}','55d848abb42b10f04ce84d138dcc0552',1.79884342336797642708e+09,1.79884342343326544762e+09,'waiting',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,1);
INSERT INTO "runs" VALUES(10,'pc506hqgrx2y','recorded',1,'{"case":"killed_in_post"}','b30a0346f0c745e3a96523e572980d1e',1.79884342354339909554e+09,1.79884342354491209984e+09,'running',NULL,NULL,NULL,NULL,NULL,NULL,0,'6806-12a63b340eae',1);
INSERT INTO "runs" VALUES(11,'8kj1hr5peqff','recorded',1,'{"case":"killed_with_no_id"}','44e418e0b675def13cc02d611c0f7d9b',1.79884342373624587059e+09,1.79884342373731923103e+09,'running',NULL,NULL,NULL,NULL,NULL,NULL,0,'6813-cd1414019480',1);
INSERT INTO "runs" VALUES(12,'6n0j0ezfvs5h','recorded',1,'{"case":"killed_in_undo"}','3541203befde4b15edb58648c1cdaeea',1.79884342389915108681e+09,1.79884342396859765053e+09,'compensating','cars[0]: HTTP 422 Unprocessable Entity',NULL,NULL,NULL,NULL,NULL,0,'6818-b5bbf28ad4b5',1);
INSERT INTO "runs" VALUES(13,'axqqwp8248s4','recorded',1,'{"case":"killed_in_command"}','576f7e5902223244c5cd61489de232b0',1.79884342407967400551e+09,1.79884342408076405525e+09,'running',NULL,NULL,NULL,NULL,NULL,NULL,0,'6827-7364a85bae5d',1);
INSERT INTO "runs" VALUES(14,'6qtwe6m59hbc','recorded',1,'{"case":"queued"}','35f5c71a854c56cd6a8f28e567222cb2',1.79884342429329586029e+09,1.79884342429329586029e+09,'queued',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,0);
INSERT INTO "runs" VALUES(15,'drjvnwn6841s','recorded',1,'{"case":"row1"}','6e25baf2a6410397a0bbdd28ce44b2f6',1.79884342440314912796e+09,1.79884342440314912796e+09,'queued',NULL,NULL,NULL,NULL,1,2,0,NULL,1);
INSERT INTO "runs" VALUES(16,'hmk84cjwaxf5','recorded',1,'{"case":"row2"}','8d2682325c575e5cea68161c15c045de',1.798843424403226614e+09,1.798843424403226614e+09,'queued',NULL,NULL,NULL,NULL,1,3,0,NULL,1);
CREATE TABLE step_counts (day BIGINT NOT NULL, saga TEXT NOT NULL, step TEXT NOT NULL,
        measure TEXT NOT NULL, bucket BIGINT NOT NULL, count BIGINT NOT NULL,
        PRIMARY KEY (day, saga, step, measure, bucket)) WITHOUT ROWID;
INSERT INTO "step_counts" VALUES(20819,'recorded','cars[*]','compensated',0,1);
INSERT INTO "step_counts" VALUES(20819,'recorded','cars[*]','completed',3,1);
INSERT INTO "step_counts" VALUES(20819,'recorded','cars[*]','completed',4,4);
INSERT INTO "step_counts" VALUES(20819,'recorded','cars[*]','failed',0,3);
INSERT INTO "step_counts" VALUES(20819,'recorded','cars[*]','retried',0,1);
INSERT INTO "step_counts" VALUES(20819,'recorded','file','compensated',0,3);
INSERT INTO "step_counts" VALUES(20819,'recorded','file','completed',8,6);
INSERT INTO "step_counts" VALUES(20819,'recorded','file','completed',9,2);
INSERT INTO "step_counts" VALUES(20819,'recorded','file','failed',0,1);
INSERT INTO "step_counts" VALUES(20819,'recorded','gate','failed',0,2);
INSERT INTO "step_counts" VALUES(20819,'recorded','key','compensated',0,3);
INSERT INTO "step_counts" VALUES(20819,'recorded','key','completed',13,1);
INSERT INTO "step_counts" VALUES(20819,'recorded','key','completed',14,8);
INSERT INTO "step_counts" VALUES(20819,'recorded','password','completed',19,1);
INSERT INTO "step_counts" VALUES(20819,'recorded','room','compensated',0,3);
INSERT INTO "step_counts" VALUES(20819,'recorded','room','completed',20,1);
INSERT INTO "step_counts" VALUES(20819,'recorded','room','completed',23,6);
INSERT INTO "step_counts" VALUES(20819,'recorded','room','completed',24,2);
INSERT INTO "step_counts" VALUES(20819,'recorded','room','retried',0,1);
INSERT INTO "step_counts" VALUES(20819,'recorded','room','stuck',0,1);
CREATE TABLE terms (term BIGINT NOT NULL, run BIGINT NOT NULL, PRIMARY KEY (term, run)) WITHOUT ROWID;
INSERT INTO "terms" VALUES(-8998093672182306464,6);
INSERT INTO "terms" VALUES(-6071069154710217860,13);
INSERT INTO "terms" VALUES(-6018005767732053363,10);
INSERT INTO "terms" VALUES(-5716208923769758313,2);
INSERT INTO "terms" VALUES(-1611380911458560665,12);
INSERT INTO "terms" VALUES(-834254172961417993,9);
INSERT INTO "terms" VALUES(1802628996704848308,7);
INSERT INTO "terms" VALUES(3135586693820185723,1);
INSERT INTO "terms" VALUES(4291331654036288839,3);
INSERT INTO "terms" VALUES(5273661248008239318,4);
INSERT INTO "terms" VALUES(5627308593917707376,15);
INSERT INTO "terms" VALUES(5645178684244474835,11);
INSERT INTO "terms" VALUES(5652067229216775802,14);
INSERT INTO "terms" VALUES(6986793005587765926,5);
INSERT INTO "terms" VALUES(8074100836868934777,16);
INSERT INTO "terms" VALUES(8946787255375608937,8);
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
INSERT INTO "sqlite_sequence" VALUES('runs',16);
COMMIT;
PRAGMA application_id = 1396787009;
PRAGMA user_version = 1;
