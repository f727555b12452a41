# For a real PostgreSQL server, with psql 15 or later. PGUSER must be a superuser.
#
#   export PGHOST=… PGUSER=… PGPASSWORD=… PGDATABASE=…
#   sagactl run sagas/password.yaml -i role=shop -i file=/etc/shop/db-password
name: rotate-password
description: Give a role a new password, try it, and write it where the application reads it.

inputs:
  role: {type: string}
  file: {type: string, pattern: "^/"}
secrets: [PGPASSWORD]

lock: password/${{ inputs.role }}
defaults: {timeout: 10s, idempotent: true}

steps:
  # Both old values are read first, so that no undo needs a result that a crash could lose.
  - id: old_hash
    exec: &psql [psql, -XqAtw, -v, ON_ERROR_STOP=1, -v, "role=${{ inputs.role }}"]
    stdin: SELECT rolpassword FROM pg_authid WHERE rolname = :'role'
    expect: result.stdout != ''
    sensitive: true
    compensate: none

  - id: old
    exec: [cat, "${{ inputs.file }}"]
    sensitive: true
    compensate: none

  - id: new
    exec: [openssl, rand, -hex, "24"]
    sensitive: true
    compensate: none

  - id: alter
    exec: *psql
    # In a variable, since other users can see a command's arguments.
    env: {PASSWORD: "${{ steps.new.stdout }}"}
    stdin: &alter |
      \getenv password PASSWORD
      ALTER ROLE :"role" PASSWORD :'password'
    atomic: false # psql also fails if it loses the connection after the change is made.
    compensate:
      exec: *psql
      env: {PASSWORD: "${{ steps.old_hash.stdout }}"}
      stdin: *alter

  - id: login
    shell: PGPASSWORD=$PASSWORD psql -Xw -U "$INPUT_ROLE" -c ''
    env: {PASSWORD: "${{ steps.new.stdout }}"}
    compensate: none

  - id: publish
    # The copy keeps the file's owner and mode, and the rename replaces it in one go.
    shell: &publish |
      cp -p "$INPUT_FILE" "$INPUT_FILE.new"
      printf '%s\n' "$PASSWORD" > "$INPUT_FILE.new"
      mv "$INPUT_FILE.new" "$INPUT_FILE"
    env: {PASSWORD: "${{ steps.new.stdout }}"}
    atomic: false
    compensate:
      shell: *publish
      env: {PASSWORD: "${{ steps.old.stdout }}"}
