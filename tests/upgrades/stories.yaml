# The runs that are recorded on every engine. Each is a saga, with these keys beside its own:
#   answers   what the service says in turn, if not 200; a fraction is a 200 after so many seconds
#   options   for `run`
#   then      the commands that follow
#   amended   the steps of the file CASE.new.yaml
#   ends      the status in which it is recorded
#   engines   those that can have it, if not all
# In a saga, API is the service and LOG a file, both of the story's own.

parts:
  - &first
    id: first
    http: {method: POST, url: API/first}
    compensate: {http: {method: DELETE, url: "API/first/${{ steps.first.json.id }}"}}
  - &last {id: last, http: {url: API/last}}
  - &gate {id: gate, approval: {prompt: Well}}
  - &fail {id: fail, shell: exit 1}
  - &script {id: thing, shell: "echo made >> LOG\nfalse"}
  - &undo {shell: echo undone >> LOG}
  - &post
    id: thing
    http: {method: POST, url: API/things}
    compensate: {http: {method: DELETE, url: "API/things/${{ steps.thing.json.id }}"}}
  - &put
    id: thing
    http: {method: PUT, url: API/things/shop}
    compensate: &by_name {http: {method: DELETE, url: API/things/shop}}
  - &by_run {http: {method: DELETE, url: "API/things/${{ run.id }}"}}
  - &probe {http: {url: API/found}, refused: [404]}
  - &repairable [journal, temporal]

