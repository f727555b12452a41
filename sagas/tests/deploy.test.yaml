saga: ../deploy.yaml

given:
  api: {stdout: "http://cloud"}
  weights: {json: {targets: [{id: blue, weight: 100}]}}
  green: {status: 201, json: {id: green}}
  healthy: [{json: {healthy: false}}, {json: {healthy: true}}]
  errors: {json: {error_rate: 0}}

cases:
  - name: traffic moves in three stages, and blue is deleted an hour later
    expect:
      status: completed
      sent:
        healthy: 2
        shift:
          - json: {targets: [{id: green, weight: 5}, {id: blue, weight: 95}]}
          - json: {targets: [{id: green, weight: 25}, {id: blue, weight: 75}]}
          - json: {targets: [{id: green, weight: 100}, {id: blue, weight: 0}]}
        bake: {seconds: 3600}
        delete_blue: {method: DELETE, url: "http://cloud/deployments/blue"}
        lift_silence: 1
      outputs: {deployment: green}

  - name: errors at the second stage send traffic back before green is deleted
    given:
      rollout[1].errors: {json: {error_rate: 0.02}}
    expect:
      status: compensated
      undone:
        - rollout[1].shift
        - rollout[0].shift
        - green
      sent:
        undo shift: {json: {targets: [{id: blue, weight: 100}]}}
        lift_silence: 1

  - name: green is not deleted while traffic cannot be moved off it
    given:
      errors: {json: {error_rate: 0.5}}
      undo shift: {status: 500}
    expect:
      status: stuck
      sent: {undo green: 0}

  - name: a green that never gets healthy takes no traffic
    given:
      healthy: {json: {healthy: false}}
    expect:
      status: compensated
      error: poll timed out
      calls: [api, weights, silence, green, healthy, undo green, lift_silence]

  - name: the chat being down is no reason to fail
    given:
      announce: never sent
    expect: {status: completed}
