description: Give sorts more memory, and stop logging temporary files.

secrets: [PGPASSWORD]

steps:
  - id: memory
    shell: |
      psql -Xq -c "ALTER SYSTEM SET work_mem = '64MB'"
      psql -Xq -c 'SELECT pg_reload_conf()'
    # The file, since SHOW lags behind a reload, and cannot tell a default from a setting.
    snapshot:
      exec: &psql [psql, -XqAt, -v, ON_ERROR_STOP=1]
      stdin: SELECT setting FROM pg_file_settings WHERE name = 'work_mem' AND sourcefile ~ 'auto.conf$'
      absent: result.stdout == ''
    compensate:
      exec: [psql, -Xq, -v, ON_ERROR_STOP=1, -v, "old=${{ steps.memory.before.stdout | default('') }}"]
      stdin: |
        ALTER SYSTEM SET work_mem = ${{ ":'old'" if steps.memory.before.exists else 'DEFAULT' }};
        SELECT pg_reload_conf();

  - id: logging
    shell: |
      psql -Xq -c 'ALTER SYSTEM RESET log_temp_files'
      psql -Xq -c 'SELECT pg_reload_conf()'
    snapshot:
      exec: *psql
      stdin: SELECT setting FROM pg_file_settings WHERE name = 'log_temp_files' AND sourcefile ~ 'auto.conf$'
      absent: result.stdout == ''
    compensate:
      exec: [psql, -Xq, -v, ON_ERROR_STOP=1, -v, "old=${{ steps.logging.before.stdout }}"]
      stdin: |
        ALTER SYSTEM SET log_temp_files = :'old';
        SELECT pg_reload_conf();

  - id: accept
    shell: test -z "${REJECTED:-}"
    compensate: none
