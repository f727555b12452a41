# The saga of the recorded runs. `case` says how the run is to end, and names what it leaves.
name: recorded
inputs:
  case: {type: string}
secrets: [KEY]
defaults:
  retry: {backoff: 10ms}
  compensation_retry: {attempts: 1}

steps:
  - id: key
    shell: echo "$KEY"
    compensate:
      shell: printf %s "$ECHOED" > "$INPUT_CASE.key"
      env: {ECHOED: "${{ steps.key.stdout }}"}

  - id: password
    when: inputs.case == 'sensitive'
    exec: [expr, "123456789", "*", "7"]
    sensitive: true
    compensate:
      shell: printf %s "$MADE" > "$INPUT_CASE.password"
      env: {MADE: "${{ steps.password.stdout }}"}

  - id: room
    http: {method: POST, url: "${{ secrets.API }}/${{ inputs.case }}/rooms"}
    compensate:
      http:
        method: DELETE
        url: ${{ secrets.API }}/${{ inputs.case }}/rooms/${{ steps.room.json.id }}

  - id: file
    shell: |
      echo made >> "$INPUT_CASE.file"
      while [ -e "$INPUT_CASE.hold" ]; do sleep 0.05; done
      [ "$INPUT_CASE" != halfway ]
      echo printed
    compensate:
      shell: echo "undone $PRINTED" >> "$INPUT_CASE.file"
      env: {PRINTED: "${{ steps.file.stdout | default('blind') }}"}

  - id: cars
    foreach: [small]
    http: {method: POST, url: "${{ secrets.API }}/${{ inputs.case }}/cars"}
    compensate:
      http:
        method: DELETE
        url: ${{ secrets.API }}/${{ inputs.case }}/cars/${{ step.key }}

  - id: gate
    when: inputs.case in ['paused', 'sensitive']
    http: {url: "${{ secrets.API }}/${{ inputs.case }}/gate"}
    on_failure: pause

  - id: go
    when: inputs.case == 'waiting'
    approval: {prompt: "Go on?"}

outputs:
  room: ${{ steps.room.json.id }}
