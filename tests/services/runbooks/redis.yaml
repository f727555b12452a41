description: Give Redis more memory, and tell the application to use it.

inputs:
  port: {type: string, env: REDIS_PORT}

steps:
  - id: memory
    shell: redis-cli -e -p "$INPUT_PORT" config set maxmemory 2gb
    snapshot:
      shell: redis-cli -e -p "$INPUT_PORT" config get maxmemory | tail -1
    compensate:
      shell: redis-cli -e -p "$INPUT_PORT" config set maxmemory "$OLD"
      env: {OLD: "${{ steps.memory.before.stdout }}"}

  - id: flag
    shell: redis-cli -e -p "$INPUT_PORT" set cache large
    snapshot:
      shell: redis-cli -e -p "$INPUT_PORT" --json get cache
      absent: result.json is none
    compensate:
      - when: steps.flag.before.exists
        exec: [redis-cli, -e, -p, "${{ inputs.port }}", set, cache, "${{ steps.flag.before.json }}"]
      - when: not steps.flag.before.exists
        exec: [redis-cli, -e, -p, "${{ inputs.port }}", del, cache]

  - id: accept
    shell: test -z "${REJECTED:-}"
    compensate: none
