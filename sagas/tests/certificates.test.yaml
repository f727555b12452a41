saga: ../certificates.yaml

given:
  old: {json: {serial: old-1, days_left: 10}}
  issue: {stdout: NEW CERTIFICATE}
  discover: {stdout: "web1\nweb2"}
  verify: {json: {serial: test00000000}}

cases:
  - name: a certificate with time left is left alone
    given:
      old: {json: {serial: old-1, days_left: 30}}
    expect:
      status: completed
      calls: [old]

  - name: the old one is revoked a day after every host serves the new one
    expect:
      status: completed
      sent:
        install: {stdin: "NEW CERTIFICATE\n"}
        overlap: {seconds: 86400}
        revoke_old: {command: [python3, standins, ca, revoke, old-1]}

  - name: a host that still serves the old one takes all of them back
    given:
      hosts[1].verify: {json: {serial: old-1}}
    expect:
      status: compensated
      undone:
        - hosts[0].install
        - hosts[0].backup
        - hosts[1].install
        - hosts[1].backup
        - issue

  - name: the new one is not revoked while a lost host may be serving it
    given:
      hosts[1].install: {exit_code: 1, stderr: connection reset}
      undo hosts[1].install: {exit_code: 255}
    expect:
      status: stuck
      sent: {undo issue: 0}
