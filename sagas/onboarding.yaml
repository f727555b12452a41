# For real servers: Alertmanager, PowerDNS, and etcd with authentication on.
#
#   export ALERTMANAGER_URL=… PDNS_URL=… PDNS_API_KEY=… ETCD_URL=… ETCD_USER=… ETCD_PASSWORD=…
#   sagactl run sagas/onboarding.yaml -i domain=acme.example -i address=192.0.2.7 \
#     -i quiet_until=2035-01-31T09:00:00Z
name: onboarding
description: Silence a customer's alerts, point DNS at their site, and register it as active.

inputs:
  domain: {type: string, pattern: "^[a-z0-9.-]+[a-z]$"}
  address: {type: string}
  quiet_until: {type: string, format: date-time}
  alertmanager: {type: string, env: ALERTMANAGER_URL}
  pdns: {type: string, env: PDNS_URL}
  etcd: {type: string, env: ETCD_URL}
  etcd_user: {type: string, env: ETCD_USER}

secrets:
  # Fetched when it is needed, so an undo next week does not use today's token.
  ETCD_TOKEN:
    http:
      url: ${{ inputs.etcd }}/v3/auth/authenticate
      json: {name: "${{ inputs.etcd_user }}", password: "${{ secrets.ETCD_PASSWORD }}"}
    value: result.json.token
    ttl: 4m

vars:
  zones: ${{ inputs.pdns }}/api/v1/servers/localhost/zones
  zone: ${{ vars.zones }}/${{ inputs.domain }}.
  www: &www {name: "www.${{ inputs.domain }}.", type: A, changetype: REPLACE}
  key: ${{ ('/customers/' ~ inputs.domain) | b64encode }} # etcd takes keys in base64.

lock: customer/${{ inputs.domain }}
defaults: {timeout: 10s}

steps:
  - id: silence
    http:
      url: ${{ inputs.alertmanager }}/api/v2/silences
      json:
        matchers:
          - {name: customer, value: "${{ inputs.domain }}", isRegex: false}
          # True of every alert. It lets the probe find this silence and no other.
          - {name: saga, value: "${{ step.key }}", isRegex: false, isEqual: false}
        startsAt: "2000-01-01T00:00:00Z"
        endsAt: ${{ inputs.quiet_until }}
        createdBy: sagactl
        comment: Onboarding
    probe:
      http:
        url: ${{ inputs.alertmanager }}/api/v2/silences
        query: {filter: 'saga!="${{ step.key }}"'}
      absent: result.json == []
    compensate:
      http:
        method: DELETE
        # The id is in the reply or, if that was lost, in what the probe found.
        url: >-
          ${{ inputs.alertmanager }}/api/v2/silence/${{
          steps.silence.json.silenceID | default(steps.silence.json[0].id) }}

  - id: zone
    if_exists: keep # A zone that was there before is used, and is never deleted.
    http:
      url: ${{ vars.zones }}
      headers: &pdns {X-API-Key: "${{ secrets.PDNS_API_KEY }}"}
      json: {name: "${{ inputs.domain }}.", kind: Native}
    compensate:
      http: {method: DELETE, url: "${{ vars.zone }}", headers: *pdns}
      ok: [404]

  - id: record
    idempotent: true
    http: &patch
      method: PATCH
      url: ${{ vars.zone }}
      headers: *pdns
      json:
        rrsets: [{<<: *www, ttl: 300, records: [{content: "${{ inputs.address }}"}]}]
    snapshot:
      http: {url: "${{ vars.zone }}", headers: *pdns}
      value: >-
        result.json.rrsets | selectattr('name', 'eq', vars.www.name) | selectattr('type', 'eq', 'A')
        | first | default({'ttl': 300, 'records': []})
    compensate: # With no records, this deletes it.
      http: {<<: *patch, json: {rrsets: ["${{ steps.record.before.value | combine(vars.www) }}"]}}

  - id: register
    idempotent: true
    http: &etcd
      url: ${{ inputs.etcd }}/v3/kv/put
      headers: {Authorization: "${{ secrets.ETCD_TOKEN }}"}
      json: {key: "${{ vars.key }}", value: "${{ 'active' | b64encode }}"}
    snapshot:
      http: &read {<<: *etcd, url: "${{ inputs.etcd }}/v3/kv/range", json: {key: "${{ vars.key }}"}}
      absent: result.json.kvs is not defined
      value: result.json.kvs[0].value | default('')
    compensate:
      - when: steps.register.before.exists
        http: {<<: *etcd, json: {key: "${{ vars.key }}", value: "${{ steps.register.before.value }}"}}
      - when: not steps.register.before.exists
        http: {<<: *read, url: "${{ inputs.etcd }}/v3/kv/deleterange"}
