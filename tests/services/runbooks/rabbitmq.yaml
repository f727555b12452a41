description: Let the orders queue grow longer, and drop the policy that it had outgrown.

inputs:
  policies: {type: string, env: POLICIES_URL}

defaults:
  settle: 200ms
  headers: {Authorization: "${{ secrets.RABBITMQ_LOGIN }}"}

steps:
  - id: limit
    http:
      method: PUT
      url: ${{ inputs.policies }}/orders
      json: {pattern: "^orders$", definition: {max-length: 5000}}
    compensate: restore

  - id: retire
    http: {method: DELETE, url: "${{ inputs.policies }}/legacy"}
    ok: [404]
    compensate: restore

  - id: accept
    shell: test -z "${REJECTED:-}"
    compensate: none
