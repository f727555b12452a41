# A saga of nothing but shell.
#
#   sagactl run sagas/release.yaml
#   sagactl run sagas/release.yaml -i text=     fail the smoke test, and go back
name: release
description: Publish a page by switching a symlink, or leave the last release in place.

lock: release

inputs:
  text: {type: string, default: "Hello, world"}

steps:
  - id: site
    shell: |
      site=${SAGACTL_DEMO_DIR:-~/.cache/sagactl-demo}/site
      mkdir -p "$site"
      echo "$site"
    idempotent: true
    compensate: none

  - id: build
    cwd: ${{ steps.site.stdout }}
    shell: |
      mkdir -p "release-$SAGA_ID"
      printf %s "$INPUT_TEXT" > "release-$SAGA_ID/index.html"
    idempotent: true
    atomic: false # A failure may leave half a release, so that is compensated too.
    compensate:
      shell: rm -rf "release-$SAGA_ID"

  # A step of its own, so that the undo below never needs a result that a crash could lose.
  - id: previous
    cwd: ${{ steps.site.stdout }}
    shell: readlink current || true
    idempotent: true
    compensate: none

  - id: switch
    cwd: ${{ steps.site.stdout }}
    shell: ln -sfn "release-$SAGA_ID" current
    idempotent: true
    compensate:
      shell: if [ -n "$PREVIOUS" ]; then ln -sfn "$PREVIOUS" current; else rm -f current; fi
      env:
        PREVIOUS: ${{ steps.previous.stdout }}

  - id: smoke_test
    cwd: ${{ steps.site.stdout }}
    shell: grep -q . current/index.html || { echo "the page is empty" >&2; exit 1; }
    idempotent: true
    compensate: none

outputs:
  page: ${{ steps.site.stdout }}/current/index.html
