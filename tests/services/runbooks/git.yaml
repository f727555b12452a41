description: Move the tag `stable` to the newest commit, here and at the origin.

defaults: {cwd: "${{ inputs.clone }}"}

inputs:
  clone: {type: string, env: CLONE}

steps:
  - id: tag
    shell: git tag --force stable HEAD
    snapshot:
      shell: git rev-parse --quiet --verify refs/tags/stable
      refused: [1]
    compensate:
      - when: steps.tag.before.exists
        exec: [git, update-ref, refs/tags/stable, "${{ steps.tag.before.stdout }}"]
      - when: not steps.tag.before.exists
        exec: [git, update-ref, -d, refs/tags/stable]

  - id: publish
    shell: git push --force origin refs/tags/stable
    snapshot:
      shell: git ls-remote --exit-code --refs origin refs/tags/stable
      refused: [2]
      value: result.stdout.split()[0]
    compensate:
      # With nothing before the colon, it deletes the tag.
      exec: [git, push, --force, origin, "${{ steps.publish.before.value | default('') }}:refs/tags/stable"]

  - id: accept
    shell: test -z "${REJECTED:-}"
    compensate: none