stories:
  halfway_paused: &halfway
    steps: [*first, {<<: *script, compensate: *undo}, *last]
    ends: paused
  halfway_kept:
    {<<: *halfway, then: [compensate --keep thing], ends: compensated, engines: *repairable}
  halfway_undone:
    {<<: *halfway, then: [compensate --step thing], ends: compensated, engines: *repairable}
  halfway_no_undo: {steps: [*first, *script], ends: compensated}
  halfway_no_undo_waiting:
    steps: [*first, {<<: *script, on_failure: continue}, *gate, *last]
    ends: waiting
  halfway_no_undo_paused: {steps: [*first, {<<: *script, on_failure: pause}], ends: paused}
  halfway_no_undo_stuck:
    defaults: {compensation_retry: {attempts: 1}}
    steps: [*first, *script]
    answers: {DELETE first/r7: [500]}
    ends: stuck
  program_failed:
    steps: [*first, {id: thing, exec: ["false"], compensate: *undo}]
    ends: compensated
  killed_halfway:
    steps:
      - *first
      - id: thing
        shell: |
          echo made >> LOG
          while [ -e LOG.hold ]; do sleep 0.05; done
          false
        compensate: *undo
    ends: interrupted
    engines: [journal]
  killed_succeeded:
    secrets: [TOKEN]
    steps:
      - id: thing
        shell: |
          echo made >> LOG
          while [ -e LOG.hold ]; do sleep 0.05; done
          echo "printed $TOKEN"
        compensate: &keep_output {shell: cat >> LOG, stdin: "${{ steps.thing.stdout }}"}
    ends: interrupted
    engines: [journal]

  derived_secret:
    steps:
      - id: thing
        exec: [echo, "${{ (secrets.CREDS | fromjson).token }}"]
        compensate: *keep_output
      - *gate
    ends: waiting
  long_text:
    secrets: [TOKEN]
    steps: [{id: thing, shell: seq 2000; echo "$TOKEN", compensate: *keep_output}, *gate]
    ends: waiting
  sensitive_result:
    steps:
      - {id: thing, shell: printf %s-%s made up, sensitive: true, compensate: *keep_output}
      - {id: use, shell: echo "got $WORD", env: {WORD: "${{ steps.thing.stdout }}"}}
      - *gate
    ends: waiting
  secret_echoed:
    {secrets: [TOKEN], steps: [{id: echo, shell: echo "it is $TOKEN"}], ends: completed}

  conflict_after_doubt:
    steps: [*first, *put, *last]
    answers: {PUT things/shop: [500, 409]}
    ends: paused
  conflict_after_503:
    steps: [*first, {<<: *post, compensate: *by_name}]
    answers: {POST things: [503, 409]}
    ends: paused
  deletes_by_name:
    steps: [*first, {<<: *post, compensate: *by_name}, *last]
    answers: {POST things: [500]}
    ends: paused
  doubt_after_failure:
    steps:
      - *first
      - id: thing
        exec: [sh, -c, 'test "$SAGA_ATTEMPT" = 2 && kill -9 $$']
        retry: {attempts: 2, backoff: 10ms}
        compensate: *undo
    ends: paused
  still_running:
    steps:
      - *first
      - {id: thing, shell: echo "$SAGA_ID" > LOG.id; sleep 30, timeout: 2s, compensate: *undo}
    ends: paused

  repeated_503:
    steps: [*first, *post, *gate, *last]
    answers: {POST things: [503, 200]}
    ends: waiting
  backoff_503:
    defaults: {retry: {backoff: 5s}}
    steps: [*first, {<<: *post, compensate: *by_run}, *last]
    answers: {POST things: [503]}
    options: --max-wait 0s
    ends: waiting
    engines: [journal]
  # Where nothing has to resume a run, only a long wait keeps it open.
  long_backoff_503:
    defaults: {retry: {backoff: 70d, max_backoff: 70d}}
    steps: [*first, {<<: *post, compensate: *by_run}, *last]
    answers: {POST things: [503]}
    ends: waiting
    engines: [temporal, step_functions]
  retried_504:
    steps: [{<<: *post, retry: {backoff: 10ms}}]
    answers: {POST things: [504, 504, 200]}
    ends: completed

  probe_yes:
    steps: [*first, {<<: *post, probe: *probe}, *gate, *last]
    answers: {POST things: [500]}
    ends: waiting
  probe_no:
    steps: [*first, {<<: *post, probe: *probe, retry: {attempts: 1}, on_failure: pause}, *last]
    answers: {POST things: [500], GET found: [404]}
    ends: paused
  probe_no_repeated:
    steps: [*first, {<<: *post, probe: *probe}, *gate, *last]
    answers: {POST things: [500, 200], GET found: [404]}
    ends: waiting
  existed: &keep {steps: [*first, {<<: *put, if_exists: keep}, *gate, *last], ends: waiting}
  absent: {<<: *keep, answers: {GET things/shop: [404]}}
  put_completed: {steps: [*first, *put], ends: completed}
  put_waiting: {steps: [*first, *put, *gate, *last], ends: waiting}

  may_land:
    steps: [*first, &unanswered {<<: *post, timeout: 1s, settle: 100ms, compensate: *by_run}]
    answers: {POST things: [4.0]}
    ends: compensated
  may_land_paused:
    steps: [*first, {<<: *unanswered, on_failure: pause}, *last]
    answers: {POST things: [4.0]}
    ends: paused
  late_answer:
    steps: [*first, {<<: *post, timeout: 1s, on_failure: pause}, *last]
    answers: {POST things: [2.0]}
    ends: paused

  resolved_done: &resolved
    steps: [*first, {<<: *post, on_failure: pause}, *gate, *last]
    answers: {POST things: [500, 200]}
    then: ['resolve thing --done --result ''{"id": "h9"}'' --note seen']
    ends: waiting
    engines: *repairable
  resolved_not_done: {<<: *resolved, then: [resolve thing --not-done --note unseen]}
  amended:
    steps: [*first, *post, {<<: *fail, on_failure: pause}, *gate]
    amended: [*first, {<<: *post, compensate: *undo}, {id: fail, shell: "true"}, *gate, *last]
    then: [resume --amend amended.new.yaml]
    ends: waiting
    engines: [journal]
  unit:
    steps:
      - id: each
        foreach: [a, b, c]
        on_failure: undo
        steps:
          - id: make
            http: {method: POST, url: "API/${{ item }}"}
            compensate: {http: {method: DELETE, url: "API/${{ item }}/${{ steps.make.json.id }}"}}
          - {id: check, http: {url: "API/${{ item }}"}}
      - *gate
      - *last
    answers: {GET b: [403]}
    ends: waiting
    engines: *repairable
  pivot:
    steps: [*first, {id: ship, pivot: true, http: {method: POST, url: API/ship}}, *last]
    answers: {GET last: [403]}
    ends: paused

  one_undo_backs_off:
    steps:
      - &each
        id: each
        foreach: [a, b, c, d]
        shell: "true"
        compensate: {http: {method: DELETE, url: "API/${{ item }}"}}
      - *fail
    answers: {DELETE c: [503, 503, 200]}
    ends: compensated
  one_undo_gives_up:
    defaults: {compensation_retry: {attempts: 2, backoff: 1s}}
    steps: [{<<: *each, concurrency: 2}, *fail]
    answers: {DELETE c: [500]}
    ends: stuck
  sleep: {steps: [*first, {id: nap, sleep: 1s}, *last], ends: completed}
  sleep_open: {steps: [*first, {id: nap, sleep: 70d}], ends: waiting}
  rejected: {deadline: 1h, steps: [*first, *gate], then: [reject --note no], ends: compensated}
  abandoned: {steps: [*first, *gate], then: [abandon --note obsolete], ends: abandoned}
  escalated:
    steps: &stuck
      - {id: first, shell: "true", compensate: {shell: exit 1, retry: {attempts: 1}}}
      - *fail
    escalate: [{id: page, shell: echo help}]
    then: [resume]
    ends: stuck
    engines: *repairable
  resolved_undone:
    steps: *stuck
    finally: [{id: tidy, shell: "true"}]
    then: [resolve first --undone --note done]
    ends: compensated
    engines: *repairable
  locked:
    {lock: recorded, steps: [*first], then: [compensate], ends: compensated, engines: *repairable}
