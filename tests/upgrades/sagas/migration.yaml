#   sagactl run sagas/migration.yaml      asks, or with no terminal waits for: sagactl approve last
#
# To have time to kill it mid-migration: python3 sagas/standins break slow-migration
# To see the row check pause it:         python3 sagas/standins break lost-rows
# To migrate again:                      python3 sagas/standins reset
name: migration
description: Change the shop's schema behind a maintenance page, with a backup to fall back on.

lock: database/shop

steps:
  - id: preflight
    shell: python3 standins db inspect
    expect: result.json.version == 1
    idempotent: true
    compensate: none

  - id: maintenance
    shell: python3 standins db maintenance on
    idempotent: true
    compensate:
      shell: python3 standins db maintenance off

  - id: backup
    shell: python3 standins db backup "$SAGA_ID"
    idempotent: true
    compensate: none

  - id: verify_backup
    shell: python3 standins db inspect "$SAGA_ID"
    expect: result.json.integrity == 'ok'
    idempotent: true
    compensate: none

  - id: go_ahead
    approval:
      prompt: ${{ steps.verify_backup.json.rows }} customers are backed up. Migrate?
      timeout: 15m

  # Not idempotent, so it runs once only. If sagactl is killed, `resume` waits for this very process.
  - id: migrate
    shell: python3 standins db migrate
    stdin: |
      ALTER TABLE customers ADD COLUMN surname TEXT;
      UPDATE customers SET surname = substr(name, instr(name, ' ') + 1);
      PRAGMA user_version = 2;
    atomic: false
    compensate:
      shell: python3 standins db restore "$SAGA_ID"

  # A person should see the damage before choosing between `resume` and `compensate`.
  - id: row_counts
    shell: python3 standins db inspect
    expect: result.json.rows == steps.verify_backup.json.rows
    idempotent: true
    compensate: none
    on_failure: pause

  # From here on, a restore would lose customers' writes.
  - id: reopen
    pivot: true
    shell: python3 standins db maintenance off
    idempotent: true
