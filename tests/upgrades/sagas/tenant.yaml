#   sagactl run sagas/tenant.yaml -i tenant=initech -i plan=enterprise
#
# To have billing commit and die unheard: python3 sagas/standins break billing-crash
# Then: python3 sagas/standins mend; python3 sagas/standins start; sagactl resume last
name: provision-tenant
description: Set up all that a new customer needs, and charge only once it is there.

inputs:
  tenant: {type: string, pattern: "^[a-z][a-z0-9-]*$", default: acme}
  email: {type: string, pattern: "^.+@.+$", default: admin@example.com}
  plan: {enum: [team, enterprise], default: team}
  seats: {type: integer, minimum: 1, default: 10}
  regions:
    type: array
    items: {enum: [eu, us, ap]}
    minItems: 1
    default: [eu, us]

lock: tenant/${{ inputs.tenant }}

defaults:
  retry: {attempts: 3, backoff: 200ms}
  compensation_retry: {attempts: 3, backoff: 200ms}

steps:
  - id: api
    exec: [python3, standins, start]
    idempotent: true
    compensate: none

  - id: customer
    http:
      url: ${{ steps.api.stdout }}/billing/customers
      json: &tenant
        tenant: ${{ inputs.tenant }}
    compensate:
      # By key, not by id: if the reply is lost, the customer exists and its id is unknown.
      http:
        method: DELETE
        url: ${{ steps.api.stdout }}/billing/customers/by-key/${{ step.key }}

  - id: resources
    parallel:
      - id: database
        http:
          url: ${{ steps.api.stdout }}/databases
          json: *tenant
        compensate:
          http:
            method: DELETE
            url: ${{ steps.api.stdout }}/databases/by-key/${{ step.key }}

      - id: bucket
        http:
          url: ${{ steps.api.stdout }}/buckets
          json: *tenant
        compensate:
          http:
            method: DELETE
            url: ${{ steps.api.stdout }}/buckets/by-key/${{ step.key }}

      - id: realm
        http:
          url: ${{ steps.api.stdout }}/realms
          json: *tenant
        compensate:
          http:
            method: DELETE
            url: ${{ steps.api.stdout }}/realms/by-key/${{ step.key }}

  - id: password
    exec: [python3, -c, "import secrets; print(secrets.token_urlsafe())"]
    idempotent: true
    compensate: none
    sensitive: true

  - id: admin
    http:
      url: ${{ steps.api.stdout }}/realms/${{ steps.realm.json.id }}/users
      json:
        email: ${{ inputs.email }}
        password: ${{ steps.password.stdout }}
    compensate:
      http:
        method: DELETE
        url: ${{ steps.api.stdout }}/realms/${{ steps.realm.json.id }}/users/by-key/${{ step.key }}

  - id: regions
    foreach: inputs.regions
    saga: parts/region.yaml
    with:
      api: ${{ steps.api.stdout }}
      host: ${{ inputs.tenant }}.${{ item }}.example.com

  - id: sso
    when: inputs.plan == 'enterprise'
    http:
      url: ${{ steps.api.stdout }}/sso-connections
      json: *tenant
    compensate:
      http:
        method: DELETE
        url: ${{ steps.api.stdout }}/sso-connections/by-key/${{ step.key }}

  - id: charge
    pivot: true
    http:
      url: ${{ steps.api.stdout }}/billing/charges
      json:
        customer: ${{ steps.customer.json.id }}
        plan: ${{ inputs.plan }}
        seats: ${{ inputs.seats }}

  # Past the pivot, a failure pauses the run: a paying customer is not torn down over a mail.
  - id: welcome
    http:
      url: ${{ steps.api.stdout }}/apps/mail/messages
      json:
        to: ${{ inputs.email }}
        text: Welcome! Sign in at ${{ steps.regions | map(attribute='url') | join(' or ') }}

outputs:
  customer: ${{ steps.customer.json.id }}
  urls: ${{ steps.regions | map(attribute='url') | list }}
