saga: ../migration.yaml

given:
  preflight: {json: {version: 1}}
  verify_backup: {json: {integrity: ok, rows: 500}}
  row_counts: {json: {rows: 500}}

cases:
  - name: the shop reopens once the rows are counted
    expect:
      status: completed
      calls: [preflight, maintenance, backup, verify_backup, go_ahead, migrate, row_counts, reopen]
      sent:
        go_ahead: {prompt: "500 customers are backed up. Migrate?"}
        migrate: {stdin: "ALTER TABLE customers *"}

  - name: with nobody to approve it, the maintenance page comes down
    given: {go_ahead: expire}
    expect:
      status: compensated
      error: nobody answered
      undone: [maintenance]

  - name: a migration that fails is restored from the backup
    given: {migrate: halfway}
    expect:
      status: compensated
      undone: [migrate, maintenance]

  - name: lost rows wait for a person
    given:
      row_counts: {json: {rows: 499}}
    expect:
      status: paused
      undone: []
