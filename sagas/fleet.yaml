# For real hosts whose nginx includes ~/shop/current/nginx.conf, and answers /version with the
# VERSION file of the release that it has loaded.
#
#   sagactl run sagas/fleet.yaml -i url=https://…/shop-2.0.tgz -i 'hosts=["web1", "web2"]'
name: fleet
description: Roll a release out to web hosts. A bad host is put back, and a third puts back all.

inputs:
  url: {type: string, format: uri}
  hosts: {type: array, items: {type: string}, uniqueItems: true}

lock: fleet/shop
defaults: {timeout: 2m}

steps:
  - id: hosts
    foreach: inputs.hosts
    host: ${{ item }}
    env: {RELEASE: "shop/releases/${{ run.id }}"}
    concurrency: 5
    on_failure: undo
    max_failures: 2
    steps:
      - id: stage
        shell: mkdir "$RELEASE"; curl -fsSL "$INPUT_URL" | tar -xzC "$RELEASE"
        atomic: false
        compensate: {shell: rm -rf "$RELEASE"}

      # Each on_change runs again once the link is back, so the old release is checked too.
      - id: serve
        steps:
          - id: switch
            file: {path: shop/current, link: "releases/${{ run.id }}"}
            on_change: {shell: nginx -t && nginx -s reload}
        on_change:
          shell: curl -fsS http://localhost/version | grep -Fxf shop/current/VERSION
          retry: {attempts: 5, backoff: 200ms}
