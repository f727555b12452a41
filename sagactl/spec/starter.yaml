# Each step has an action, and may have a compensation that undoes it. If a step fails, those
# before it are compensated, newest first.
name: hello
description: Make a folder with a greeting in it, or leave nothing behind.

inputs:
  who: {type: string, default: world}
  fail: {type: boolean, default: false}

steps:
  - id: folder
    shell: mkdir -p "hello-$SAGA_ID"
    idempotent: true
    compensate:
      # A compensation may run twice, or for a step that never happened.
      shell: if [ -d "hello-$SAGA_ID" ]; then rmdir "hello-$SAGA_ID"; fi

  - id: greeting
    shell: echo "Hello, $INPUT_WHO!" | tee "hello-$SAGA_ID/greeting.txt"
    idempotent: true
    compensate:
      exec: [rm, -f, "hello-${{ run.id }}/greeting.txt"]

  - id: check
    shell: if [ "$INPUT_FAIL" = true ]; then echo "failing, as asked" >&2; exit 1; fi

outputs:
  greeting: ${{ steps.greeting.stdout }}
  file: hello-${{ run.id }}/greeting.txt
