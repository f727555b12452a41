#   sagactl run sagas/certificates.yaml -i overlap=0s
#
# It is meant for a daily cron line. Thanks to the lock, tomorrow's line continues today's run:
#   0 4 * * *  sagactl run --quiet sagas/certificates.yaml
#
# To lose a host mid-install: python3 sagas/standins break web17-vanishes
# Then:                       python3 sagas/standins mend; sagactl resume last
# To rotate again:            python3 sagas/standins reset
name: rotate-certificate
description: Replace a certificate that is about to expire on every host, or on none.

inputs:
  overlap:
    description: How long both certificates stay valid.
    type: string
    format: duration
    default: 1d

lock: certificate

defaults:
  compensation_retry: {attempts: 3, backoff: 200ms}

steps:
  - id: old
    shell: python3 standins ca oldest
    idempotent: true
    compensate: none

  - id: rotate
    when: steps.old.json.days_left < 30
    steps:
      # Not revoked while any host is stuck, since that host may be serving it.
      - id: issue
        shell: python3 standins ca issue "$SAGA_ID"
        idempotent: true
        compensate:
          shell: python3 standins ca revoke "$SAGA_ID"

      - id: discover
        shell: python3 standins hosts
        idempotent: true
        compensate: none

      - id: hosts
        foreach: steps.discover.stdout.splitlines()
        concurrency: 5
        steps:
          - id: backup
            exec: [python3, standins, ssh, "${{ item }}", cp site.crt site.crt.old]
            idempotent: true
            compensate:
              exec: [python3, standins, ssh, "${{ item }}", rm -f site.crt.old]

          - id: install
            exec: [python3, standins, ssh, "${{ item }}", cat > site.crt]
            stdin: ${{ steps.issue.stdout }}
            idempotent: true
            atomic: false
            compensate:
              exec: [python3, standins, ssh, "${{ item }}", cp site.crt.old site.crt; reload]

          - id: reload
            exec: [python3, standins, ssh, "${{ item }}", reload]
            idempotent: true
            compensate: none

          - id: verify
            exec: [python3, standins, ssh, "${{ item }}", cat serving]
            expect: result.json.serial == run.id
            idempotent: true
            compensate: none

      - id: overlap
        sleep: ${{ inputs.overlap }}

      - id: revoke_old
        pivot: true
        exec: [python3, standins, ca, revoke, "${{ steps.old.json.serial }}"]
        idempotent: true
