SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA sagactl;
CREATE FUNCTION sagactl.refuse() RETURNS trigger
    LANGUAGE plpgsql
    AS $$BEGIN RAISE 'events are append-only'; END$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE sagactl.batches (
    number bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    saga text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL COLLATE pg_catalog."C",
    created_at double precision NOT NULL,
    concurrency bigint NOT NULL,
    paused bigint NOT NULL
);
ALTER TABLE sagactl.batches ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sagactl.batches_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE sagactl.definitions (
    number bigint NOT NULL,
    fingerprint text NOT NULL COLLATE pg_catalog."C",
    body text NOT NULL COLLATE pg_catalog."C"
);
ALTER TABLE sagactl.definitions ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sagactl.definitions_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE sagactl.errors (
    run bigint NOT NULL,
    text text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE sagactl.events (
    run bigint NOT NULL,
    seq bigint NOT NULL,
    at double precision NOT NULL,
    type text NOT NULL COLLATE pg_catalog."C",
    step text COLLATE pg_catalog."C",
    data text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE sagactl.format (
    version integer
);
CREATE TABLE sagactl.hours (
    hour bigint NOT NULL,
    run bigint NOT NULL
);
CREATE TABLE sagactl.inbox (
    number bigint NOT NULL,
    run bigint NOT NULL,
    request text NOT NULL COLLATE pg_catalog."C"
);
ALTER TABLE sagactl.inbox ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sagactl.inbox_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE sagactl.locks (
    name text NOT NULL COLLATE pg_catalog."C",
    run bigint NOT NULL
);
CREATE TABLE sagactl.owners (
    id text NOT NULL,
    site text,
    expires_at timestamp with time zone NOT NULL,
    commits bigint NOT NULL
);
CREATE TABLE sagactl.run_counts (
    hour bigint NOT NULL,
    saga text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    count bigint NOT NULL
);
CREATE TABLE sagactl.runs (
    number bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    saga text NOT NULL COLLATE pg_catalog."C",
    definition bigint NOT NULL,
    inputs text NOT NULL COLLATE pg_catalog."C",
    trace_id text NOT NULL COLLATE pg_catalog."C",
    created_at double precision NOT NULL,
    updated_at double precision NOT NULL,
    status text NOT NULL COLLATE pg_catalog."C",
    error text COLLATE pg_catalog."C",
    due_at double precision,
    key text COLLATE pg_catalog."C",
    lock text COLLATE pg_catalog."C",
    batch bigint,
    line bigint,
    is_drill bigint NOT NULL,
    owner text COLLATE pg_catalog."C",
    epoch bigint NOT NULL
);
ALTER TABLE sagactl.runs ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sagactl.runs_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE sagactl.step_counts (
    day bigint NOT NULL,
    saga text NOT NULL COLLATE pg_catalog."C",
    step text NOT NULL COLLATE pg_catalog."C",
    measure text NOT NULL COLLATE pg_catalog."C",
    bucket bigint NOT NULL,
    count bigint NOT NULL
);
CREATE TABLE sagactl.terms (
    term bigint NOT NULL,
    run bigint NOT NULL
);
CREATE TABLE sagactl.used_keys (
    key text NOT NULL COLLATE pg_catalog."C",
    saga text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    inputs text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C"
);
INSERT INTO sagactl.batches OVERRIDING SYSTEM VALUE VALUES (1, '45q9583ecgdn', 'recorded', '4b0daf839bb2a5b1ba2593ab6be8cf44f96c303cf0037637c9b7b453675db101', 1798843430.5396752, 16, 0);
INSERT INTO sagactl.definitions OVERRIDING SYSTEM VALUE VALUES (1, 'e81002aa264fd1eb0d3e7499b3c8edfb', '{"file":"/tmp/recorded-saga/saga.yaml","documents":{"/tmp/recorded-saga/saga.yaml":{"name":"recorded","inputs":{"case":{"type":"string"}},"secrets":["KEY"],"defaults":{"retry":{"backoff":"10ms"},"compensation_retry":{"attempts":1}},"steps":[{"id":"key","shell":"echo \"$KEY\"","compensate":{"shell":"printf %s \"$ECHOED\" > \"$INPUT_CASE.key\"","env":{"ECHOED":"${{ steps.key.stdout }}"}}},{"id":"password","when":"inputs.case == ''sensitive''","exec":["expr","123456789","*","7"],"sensitive":true,"compensate":{"shell":"printf %s \"$MADE\" > \"$INPUT_CASE.password\"","env":{"MADE":"${{ steps.password.stdout }}"}}},{"id":"room","http":{"method":"POST","url":"${{ secrets.API }}/${{ inputs.case }}/rooms"},"compensate":{"http":{"method":"DELETE","url":"${{ secrets.API }}/${{ inputs.case }}/rooms/${{ steps.room.json.id }}"}}},{"id":"file","shell":"echo made >> \"$INPUT_CASE.file\"\nwhile [ -e \"$INPUT_CASE.hold\" ]; do sleep 0.05; done\n[ \"$INPUT_CASE\" != halfway ]\necho printed\n","compensate":{"shell":"echo \"undone $PRINTED\" >> \"$INPUT_CASE.file\"","env":{"PRINTED":"${{ steps.file.stdout | default(''blind'') }}"}}},{"id":"cars","foreach":["small"],"http":{"method":"POST","url":"${{ secrets.API }}/${{ inputs.case }}/cars"},"compensate":{"http":{"method":"DELETE","url":"${{ secrets.API }}/${{ inputs.case }}/cars/${{ step.key }}"}}},{"id":"gate","when":"inputs.case in [''paused'', ''sensitive'']","http":{"url":"${{ secrets.API }}/${{ inputs.case }}/gate"},"on_failure":"pause"},{"id":"go","when":"inputs.case == ''waiting''","approval":{"prompt":"Go on?"}}],"outputs":{"room":"${{ steps.room.json.id }}"}}},"digests":{"/tmp/recorded-saga/saga.yaml":"3852c3957c6cc68828b2f1dcc14411d3"},"secrets":["API","KEY"]}');
INSERT INTO sagactl.errors VALUES (2, 'room: http 504 gateway timeout');
INSERT INTO sagactl.errors VALUES (3, 'cars[0]: http 422 unprocessable entity');
INSERT INTO sagactl.errors VALUES (4, 'file: exit 1');
INSERT INTO sagactl.errors VALUES (5, 'cars[0]: http 503 service unavailable');
INSERT INTO sagactl.errors VALUES (5, 'cars[0]: http 409 conflict');
INSERT INTO sagactl.errors VALUES (6, 'cars[0]: http 422 unprocessable entity');
INSERT INTO sagactl.errors VALUES (6, 'room: http 500 internal server error');
INSERT INTO sagactl.errors VALUES (6, 'cars[0]: http 422 unprocessable entity; stuck at room: http 500 internal server error');
INSERT INTO sagactl.errors VALUES (7, 'gate: http 403 forbidden');
INSERT INTO sagactl.errors VALUES (8, 'gate: http 403 forbidden');
INSERT INTO sagactl.errors VALUES (12, 'cars[0]: http 422 unprocessable entity');
INSERT INTO sagactl.events VALUES (1, 1, 1798843426.7542799, 'run_started', NULL, '{}');
INSERT INTO sagactl.events VALUES (1, 2, 1798843426.7542799, 'attempt_started', 'key', '{"direction":"forward","attempt":1,"key":"1943dec1-6d1a-8687-8e18-b70225d6e92d","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (1, 3, 1798843426.7660131, 'attempt_succeeded', 'key', '{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO sagactl.events VALUES (1, 4, 1798843426.7660131, 'step_completed', 'key', '{}');
INSERT INTO sagactl.events VALUES (1, 5, 1798843426.7660131, 'step_skipped', 'password', '{}');
INSERT INTO sagactl.events VALUES (1, 6, 1798843426.7660131, 'attempt_started', 'room', '{"direction":"forward","attempt":1,"key":"1943dec1-6d1a-8687-873e-1167ece566ba"}');
INSERT INTO sagactl.events VALUES (1, 7, 1798843426.7956016, 'attempt_succeeded', 'room', '{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:46 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO sagactl.events VALUES (1, 8, 1798843426.7956016, 'step_completed', 'room', '{}');
INSERT INTO sagactl.events VALUES (1, 9, 1798843426.7956016, 'attempt_started', 'file', '{"direction":"forward","attempt":1,"key":"1943dec1-6d1a-8687-8db4-4bc7b0ebc490","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (1, 10, 1798843426.8013234, 'attempt_succeeded', 'file', '{"result":{"exit_code":0,"stdout":"printed","stderr":""}}');
INSERT INTO sagactl.events VALUES (1, 11, 1798843426.8013234, 'step_completed', 'file', '{}');
INSERT INTO sagactl.events VALUES (1, 12, 1798843426.8013234, 'step_started', 'cars', '{"items":["small"]}');
INSERT INTO sagactl.events VALUES (1, 13, 1798843426.8013234, 'attempt_started', 'cars[0]', '{"direction":"forward","attempt":1,"key":"1943dec1-6d1a-8687-8e24-8636829a7b92"}');
INSERT INTO sagactl.events VALUES (1, 14, 1798843426.80404, 'attempt_succeeded', 'cars[0]', '{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:46 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO sagactl.events VALUES (1, 15, 1798843426.80404, 'step_completed', 'cars[0]', '{}');
INSERT INTO sagactl.events VALUES (1, 16, 1798843426.80404, 'step_completed', 'cars', '{}');
INSERT INTO sagactl.events VALUES (1, 17, 1798843426.80404, 'step_skipped', 'gate', '{}');
INSERT INTO sagactl.events VALUES (1, 18, 1798843426.80404, 'step_skipped', 'go', '{}');
INSERT INTO sagactl.events VALUES (1, 19, 1798843426.80404, 'run_completed', NULL, '{"outputs":{"room":"r7"}}');
INSERT INTO sagactl.events VALUES (2, 1, 1798843427.020662, 'run_started', NULL, '{}');
INSERT INTO sagactl.events VALUES (2, 2, 1798843427.020662, 'attempt_started', 'key', '{"direction":"forward","attempt":1,"key":"349b50b8-a420-8309-8f8b-a341750c5062","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (2, 3, 1798843427.0329213, 'attempt_succeeded', 'key', '{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO sagactl.events VALUES (2, 4, 1798843427.0329213, 'step_completed', 'key', '{}');
INSERT INTO sagactl.events VALUES (2, 5, 1798843427.0329213, 'step_skipped', 'password', '{}');
INSERT INTO sagactl.events VALUES (2, 6, 1798843427.0329213, 'attempt_started', 'room', '{"direction":"forward","attempt":1,"key":"349b50b8-a420-8309-8f74-8d1505385421"}');
INSERT INTO sagactl.events VALUES (2, 7, 1798843427.07988, 'attempt_in_doubt', 'room', '{"result":{"status":504,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:47 GMT","content-length":"0"},"text":""},"error":"HTTP 504 Gateway Timeout","retryable":true}');
INSERT INTO sagactl.events VALUES (2, 8, 1798843427.07988, 'step_waiting', 'room', '{"until":1798843427.0897021,"reason":"backoff"}');
INSERT INTO sagactl.events VALUES (2, 9, 1798843427.0902634, 'attempt_started', 'room', '{"direction":"forward","attempt":2,"key":"349b50b8-a420-8309-8f74-8d1505385421"}');
INSERT INTO sagactl.events VALUES (2, 10, 1798843427.092227, 'attempt_succeeded', 'room', '{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:47 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO sagactl.events VALUES (2, 11, 1798843427.092227, 'step_completed', 'room', '{}');
INSERT INTO sagactl.events VALUES (2, 12, 1798843427.092227, 'attempt_started', 'file', '{"direction":"forward","attempt":1,"key":"349b50b8-a420-8309-86c2-0eab790c6346","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (2, 13, 1798843427.0968635, 'attempt_succeeded', 'file', '{"result":{"exit_code":0,"stdout":"printed","stderr":""}}');
INSERT INTO sagactl.events VALUES (2, 14, 1798843427.0968635, 'step_completed', 'file', '{}');
INSERT INTO sagactl.events VALUES (2, 15, 1798843427.0968635, 'step_started', 'cars', '{"items":["small"]}');
INSERT INTO sagactl.events VALUES (2, 16, 1798843427.0968635, 'attempt_started', 'cars[0]', '{"direction":"forward","attempt":1,"key":"349b50b8-a420-8309-8096-4ed68b7474d6"}');
INSERT INTO sagactl.events VALUES (2, 17, 1798843427.0992577, 'attempt_succeeded', 'cars[0]', '{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:47 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO sagactl.events VALUES (2, 18, 1798843427.0992577, 'step_completed', 'cars[0]', '{}');
INSERT INTO sagactl.events VALUES (2, 19, 1798843427.0992577, 'step_completed', 'cars', '{}');
INSERT INTO sagactl.events VALUES (2, 20, 1798843427.0992577, 'step_skipped', 'gate', '{}');
INSERT INTO sagactl.events VALUES (2, 21, 1798843427.0992577, 'step_skipped', 'go', '{}');
INSERT INTO sagactl.events VALUES (2, 22, 1798843427.0992577, 'run_completed', NULL, '{"outputs":{"room":"r7"}}');
INSERT INTO sagactl.events VALUES (3, 1, 1798843427.295748, 'run_started', NULL, '{}');
INSERT INTO sagactl.events VALUES (3, 2, 1798843427.295748, 'attempt_started', 'key', '{"direction":"forward","attempt":1,"key":"e91a7ebd-87f0-8f5c-87ba-613d134224ee","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (3, 3, 1798843427.3065093, 'attempt_succeeded', 'key', '{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO sagactl.events VALUES (3, 4, 1798843427.3065093, 'step_completed', 'key', '{}');
INSERT INTO sagactl.events VALUES (3, 5, 1798843427.3065093, 'step_skipped', 'password', '{}');
INSERT INTO sagactl.events VALUES (3, 6, 1798843427.3065093, 'attempt_started', 'room', '{"direction":"forward","attempt":1,"key":"e91a7ebd-87f0-8f5c-823d-37a7482841f9"}');
INSERT INTO sagactl.events VALUES (3, 7, 1798843427.3506048, 'attempt_succeeded', 'room', '{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:47 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO sagactl.events VALUES (3, 8, 1798843427.3506048, 'step_completed', 'room', '{}');
INSERT INTO sagactl.events VALUES (3, 9, 1798843427.3506048, 'attempt_started', 'file', '{"direction":"forward","attempt":1,"key":"e91a7ebd-87f0-8f5c-86cd-38bd0a61b46c","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (3, 10, 1798843427.3553748, 'attempt_succeeded', 'file', '{"result":{"exit_code":0,"stdout":"printed","stderr":""}}');
INSERT INTO sagactl.events VALUES (3, 11, 1798843427.3553748, 'step_completed', 'file', '{}');
INSERT INTO sagactl.events VALUES (3, 12, 1798843427.3553748, 'step_started', 'cars', '{"items":["small"]}');
INSERT INTO sagactl.events VALUES (3, 13, 1798843427.3553748, 'attempt_started', 'cars[0]', '{"direction":"forward","attempt":1,"key":"e91a7ebd-87f0-8f5c-8f31-419f0081f949"}');
INSERT INTO sagactl.events VALUES (3, 14, 1798843427.3577933, 'attempt_failed', 'cars[0]', '{"result":{"status":422,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:47 GMT","content-length":"0"},"text":""},"error":"HTTP 422 Unprocessable Entity"}');
INSERT INTO sagactl.events VALUES (3, 15, 1798843427.3577933, 'step_failed', 'cars[0]', '{"error":"HTTP 422 Unprocessable Entity","then":"compensate","tolerated":false}');
INSERT INTO sagactl.events VALUES (3, 16, 1798843427.3577933, 'run_halted', NULL, '{"then":"compensate"}');
INSERT INTO sagactl.events VALUES (3, 17, 1798843427.3577933, 'step_failed', 'cars', '{"error":null,"then":"compensate","tolerated":false}');
INSERT INTO sagactl.events VALUES (3, 18, 1798843427.3577933, 'run_compensating', NULL, '{}');
INSERT INTO sagactl.events VALUES (3, 19, 1798843427.3577933, 'step_compensating', 'file', '{}');
INSERT INTO sagactl.events VALUES (3, 20, 1798843427.3577933, 'attempt_started', 'file', '{"direction":"compensation","attempt":1,"key":"e91a7ebd-87f0-8f5c-8e1d-8bcb4eb7db3e","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (3, 21, 1798843427.3634882, 'attempt_succeeded', 'file', '{"result":{"exit_code":0,"stdout":"","stderr":""}}');
INSERT INTO sagactl.events VALUES (3, 22, 1798843427.3634882, 'step_compensated', 'file', '{}');
INSERT INTO sagactl.events VALUES (3, 23, 1798843427.3634882, 'step_compensating', 'room', '{}');
INSERT INTO sagactl.events VALUES (3, 24, 1798843427.3634882, 'attempt_started', 'room', '{"direction":"compensation","attempt":1,"key":"e91a7ebd-87f0-8f5c-892b-9a8140adcd5e"}');
INSERT INTO sagactl.events VALUES (3, 25, 1798843427.3658378, 'attempt_succeeded', 'room', '{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:47 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO sagactl.events VALUES (3, 26, 1798843427.3658378, 'step_compensated', 'room', '{}');
INSERT INTO sagactl.events VALUES (3, 27, 1798843427.3658378, 'step_compensating', 'key', '{}');
INSERT INTO sagactl.events VALUES (3, 28, 1798843427.3658378, 'attempt_started', 'key', '{"direction":"compensation","attempt":1,"key":"e91a7ebd-87f0-8f5c-8b5d-381dc17abf48","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (3, 29, 1798843427.3697603, 'attempt_succeeded', 'key', '{"result":{"exit_code":0,"stdout":"","stderr":""}}');
INSERT INTO sagactl.events VALUES (3, 30, 1798843427.3697603, 'step_compensated', 'key', '{}');
INSERT INTO sagactl.events VALUES (3, 31, 1798843427.3697603, 'run_compensated', NULL, '{}');
INSERT INTO sagactl.events VALUES (4, 1, 1798843427.5603366, 'run_started', NULL, '{}');
INSERT INTO sagactl.events VALUES (4, 2, 1798843427.5603366, 'attempt_started', 'key', '{"direction":"forward","attempt":1,"key":"a9643207-4f5c-8c79-81cb-42807b442d92","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (4, 3, 1798843427.5711966, 'attempt_succeeded', 'key', '{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO sagactl.events VALUES (4, 4, 1798843427.5711966, 'step_completed', 'key', '{}');
INSERT INTO sagactl.events VALUES (4, 5, 1798843427.5711966, 'step_skipped', 'password', '{}');
INSERT INTO sagactl.events VALUES (4, 6, 1798843427.5711966, 'attempt_started', 'room', '{"direction":"forward","attempt":1,"key":"a9643207-4f5c-8c79-81e9-f16a4dc5076d"}');
INSERT INTO sagactl.events VALUES (4, 7, 1798843427.616234, 'attempt_succeeded', 'room', '{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:47 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO sagactl.events VALUES (4, 8, 1798843427.616234, 'step_completed', 'room', '{}');
INSERT INTO sagactl.events VALUES (4, 9, 1798843427.616234, 'attempt_started', 'file', '{"direction":"forward","attempt":1,"key":"a9643207-4f5c-8c79-8f55-d2786a308290","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (4, 10, 1798843427.6207817, 'attempt_failed', 'file', '{"result":{"exit_code":1,"stdout":"","stderr":""},"error":"exit 1","retryable":true}');
INSERT INTO sagactl.events VALUES (4, 11, 1798843427.6207817, 'step_failed', 'file', '{"error":"exit 1","then":"compensate","tolerated":false}');
INSERT INTO sagactl.events VALUES (4, 12, 1798843427.6207817, 'run_halted', NULL, '{"then":"compensate"}');
INSERT INTO sagactl.events VALUES (4, 13, 1798843427.6207817, 'run_compensating', NULL, '{}');
INSERT INTO sagactl.events VALUES (4, 14, 1798843427.6207817, 'step_compensating', 'room', '{}');
INSERT INTO sagactl.events VALUES (4, 15, 1798843427.6207817, 'attempt_started', 'room', '{"direction":"compensation","attempt":1,"key":"a9643207-4f5c-8c79-850c-2b1b47af7c43"}');
INSERT INTO sagactl.events VALUES (4, 16, 1798843427.6238246, 'attempt_succeeded', 'room', '{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:47 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO sagactl.events VALUES (4, 17, 1798843427.6238246, 'step_compensated', 'room', '{}');
INSERT INTO sagactl.events VALUES (4, 18, 1798843427.6238246, 'step_compensating', 'key', '{}');
INSERT INTO sagactl.events VALUES (4, 19, 1798843427.6238246, 'attempt_started', 'key', '{"direction":"compensation","attempt":1,"key":"a9643207-4f5c-8c79-800f-430cf5aacdcf","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (4, 20, 1798843427.6279776, 'attempt_succeeded', 'key', '{"result":{"exit_code":0,"stdout":"","stderr":""}}');
INSERT INTO sagactl.events VALUES (4, 21, 1798843427.6279776, 'step_compensated', 'key', '{}');
INSERT INTO sagactl.events VALUES (4, 22, 1798843427.6279776, 'run_compensated', NULL, '{}');
INSERT INTO sagactl.events VALUES (5, 1, 1798843427.8167527, 'run_started', NULL, '{}');
INSERT INTO sagactl.events VALUES (5, 2, 1798843427.8167527, 'attempt_started', 'key', '{"direction":"forward","attempt":1,"key":"d642248a-1b95-857e-81bb-0ffac7a25e68","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (5, 3, 1798843427.8278675, 'attempt_succeeded', 'key', '{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO sagactl.events VALUES (5, 4, 1798843427.8278675, 'step_completed', 'key', '{}');
INSERT INTO sagactl.events VALUES (5, 5, 1798843427.8278675, 'step_skipped', 'password', '{}');
INSERT INTO sagactl.events VALUES (5, 6, 1798843427.8278675, 'attempt_started', 'room', '{"direction":"forward","attempt":1,"key":"d642248a-1b95-857e-8c92-d925e55cf17c"}');
INSERT INTO sagactl.events VALUES (5, 7, 1798843427.878312, 'attempt_succeeded', 'room', '{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:47 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO sagactl.events VALUES (5, 8, 1798843427.878312, 'step_completed', 'room', '{}');
INSERT INTO sagactl.events VALUES (5, 9, 1798843427.878312, 'attempt_started', 'file', '{"direction":"forward","attempt":1,"key":"d642248a-1b95-857e-8054-71543c791a2e","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (5, 10, 1798843427.8833547, 'attempt_succeeded', 'file', '{"result":{"exit_code":0,"stdout":"printed","stderr":""}}');
INSERT INTO sagactl.events VALUES (5, 11, 1798843427.8833547, 'step_completed', 'file', '{}');
INSERT INTO sagactl.events VALUES (5, 12, 1798843427.8833547, 'step_started', 'cars', '{"items":["small"]}');
INSERT INTO sagactl.events VALUES (5, 13, 1798843427.8833547, 'attempt_started', 'cars[0]', '{"direction":"forward","attempt":1,"key":"d642248a-1b95-857e-8c69-6a16b96ddc50"}');
INSERT INTO sagactl.events VALUES (5, 14, 1798843427.8859975, 'attempt_in_doubt', 'cars[0]', '{"result":{"status":503,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:47 GMT","content-length":"0"},"text":""},"error":"HTTP 503 Service Unavailable","retryable":true}');
INSERT INTO sagactl.events VALUES (5, 15, 1798843427.8859975, 'step_waiting', 'cars[0]', '{"until":1798843427.8937619,"reason":"backoff"}');
INSERT INTO sagactl.events VALUES (5, 16, 1798843427.8942974, 'attempt_started', 'cars[0]', '{"direction":"forward","attempt":2,"key":"d642248a-1b95-857e-8c69-6a16b96ddc50"}');
INSERT INTO sagactl.events VALUES (5, 17, 1798843427.896399, 'attempt_in_doubt', 'cars[0]', '{"result":{"status":409,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:47 GMT","content-length":"0"},"text":""},"error":"HTTP 409 Conflict","retryable":true}');
INSERT INTO sagactl.events VALUES (5, 18, 1798843427.896399, 'step_waiting', 'cars[0]', '{"until":1798843427.9129808,"reason":"backoff"}');
INSERT INTO sagactl.events VALUES (5, 19, 1798843427.9133902, 'attempt_started', 'cars[0]', '{"direction":"forward","attempt":3,"key":"d642248a-1b95-857e-8c69-6a16b96ddc50"}');
INSERT INTO sagactl.events VALUES (5, 20, 1798843427.9156334, 'attempt_in_doubt', 'cars[0]', '{"result":{"status":409,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:47 GMT","content-length":"0"},"text":""},"error":"HTTP 409 Conflict","retryable":true}');
INSERT INTO sagactl.events VALUES (5, 21, 1798843427.9156334, 'step_waiting', 'cars[0]', '{"until":1798843427.9522161,"reason":"backoff"}');
INSERT INTO sagactl.events VALUES (5, 22, 1798843427.9524658, 'attempt_started', 'cars[0]', '{"direction":"forward","attempt":4,"key":"d642248a-1b95-857e-8c69-6a16b96ddc50"}');
INSERT INTO sagactl.events VALUES (5, 23, 1798843427.9545221, 'attempt_in_doubt', 'cars[0]', '{"result":{"status":409,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:47 GMT","content-length":"0"},"text":""},"error":"HTTP 409 Conflict","retryable":true}');
INSERT INTO sagactl.events VALUES (5, 24, 1798843427.9545221, 'step_waiting', 'cars[0]', '{"until":1798843428.0226717,"reason":"backoff"}');
INSERT INTO sagactl.events VALUES (5, 25, 1798843428.0229075, 'attempt_started', 'cars[0]', '{"direction":"forward","attempt":5,"key":"d642248a-1b95-857e-8c69-6a16b96ddc50"}');
INSERT INTO sagactl.events VALUES (5, 26, 1798843428.025475, 'attempt_in_doubt', 'cars[0]', '{"result":{"status":409,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:48 GMT","content-length":"0"},"text":""},"error":"HTTP 409 Conflict","retryable":true}');
INSERT INTO sagactl.events VALUES (5, 27, 1798843428.025475, 'step_failed', 'cars[0]', '{"error":"HTTP 409 Conflict","then":"compensate","tolerated":false}');
INSERT INTO sagactl.events VALUES (5, 28, 1798843428.025475, 'run_halted', NULL, '{"then":"compensate"}');
INSERT INTO sagactl.events VALUES (5, 29, 1798843428.025475, 'step_failed', 'cars', '{"error":null,"then":"compensate","tolerated":false}');
INSERT INTO sagactl.events VALUES (5, 30, 1798843428.025475, 'run_compensating', NULL, '{}');
INSERT INTO sagactl.events VALUES (5, 31, 1798843428.025475, 'step_compensating', 'cars', '{}');
INSERT INTO sagactl.events VALUES (5, 32, 1798843428.025475, 'step_compensating', 'cars[0]', '{}');
INSERT INTO sagactl.events VALUES (5, 33, 1798843428.025475, 'attempt_started', 'cars[0]', '{"direction":"compensation","attempt":1,"key":"d642248a-1b95-857e-881f-6f736e7e6909"}');
INSERT INTO sagactl.events VALUES (5, 34, 1798843428.0287468, 'attempt_succeeded', 'cars[0]', '{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:48 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO sagactl.events VALUES (5, 35, 1798843428.0287468, 'step_compensated', 'cars[0]', '{}');
INSERT INTO sagactl.events VALUES (5, 36, 1798843428.0287468, 'step_compensated', 'cars', '{}');
INSERT INTO sagactl.events VALUES (5, 37, 1798843428.0287468, 'step_compensating', 'file', '{}');
INSERT INTO sagactl.events VALUES (5, 38, 1798843428.0287468, 'attempt_started', 'file', '{"direction":"compensation","attempt":1,"key":"d642248a-1b95-857e-81db-a46d80951fb4","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (5, 39, 1798843428.0348995, 'attempt_succeeded', 'file', '{"result":{"exit_code":0,"stdout":"","stderr":""}}');
INSERT INTO sagactl.events VALUES (5, 40, 1798843428.0348995, 'step_compensated', 'file', '{}');
INSERT INTO sagactl.events VALUES (5, 41, 1798843428.0348995, 'step_compensating', 'room', '{}');
INSERT INTO sagactl.events VALUES (5, 42, 1798843428.0348995, 'attempt_started', 'room', '{"direction":"compensation","attempt":1,"key":"d642248a-1b95-857e-89af-33b92bcf0f6c"}');
INSERT INTO sagactl.events VALUES (5, 43, 1798843428.0376031, 'attempt_succeeded', 'room', '{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:48 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO sagactl.events VALUES (5, 44, 1798843428.0376031, 'step_compensated', 'room', '{}');
INSERT INTO sagactl.events VALUES (5, 45, 1798843428.0376031, 'step_compensating', 'key', '{}');
INSERT INTO sagactl.events VALUES (5, 46, 1798843428.0376031, 'attempt_started', 'key', '{"direction":"compensation","attempt":1,"key":"d642248a-1b95-857e-8829-5086f44f35fd","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (5, 47, 1798843428.042435, 'attempt_succeeded', 'key', '{"result":{"exit_code":0,"stdout":"","stderr":""}}');
INSERT INTO sagactl.events VALUES (5, 48, 1798843428.042435, 'step_compensated', 'key', '{}');
INSERT INTO sagactl.events VALUES (5, 49, 1798843428.042435, 'run_compensated', NULL, '{}');
INSERT INTO sagactl.events VALUES (6, 1, 1798843428.2445793, 'run_started', NULL, '{}');
INSERT INTO sagactl.events VALUES (6, 2, 1798843428.2445793, 'attempt_started', 'key', '{"direction":"forward","attempt":1,"key":"60a710dd-2945-8a74-8324-d24a38634bc7","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (6, 3, 1798843428.2561119, 'attempt_succeeded', 'key', '{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO sagactl.events VALUES (6, 4, 1798843428.2561119, 'step_completed', 'key', '{}');
INSERT INTO sagactl.events VALUES (6, 5, 1798843428.2561119, 'step_skipped', 'password', '{}');
INSERT INTO sagactl.events VALUES (6, 6, 1798843428.2561119, 'attempt_started', 'room', '{"direction":"forward","attempt":1,"key":"60a710dd-2945-8a74-8e91-536f3f29fab0"}');
INSERT INTO sagactl.events VALUES (6, 7, 1798843428.301581, 'attempt_succeeded', 'room', '{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:48 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO sagactl.events VALUES (6, 8, 1798843428.301581, 'step_completed', 'room', '{}');
INSERT INTO sagactl.events VALUES (6, 9, 1798843428.301581, 'attempt_started', 'file', '{"direction":"forward","attempt":1,"key":"60a710dd-2945-8a74-8375-c8529765938a","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (6, 10, 1798843428.3068762, 'attempt_succeeded', 'file', '{"result":{"exit_code":0,"stdout":"printed","stderr":""}}');
INSERT INTO sagactl.events VALUES (6, 11, 1798843428.3068762, 'step_completed', 'file', '{}');
INSERT INTO sagactl.events VALUES (6, 12, 1798843428.3068762, 'step_started', 'cars', '{"items":["small"]}');
INSERT INTO sagactl.events VALUES (6, 13, 1798843428.3068762, 'attempt_started', 'cars[0]', '{"direction":"forward","attempt":1,"key":"60a710dd-2945-8a74-8c91-5541a1c46c64"}');
INSERT INTO sagactl.events VALUES (6, 14, 1798843428.3097517, 'attempt_failed', 'cars[0]', '{"result":{"status":422,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:48 GMT","content-length":"0"},"text":""},"error":"HTTP 422 Unprocessable Entity"}');
INSERT INTO sagactl.events VALUES (6, 15, 1798843428.3097517, 'step_failed', 'cars[0]', '{"error":"HTTP 422 Unprocessable Entity","then":"compensate","tolerated":false}');
INSERT INTO sagactl.events VALUES (6, 16, 1798843428.3097517, 'run_halted', NULL, '{"then":"compensate"}');
INSERT INTO sagactl.events VALUES (6, 17, 1798843428.3097517, 'step_failed', 'cars', '{"error":null,"then":"compensate","tolerated":false}');
INSERT INTO sagactl.events VALUES (6, 18, 1798843428.3097517, 'run_compensating', NULL, '{}');
INSERT INTO sagactl.events VALUES (6, 19, 1798843428.3097517, 'step_compensating', 'file', '{}');
INSERT INTO sagactl.events VALUES (6, 20, 1798843428.3097517, 'attempt_started', 'file', '{"direction":"compensation","attempt":1,"key":"60a710dd-2945-8a74-8343-2fb19143a09c","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (6, 21, 1798843428.3163166, 'attempt_succeeded', 'file', '{"result":{"exit_code":0,"stdout":"","stderr":""}}');
INSERT INTO sagactl.events VALUES (6, 22, 1798843428.3163166, 'step_compensated', 'file', '{}');
INSERT INTO sagactl.events VALUES (6, 23, 1798843428.3163166, 'step_compensating', 'room', '{}');
INSERT INTO sagactl.events VALUES (6, 24, 1798843428.3163166, 'attempt_started', 'room', '{"direction":"compensation","attempt":1,"key":"60a710dd-2945-8a74-820d-9da87c64c629"}');
INSERT INTO sagactl.events VALUES (6, 25, 1798843428.3190691, 'attempt_in_doubt', 'room', '{"result":{"status":500,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:48 GMT","content-length":"0"},"text":""},"error":"HTTP 500 Internal Server Error","retryable":true}');
INSERT INTO sagactl.events VALUES (6, 26, 1798843428.3190691, 'step_stuck', 'room', '{"error":"HTTP 500 Internal Server Error","holds":true}');
INSERT INTO sagactl.events VALUES (6, 27, 1798843428.3190691, 'run_stuck', NULL, '{"retry_at":1798843728.3190691}');
INSERT INTO sagactl.events VALUES (7, 1, 1798843428.5118136, 'run_started', NULL, '{}');
INSERT INTO sagactl.events VALUES (7, 2, 1798843428.5118136, 'attempt_started', 'key', '{"direction":"forward","attempt":1,"key":"7cb71d49-f16c-8fa9-850c-d9d3b983429b","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (7, 3, 1798843428.523578, 'attempt_succeeded', 'key', '{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO sagactl.events VALUES (7, 4, 1798843428.523578, 'step_completed', 'key', '{}');
INSERT INTO sagactl.events VALUES (7, 5, 1798843428.523578, 'step_skipped', 'password', '{}');
INSERT INTO sagactl.events VALUES (7, 6, 1798843428.523578, 'attempt_started', 'room', '{"direction":"forward","attempt":1,"key":"7cb71d49-f16c-8fa9-8335-e795460f1890"}');
INSERT INTO sagactl.events VALUES (7, 7, 1798843428.5708876, 'attempt_succeeded', 'room', '{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:48 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO sagactl.events VALUES (7, 8, 1798843428.5708876, 'step_completed', 'room', '{}');
INSERT INTO sagactl.events VALUES (7, 9, 1798843428.5708876, 'attempt_started', 'file', '{"direction":"forward","attempt":1,"key":"7cb71d49-f16c-8fa9-8336-3de98ab0a206","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (7, 10, 1798843428.5758495, 'attempt_succeeded', 'file', '{"result":{"exit_code":0,"stdout":"printed","stderr":""}}');
INSERT INTO sagactl.events VALUES (7, 11, 1798843428.5758495, 'step_completed', 'file', '{}');
INSERT INTO sagactl.events VALUES (7, 12, 1798843428.5758495, 'step_started', 'cars', '{"items":["small"]}');
INSERT INTO sagactl.events VALUES (7, 13, 1798843428.5758495, 'attempt_started', 'cars[0]', '{"direction":"forward","attempt":1,"key":"7cb71d49-f16c-8fa9-8732-b76ff7b62b35"}');
INSERT INTO sagactl.events VALUES (7, 14, 1798843428.5786343, 'attempt_succeeded', 'cars[0]', '{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:48 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO sagactl.events VALUES (7, 15, 1798843428.5786343, 'step_completed', 'cars[0]', '{}');
INSERT INTO sagactl.events VALUES (7, 16, 1798843428.5786343, 'step_completed', 'cars', '{}');
INSERT INTO sagactl.events VALUES (7, 17, 1798843428.5786343, 'attempt_started', 'gate', '{"direction":"forward","attempt":1,"key":"7cb71d49-f16c-8fa9-8a36-f8050e91c98e"}');
INSERT INTO sagactl.events VALUES (7, 18, 1798843428.582981, 'attempt_failed', 'gate', '{"result":{"status":403,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:48 GMT","content-length":"0"},"text":""},"error":"HTTP 403 Forbidden"}');
INSERT INTO sagactl.events VALUES (7, 19, 1798843428.582981, 'step_failed', 'gate', '{"error":"HTTP 403 Forbidden","then":"pause","tolerated":false}');
INSERT INTO sagactl.events VALUES (7, 20, 1798843428.582981, 'run_paused', NULL, '{}');
INSERT INTO sagactl.events VALUES (8, 1, 1798843428.7770734, 'run_started', NULL, '{}');
INSERT INTO sagactl.events VALUES (8, 2, 1798843428.7770734, 'attempt_started', 'key', '{"direction":"forward","attempt":1,"key":"d25d7b95-08fb-88c3-88f7-3db76ee4e38c","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (8, 3, 1798843428.7885208, 'attempt_succeeded', 'key', '{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO sagactl.events VALUES (8, 4, 1798843428.7885208, 'step_completed', 'key', '{}');
INSERT INTO sagactl.events VALUES (8, 5, 1798843428.7885208, 'attempt_started', 'password', '{"direction":"forward","attempt":1,"key":"d25d7b95-08fb-88c3-8667-0727466c862c","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (8, 6, 1798843428.8113587, 'attempt_succeeded', 'password', '{"result":{"exit_code":0,"stdout":"864197523","stderr":""},"sensitive":true}');
INSERT INTO sagactl.events VALUES (8, 7, 1798843428.8113587, 'step_completed', 'password', '{}');
INSERT INTO sagactl.events VALUES (8, 8, 1798843428.8113587, 'attempt_started', 'room', '{"direction":"forward","attempt":1,"key":"d25d7b95-08fb-88c3-840d-c5a8944b491a"}');
INSERT INTO sagactl.events VALUES (8, 9, 1798843428.8380954, 'attempt_succeeded', 'room', '{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:48 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO sagactl.events VALUES (8, 10, 1798843428.8380954, 'step_completed', 'room', '{}');
INSERT INTO sagactl.events VALUES (8, 11, 1798843428.8380954, 'attempt_started', 'file', '{"direction":"forward","attempt":1,"key":"d25d7b95-08fb-88c3-859b-60a040bfbf18","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (8, 12, 1798843428.8430283, 'attempt_succeeded', 'file', '{"result":{"exit_code":0,"stdout":"printed","stderr":""}}');
INSERT INTO sagactl.events VALUES (8, 13, 1798843428.8430283, 'step_completed', 'file', '{}');
INSERT INTO sagactl.events VALUES (8, 14, 1798843428.8430283, 'step_started', 'cars', '{"items":["small"]}');
INSERT INTO sagactl.events VALUES (8, 15, 1798843428.8430283, 'attempt_started', 'cars[0]', '{"direction":"forward","attempt":1,"key":"d25d7b95-08fb-88c3-8075-e55696e975e5"}');
INSERT INTO sagactl.events VALUES (8, 16, 1798843428.845583, 'attempt_succeeded', 'cars[0]', '{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:48 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO sagactl.events VALUES (8, 17, 1798843428.845583, 'step_completed', 'cars[0]', '{}');
INSERT INTO sagactl.events VALUES (8, 18, 1798843428.845583, 'step_completed', 'cars', '{}');
INSERT INTO sagactl.events VALUES (8, 19, 1798843428.845583, 'attempt_started', 'gate', '{"direction":"forward","attempt":1,"key":"d25d7b95-08fb-88c3-86e8-3beb1d31b1a4"}');
INSERT INTO sagactl.events VALUES (8, 20, 1798843428.8488264, 'attempt_failed', 'gate', '{"result":{"status":403,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:48 GMT","content-length":"0"},"text":""},"error":"HTTP 403 Forbidden"}');
INSERT INTO sagactl.events VALUES (8, 21, 1798843428.8488264, 'step_failed', 'gate', '{"error":"HTTP 403 Forbidden","then":"pause","tolerated":false}');
INSERT INTO sagactl.events VALUES (8, 22, 1798843428.8488264, 'run_paused', NULL, '{}');
INSERT INTO sagactl.events VALUES (9, 1, 1798843429.0370069, 'run_started', NULL, '{}');
INSERT INTO sagactl.events VALUES (9, 2, 1798843429.0370069, 'attempt_started', 'key', '{"direction":"forward","attempt":1,"key":"64785bbd-3ba5-80de-8a7f-7cb0b969f747","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (9, 3, 1798843429.0479827, 'attempt_succeeded', 'key', '{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO sagactl.events VALUES (9, 4, 1798843429.0479827, 'step_completed', 'key', '{}');
INSERT INTO sagactl.events VALUES (9, 5, 1798843429.0479827, 'step_skipped', 'password', '{}');
INSERT INTO sagactl.events VALUES (9, 6, 1798843429.0479827, 'attempt_started', 'room', '{"direction":"forward","attempt":1,"key":"64785bbd-3ba5-80de-85af-a52ce5935d9f"}');
INSERT INTO sagactl.events VALUES (9, 7, 1798843429.0942242, 'attempt_succeeded', 'room', '{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:49 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO sagactl.events VALUES (9, 8, 1798843429.0942242, 'step_completed', 'room', '{}');
INSERT INTO sagactl.events VALUES (9, 9, 1798843429.0942242, 'attempt_started', 'file', '{"direction":"forward","attempt":1,"key":"64785bbd-3ba5-80de-8ab5-6101c6a8d0ce","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (9, 10, 1798843429.098892, 'attempt_succeeded', 'file', '{"result":{"exit_code":0,"stdout":"printed","stderr":""}}');
INSERT INTO sagactl.events VALUES (9, 11, 1798843429.098892, 'step_completed', 'file', '{}');
INSERT INTO sagactl.events VALUES (9, 12, 1798843429.098892, 'step_started', 'cars', '{"items":["small"]}');
INSERT INTO sagactl.events VALUES (9, 13, 1798843429.098892, 'attempt_started', 'cars[0]', '{"direction":"forward","attempt":1,"key":"64785bbd-3ba5-80de-8837-e88429896f72"}');
INSERT INTO sagactl.events VALUES (9, 14, 1798843429.1012151, 'attempt_succeeded', 'cars[0]', '{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:49 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO sagactl.events VALUES (9, 15, 1798843429.1012151, 'step_completed', 'cars[0]', '{}');
INSERT INTO sagactl.events VALUES (9, 16, 1798843429.1012151, 'step_completed', 'cars', '{}');
INSERT INTO sagactl.events VALUES (9, 17, 1798843429.1012151, 'step_skipped', 'gate', '{}');
INSERT INTO sagactl.events VALUES (9, 18, 1798843429.1012151, 'approval_requested', 'go', '{"prompt":"Go on?"}');
INSERT INTO sagactl.events VALUES (9, 19, 1798843429.1012151, 'run_waiting', NULL, '{"until":null}');
INSERT INTO sagactl.events VALUES (10, 1, 1798843429.2946298, 'run_started', NULL, '{}');
INSERT INTO sagactl.events VALUES (10, 2, 1798843429.2946298, 'attempt_started', 'key', '{"direction":"forward","attempt":1,"key":"4220bea8-37ab-83f2-8de8-bd981acfa47c","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (10, 3, 1798843429.306117, 'attempt_succeeded', 'key', '{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO sagactl.events VALUES (10, 4, 1798843429.306117, 'step_completed', 'key', '{}');
INSERT INTO sagactl.events VALUES (10, 5, 1798843429.306117, 'step_skipped', 'password', '{}');
INSERT INTO sagactl.events VALUES (10, 6, 1798843429.306117, 'attempt_started', 'room', '{"direction":"forward","attempt":1,"key":"4220bea8-37ab-83f2-868a-c746695b73bd"}');
INSERT INTO sagactl.events VALUES (10, 7, 1798843429.3514895, 'attempt_succeeded', 'room', '{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:49 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO sagactl.events VALUES (10, 8, 1798843429.3514895, 'step_completed', 'room', '{}');
INSERT INTO sagactl.events VALUES (10, 9, 1798843429.3514895, 'attempt_started', 'file', '{"direction":"forward","attempt":1,"key":"4220bea8-37ab-83f2-8425-a58b4ef1e293","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (10, 10, 1798843429.3564093, 'attempt_succeeded', 'file', '{"result":{"exit_code":0,"stdout":"printed","stderr":""}}');
INSERT INTO sagactl.events VALUES (10, 11, 1798843429.3564093, 'step_completed', 'file', '{}');
INSERT INTO sagactl.events VALUES (10, 12, 1798843429.3564093, 'step_started', 'cars', '{"items":["small"]}');
INSERT INTO sagactl.events VALUES (10, 13, 1798843429.3564093, 'attempt_started', 'cars[0]', '{"direction":"forward","attempt":1,"key":"4220bea8-37ab-83f2-831d-ae2c2807d6a6"}');
INSERT INTO sagactl.events VALUES (11, 1, 1798843429.5468512, 'run_started', NULL, '{}');
INSERT INTO sagactl.events VALUES (11, 2, 1798843429.5468512, 'attempt_started', 'key', '{"direction":"forward","attempt":1,"key":"ac240687-c756-8299-85f8-e32999048897","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (11, 3, 1798843429.558218, 'attempt_succeeded', 'key', '{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO sagactl.events VALUES (11, 4, 1798843429.558218, 'step_completed', 'key', '{}');
INSERT INTO sagactl.events VALUES (11, 5, 1798843429.558218, 'step_skipped', 'password', '{}');
INSERT INTO sagactl.events VALUES (11, 6, 1798843429.558218, 'attempt_started', 'room', '{"direction":"forward","attempt":1,"key":"ac240687-c756-8299-81f7-09402a082a5a"}');
INSERT INTO sagactl.events VALUES (12, 1, 1798843429.7936296, 'run_started', NULL, '{}');
INSERT INTO sagactl.events VALUES (12, 2, 1798843429.7936296, 'attempt_started', 'key', '{"direction":"forward","attempt":1,"key":"88313ac1-9188-8543-890f-b3c4a49cad8a","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (12, 3, 1798843429.8051052, 'attempt_succeeded', 'key', '{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO sagactl.events VALUES (12, 4, 1798843429.8051052, 'step_completed', 'key', '{}');
INSERT INTO sagactl.events VALUES (12, 5, 1798843429.8051052, 'step_skipped', 'password', '{}');
INSERT INTO sagactl.events VALUES (12, 6, 1798843429.8051052, 'attempt_started', 'room', '{"direction":"forward","attempt":1,"key":"88313ac1-9188-8543-8983-1c9cbb987063"}');
INSERT INTO sagactl.events VALUES (12, 7, 1798843429.8506248, 'attempt_succeeded', 'room', '{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:49 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO sagactl.events VALUES (12, 8, 1798843429.8506248, 'step_completed', 'room', '{}');
INSERT INTO sagactl.events VALUES (12, 9, 1798843429.8506248, 'attempt_started', 'file', '{"direction":"forward","attempt":1,"key":"88313ac1-9188-8543-8e60-5dc8ed589636","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (12, 10, 1798843429.8555112, 'attempt_succeeded', 'file', '{"result":{"exit_code":0,"stdout":"printed","stderr":""}}');
INSERT INTO sagactl.events VALUES (12, 11, 1798843429.8555112, 'step_completed', 'file', '{}');
INSERT INTO sagactl.events VALUES (12, 12, 1798843429.8555112, 'step_started', 'cars', '{"items":["small"]}');
INSERT INTO sagactl.events VALUES (12, 13, 1798843429.8555112, 'attempt_started', 'cars[0]', '{"direction":"forward","attempt":1,"key":"88313ac1-9188-8543-887c-7dab7745b2f9"}');
INSERT INTO sagactl.events VALUES (12, 14, 1798843429.8582036, 'attempt_failed', 'cars[0]', '{"result":{"status":422,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:49 GMT","content-length":"0"},"text":""},"error":"HTTP 422 Unprocessable Entity"}');
INSERT INTO sagactl.events VALUES (12, 15, 1798843429.8582036, 'step_failed', 'cars[0]', '{"error":"HTTP 422 Unprocessable Entity","then":"compensate","tolerated":false}');
INSERT INTO sagactl.events VALUES (12, 16, 1798843429.8582036, 'run_halted', NULL, '{"then":"compensate"}');
INSERT INTO sagactl.events VALUES (12, 17, 1798843429.8582036, 'step_failed', 'cars', '{"error":null,"then":"compensate","tolerated":false}');
INSERT INTO sagactl.events VALUES (12, 18, 1798843429.8582036, 'run_compensating', NULL, '{}');
INSERT INTO sagactl.events VALUES (12, 19, 1798843429.8582036, 'step_compensating', 'file', '{}');
INSERT INTO sagactl.events VALUES (12, 20, 1798843429.8582036, 'attempt_started', 'file', '{"direction":"compensation","attempt":1,"key":"88313ac1-9188-8543-8567-84efd1c39c78","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (12, 21, 1798843429.8647954, 'attempt_succeeded', 'file', '{"result":{"exit_code":0,"stdout":"","stderr":""}}');
INSERT INTO sagactl.events VALUES (12, 22, 1798843429.8647954, 'step_compensated', 'file', '{}');
INSERT INTO sagactl.events VALUES (12, 23, 1798843429.8647954, 'step_compensating', 'room', '{}');
INSERT INTO sagactl.events VALUES (12, 24, 1798843429.8647954, 'attempt_started', 'room', '{"direction":"compensation","attempt":1,"key":"88313ac1-9188-8543-81f3-1950711c6d20"}');
INSERT INTO sagactl.events VALUES (13, 1, 1798843430.0568478, 'run_started', NULL, '{}');
INSERT INTO sagactl.events VALUES (13, 2, 1798843430.0568478, 'attempt_started', 'key', '{"direction":"forward","attempt":1,"key":"28c31fcd-8ed3-8c02-86cf-5ddadc604191","site":"97b10eeb"}');
INSERT INTO sagactl.events VALUES (13, 3, 1798843430.0674748, 'attempt_succeeded', 'key', '{"result":{"exit_code":0,"stdout":"KEY:0:9124","stderr":""}}');
INSERT INTO sagactl.events VALUES (13, 4, 1798843430.0674748, 'step_completed', 'key', '{}');
INSERT INTO sagactl.events VALUES (13, 5, 1798843430.0674748, 'step_skipped', 'password', '{}');
INSERT INTO sagactl.events VALUES (13, 6, 1798843430.0674748, 'attempt_started', 'room', '{"direction":"forward","attempt":1,"key":"28c31fcd-8ed3-8c02-8b58-bc46d7000dae"}');
INSERT INTO sagactl.events VALUES (13, 7, 1798843430.1130621, 'attempt_succeeded', 'room', '{"result":{"status":200,"headers":{"server":"BaseHTTP/0.6 Python/3.11.6","date":"Fri, 01 Jan 2027 22:43:50 GMT","content-length":"12"},"text":"{\"id\": \"r7\"}"}}');
INSERT INTO sagactl.events VALUES (13, 8, 1798843430.1130621, 'step_completed', 'room', '{}');
INSERT INTO sagactl.events VALUES (13, 9, 1798843430.1130621, 'attempt_started', 'file', '{"direction":"forward","attempt":1,"key":"28c31fcd-8ed3-8c02-8a7c-cd7a64dd9892","site":"97b10eeb"}');
INSERT INTO sagactl.format VALUES (1);
INSERT INTO sagactl.hours VALUES (499678, 1);
INSERT INTO sagactl.owners VALUES ('7001@host-492398222555', '97b10eeb', '2027-01-01 22:44:04.865908+00', 7);
INSERT INTO sagactl.owners VALUES ('7013@host-6cce709a93be', '97b10eeb', '2027-01-01 22:44:05.114163+00', 4);
INSERT INTO sagactl.owners VALUES ('6983@host-d3f7057a145c', '97b10eeb', '2027-01-01 22:44:04.357509+00', 5);
INSERT INTO sagactl.owners VALUES ('6993@host-100ad43beee4', '97b10eeb', '2027-01-01 22:44:04.577955+00', 3);
INSERT INTO sagactl.run_counts VALUES (499678, 'recorded', 'completed', 2);
INSERT INTO sagactl.run_counts VALUES (499678, 'recorded', 'compensated', 3);
INSERT INTO sagactl.runs OVERRIDING SYSTEM VALUE VALUES (1, '351xxgbd39m7', 'recorded', 1, '{"case":"completed"}', '1943dec16d1a687f2d12a91393c4b8e0', 1798843426.7520027, 1798843426.80404, 'completed', NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, 1);
INSERT INTO sagactl.runs OVERRIDING SYSTEM VALUE VALUES (10, '88gbxa1qnczj', 'recorded', 1, '{"case":"killed_in_post"}', '4220bea837ab3f27f313a9d6ae564526', 1798843429.292092, 1798843429.2946298, 'running', NULL, NULL, NULL, NULL, NULL, NULL, 0, '6983@host-d3f7057a145c', 1);
INSERT INTO sagactl.runs OVERRIDING SYSTEM VALUE VALUES (2, '6jdn1e5440r9', 'recorded', 1, '{"case":"retried"}', '349b50b8a420309dd62a65d6c7389581', 1798843427.0180275, 1798843427.0992577, 'completed', NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, 1);
INSERT INTO sagactl.runs OVERRIDING SYSTEM VALUE VALUES (3, 'x4d7xfc7y3tw', 'recorded', 1, '{"case":"compensated"}', 'e91a7ebd87f0f5c2c117b0274d307b24', 1798843427.2935975, 1798843427.3697603, 'compensated', 'cars[0]: HTTP 422 Unprocessable Entity', NULL, NULL, NULL, NULL, NULL, 0, NULL, 1);
INSERT INTO sagactl.runs OVERRIDING SYSTEM VALUE VALUES (4, 'n5j341tfbk3s', 'recorded', 1, '{"case":"halfway"}', 'a96432074f5cc794a9b7d800ca030a61', 1798843427.5582094, 1798843427.6279776, 'compensated', 'file: exit 1', NULL, NULL, NULL, NULL, NULL, 0, NULL, 1);
INSERT INTO sagactl.runs OVERRIDING SYSTEM VALUE VALUES (11, 'ngj0d1y7arms', 'recorded', 1, '{"case":"killed_with_no_id"}', 'ac240687c756299316f87aa6839276f9', 1798843429.544248, 1798843429.5468512, 'running', NULL, NULL, NULL, NULL, NULL, NULL, 0, '6993@host-100ad43beee4', 1);
INSERT INTO sagactl.runs OVERRIDING SYSTEM VALUE VALUES (5, 'ts1292gvjnby', 'recorded', 1, '{"case":"conflict"}', 'd642248a1b9557e52f7a129f4c316070', 1798843427.8142507, 1798843428.042435, 'compensated', 'cars[0]: HTTP 409 Conflict', NULL, NULL, NULL, NULL, NULL, 0, NULL, 1);
INSERT INTO sagactl.runs OVERRIDING SYSTEM VALUE VALUES (6, 'c2kh1q998pkm', 'recorded', 1, '{"case":"stuck"}', '60a710dd2945a7410682689509b17633', 1798843428.2417576, 1798843428.3190691, 'stuck', 'cars[0]: HTTP 422 Unprocessable Entity; stuck at room: HTTP 500 Internal Server Error', 1798843728.3190691, NULL, NULL, NULL, NULL, 0, NULL, 1);
INSERT INTO sagactl.runs OVERRIDING SYSTEM VALUE VALUES (7, 'fjvhtjfhdkx9', 'recorded', 1, '{"case":"paused"}', '7cb71d49f16cfa970c2ab291f2be9bc0', 1798843428.508954, 1798843428.582981, 'paused', 'gate: HTTP 403 Forbidden', NULL, NULL, NULL, NULL, NULL, 0, NULL, 1);
INSERT INTO sagactl.runs OVERRIDING SYSTEM VALUE VALUES (8, 't9eqq588ze63', 'recorded', 1, '{"case":"sensitive"}', 'd25d7b9508fb8c3a9de1a0dda2330f86', 1798843428.7743876, 1798843428.8488264, 'paused', 'gate: HTTP 403 Forbidden', NULL, NULL, NULL, NULL, NULL, 0, NULL, 1);
INSERT INTO sagactl.runs OVERRIDING SYSTEM VALUE VALUES (9, 'chw5qf9vmm6y', 'recorded', 1, '{"case":"waiting"}', '64785bbd3ba50de57b206a43187577a8', 1798843429.0347126, 1798843429.1012151, 'waiting', NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, 1);
INSERT INTO sagactl.runs OVERRIDING SYSTEM VALUE VALUES (12, 'h0rkngchh1a3', 'recorded', 1, '{"case":"killed_in_undo"}', '88313ac19188543f063897388b07abe4', 1798843429.7875946, 1798843429.8582036, 'compensating', 'cars[0]: HTTP 422 Unprocessable Entity', NULL, NULL, NULL, NULL, NULL, 0, '7001@host-492398222555', 1);
INSERT INTO sagactl.runs OVERRIDING SYSTEM VALUE VALUES (13, '531hzkcetf02', 'recorded', 1, '{"case":"killed_in_command"}', '28c31fcd8ed3c0215d4ca3ac00aaf076', 1798843430.0543554, 1798843430.0568478, 'running', NULL, NULL, NULL, NULL, NULL, NULL, 0, '7013@host-6cce709a93be', 1);
INSERT INTO sagactl.runs OVERRIDING SYSTEM VALUE VALUES (14, 'xcgpyggjbw15', 'recorded', 1, '{"case":"queued"}', 'eb216f42125f025d1df92154cb315621', 1798843430.3405728, 1798843430.3405728, 'queued', NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, 0);
INSERT INTO sagactl.runs OVERRIDING SYSTEM VALUE VALUES (15, 'vaj2d0exwkqt', 'recorded', 1, '{"case":"row1"}', 'daa42681dde4efa01c4265e80bd8de9b', 1798843430.5281487, 1798843430.5281487, 'queued', NULL, NULL, NULL, NULL, 1, 2, 0, NULL, 1);
INSERT INTO sagactl.runs OVERRIDING SYSTEM VALUE VALUES (16, 'w7qeaxv8wnm7', 'recorded', 1, '{"case":"row2"}', 'e1eee57768e56879b56f7c549edb4394', 1798843430.5282252, 1798843430.5282252, 'queued', NULL, NULL, NULL, NULL, 1, 3, 0, NULL, 1);
INSERT INTO sagactl.step_counts VALUES (20819, 'recorded', 'room', 'completed', 20, 1);
INSERT INTO sagactl.step_counts VALUES (20819, 'recorded', 'file', 'completed', 11, 1);
INSERT INTO sagactl.step_counts VALUES (20819, 'recorded', 'room', 'retried', 0, 1);
INSERT INTO sagactl.step_counts VALUES (20819, 'recorded', 'room', 'completed', 24, 1);
INSERT INTO sagactl.step_counts VALUES (20819, 'recorded', 'room', 'completed', 22, 2);
INSERT INTO sagactl.step_counts VALUES (20819, 'recorded', 'file', 'failed', 0, 1);
INSERT INTO sagactl.step_counts VALUES (20819, 'recorded', 'cars[*]', 'retried', 0, 1);
INSERT INTO sagactl.step_counts VALUES (20819, 'recorded', 'cars[*]', 'compensated', 0, 1);
INSERT INTO sagactl.step_counts VALUES (20819, 'recorded', 'room', 'compensated', 0, 3);
INSERT INTO sagactl.step_counts VALUES (20819, 'recorded', 'key', 'compensated', 0, 3);
INSERT INTO sagactl.step_counts VALUES (20819, 'recorded', 'cars[*]', 'failed', 0, 3);
INSERT INTO sagactl.step_counts VALUES (20819, 'recorded', 'file', 'compensated', 0, 3);
INSERT INTO sagactl.step_counts VALUES (20819, 'recorded', 'room', 'stuck', 0, 1);
INSERT INTO sagactl.step_counts VALUES (20819, 'recorded', 'key', 'completed', 15, 5);
INSERT INTO sagactl.step_counts VALUES (20819, 'recorded', 'password', 'completed', 19, 1);
INSERT INTO sagactl.step_counts VALUES (20819, 'recorded', 'room', 'completed', 19, 1);
INSERT INTO sagactl.step_counts VALUES (20819, 'recorded', 'file', 'completed', 10, 5);
INSERT INTO sagactl.step_counts VALUES (20819, 'recorded', 'cars[*]', 'completed', 6, 4);
INSERT INTO sagactl.step_counts VALUES (20819, 'recorded', 'gate', 'failed', 0, 2);
INSERT INTO sagactl.step_counts VALUES (20819, 'recorded', 'key', 'completed', 14, 4);
INSERT INTO sagactl.step_counts VALUES (20819, 'recorded', 'room', 'completed', 23, 4);
INSERT INTO sagactl.step_counts VALUES (20819, 'recorded', 'file', 'completed', 9, 2);
INSERT INTO sagactl.step_counts VALUES (20819, 'recorded', 'cars[*]', 'completed', 5, 1);
INSERT INTO sagactl.terms VALUES (3135586693820185723, 1);
INSERT INTO sagactl.terms VALUES (-5716208923769758313, 2);
INSERT INTO sagactl.terms VALUES (4291331654036288839, 3);
INSERT INTO sagactl.terms VALUES (5273661248008239318, 4);
INSERT INTO sagactl.terms VALUES (6986793005587765926, 5);
INSERT INTO sagactl.terms VALUES (-8998093672182306464, 6);
INSERT INTO sagactl.terms VALUES (1802628996704848308, 7);
INSERT INTO sagactl.terms VALUES (8946787255375608937, 8);
INSERT INTO sagactl.terms VALUES (-834254172961417993, 9);
INSERT INTO sagactl.terms VALUES (-6018005767732053363, 10);
INSERT INTO sagactl.terms VALUES (5645178684244474835, 11);
INSERT INTO sagactl.terms VALUES (-1611380911458560665, 12);
INSERT INTO sagactl.terms VALUES (-6071069154710217860, 13);
INSERT INTO sagactl.terms VALUES (5652067229216775802, 14);
INSERT INTO sagactl.terms VALUES (5627308593917707376, 15);
INSERT INTO sagactl.terms VALUES (8074100836868934777, 16);
SELECT pg_catalog.setval('sagactl.batches_number_seq', 1, true);
SELECT pg_catalog.setval('sagactl.definitions_number_seq', 1, true);
SELECT pg_catalog.setval('sagactl.inbox_number_seq', 1, false);
SELECT pg_catalog.setval('sagactl.runs_number_seq', 16, true);
ALTER TABLE ONLY sagactl.batches
    ADD CONSTRAINT batches_pkey PRIMARY KEY (number);
ALTER TABLE ONLY sagactl.definitions
    ADD CONSTRAINT definitions_pkey PRIMARY KEY (number);
ALTER TABLE ONLY sagactl.errors
    ADD CONSTRAINT errors_pkey PRIMARY KEY (run, text);
ALTER TABLE ONLY sagactl.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (run, seq);
ALTER TABLE ONLY sagactl.hours
    ADD CONSTRAINT hours_pkey PRIMARY KEY (hour);
ALTER TABLE ONLY sagactl.inbox
    ADD CONSTRAINT inbox_pkey PRIMARY KEY (number);
ALTER TABLE ONLY sagactl.locks
    ADD CONSTRAINT locks_pkey PRIMARY KEY (name);
ALTER TABLE ONLY sagactl.owners
    ADD CONSTRAINT owners_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sagactl.run_counts
    ADD CONSTRAINT run_counts_pkey PRIMARY KEY (hour, saga, status);
ALTER TABLE ONLY sagactl.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (number);
ALTER TABLE ONLY sagactl.step_counts
    ADD CONSTRAINT step_counts_pkey PRIMARY KEY (day, saga, step, measure, bucket);
ALTER TABLE ONLY sagactl.terms
    ADD CONSTRAINT terms_pkey PRIMARY KEY (term, run);
ALTER TABLE ONLY sagactl.used_keys
    ADD CONSTRAINT used_keys_pkey PRIMARY KEY (key, saga);
CREATE INDEX idx_batches_digest ON sagactl.batches USING btree (digest);
CREATE UNIQUE INDEX idx_batches_id ON sagactl.batches USING btree (id);
CREATE INDEX idx_definitions_fingerprint ON sagactl.definitions USING btree (fingerprint);
CREATE UNIQUE INDEX idx_runs_id ON sagactl.runs USING btree (id);
CREATE INDEX idx_runs_saga ON sagactl.runs USING btree (saga);
CREATE INDEX idx_runs_status ON sagactl.runs USING btree (status);
CREATE INDEX runs_by_batch ON sagactl.runs USING btree (batch) WHERE (batch IS NOT NULL);
CREATE UNIQUE INDEX runs_by_key ON sagactl.runs USING btree (key, saga) WHERE (key IS NOT NULL);
CREATE TRIGGER events_never_change BEFORE UPDATE ON sagactl.events FOR EACH STATEMENT EXECUTE FUNCTION sagactl.refuse();
