#   sagactl run sagas/deploy.yaml -i bake=0s
#
# To see it roll back:        python3 sagas/standins break green-errors
# To see that get stuck, too: python3 sagas/standins break weights-stuck
# Then:                       python3 sagas/standins mend; sagactl resume last
name: deploy
description: Move traffic from blue to green in stages, and back if green misbehaves.

inputs:
  service: {type: string, default: shop}
  environment: {enum: [staging, production], default: production}
  version: {type: string, default: "2.0"}
  soak:
    description: How long to watch each stage.
    type: string
    format: duration
    default: 1s
  bake:
    description: How long to keep blue afterwards.
    type: string
    format: duration
    default: 1h

lock: deploy/${{ inputs.service }}/${{ inputs.environment }}

defaults:
  compensation_retry: {attempts: 3, backoff: 200ms}

steps:
  - &standins
    id: api
    exec: [python3, standins, start]
    idempotent: true
    compensate: none

  - id: weights
    http:
      url: &route ${{ steps.api.stdout }}/routes/${{ inputs.service }}/${{ inputs.environment }}

  - id: silence
    http:
      method: PUT
      url: &silence ${{ steps.api.stdout }}/silences/${{ run.id }}
      json:
        service: ${{ inputs.service }}
    compensate: none # `finally` lifts it, however the run ends.

  - id: green
    http:
      url: ${{ steps.api.stdout }}/deployments
      json:
        service: ${{ inputs.service }}
        version: ${{ inputs.version }}
    compensate:
      http:
        method: DELETE
        url: ${{ steps.api.stdout }}/deployments/by-key/${{ step.key }}

  - id: healthy
    http:
      url: ${{ steps.api.stdout }}/deployments/${{ steps.green.json.id }}/health
    poll: {until: result.json.healthy, every: 1s, timeout: 1m}

  - id: rollout
    foreach: [5, 25, 100]
    steps:
      - id: shift
        http:
          method: PUT
          url: *route
          json:
            targets:
              - id: ${{ steps.green.json.id }}
                weight: ${{ item }}
              - id: ${{ steps.weights.json.targets[0].id }}
                weight: ${{ 100 - item }}
        # While this is stuck nothing earlier unwinds, so green is never deleted under traffic.
        compensate:
          http:
            method: PUT
            url: *route
            json: ${{ steps.weights.json }}

      - id: soak
        sleep: ${{ inputs.soak }}

      - id: errors
        http:
          url: ${{ steps.api.stdout }}/deployments/${{ steps.green.json.id }}/metrics
        expect: result.json.error_rate < 0.01

  # The run parks here, and `sagactl compensate` can still go back to blue.
  - id: bake
    sleep: ${{ inputs.bake }}

  - {<<: *standins, id: api_awake}

  - id: delete_blue
    pivot: true
    http:
      method: DELETE
      url: ${{ steps.api.stdout }}/deployments/${{ steps.weights.json.targets[0].id }}

  - id: announce
    on_failure: continue
    retry: {attempts: 2}
    http:
      url: ${{ steps.api.stdout }}/apps/chat/messages
      json:
        text: ${{ inputs.service }} ${{ inputs.version }} is live in ${{ inputs.environment }}

finally:
  - id: lift_silence
    when: steps.silence.state != 'pending'
    http:
      method: DELETE
      url: *silence

outputs:
  deployment: ${{ steps.green.json.id }}
