saga: ../release.yaml

given:
  site: {stdout: /srv/site}
  previous: {stdout: release-1}

cases:
  - name: the page is published
    expect:
      status: completed
      calls: [site, build, previous, switch, smoke_test]
      outputs: {page: /srv/site/current/index.html}

  - name: a failed smoke test brings back the last release
    given:
      smoke_test: {exit_code: 1, stderr: the page is empty}
    expect:
      status: compensated
      undone: [switch, build]
      sent:
        undo switch: {cwd: /srv/site, env: {PREVIOUS: release-1}}

  - name: half a release is removed
    given: {build: halfway}
    expect:
      status: compensated
      undone: [build]
