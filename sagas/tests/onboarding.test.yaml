saga: ../onboarding.yaml

inputs:
  domain: acme.example
  address: 192.0.2.7
  quiet_until: "2035-01-31T09:00:00Z"
  alertmanager: http://alerts
  pdns: http://dns
  etcd: http://etcd
  etcd_user: saga

given:
  silence: {json: {silenceID: s1}}

cases:
  - name: a new customer is silenced, put in DNS and registered
    expect:
      status: completed
      calls: [silence, probe zone, zone, probe record, record, probe register, register]
      sent:
        zone: {headers: {X-API-Key: PDNS_API_KEY}, json: {name: acme.example.}}
        register: {headers: {Authorization: ETCD_TOKEN}}

  - name: a zone that was there before is never deleted
    given:
      probe zone: {status: 200}
      register: refused
    expect:
      status: compensated
      undone: [record, silence]

  - name: a customer who is registered already is left so
    given:
      probe register: {json: {kvs: [{value: YWN0aXZl}]}}
    expect:
      status: compensated
      error: exists already
      undone: [record, zone, silence]

  - name: a silence whose reply is lost is found by its probe
    given:
      silence: lost reply
      probe silence: {json: [{id: s2}]}
      zone: refused
    expect:
      status: compensated
      sent:
        silence: 1
        undo silence: {method: DELETE, url: "http://alerts/api/v2/silence/s2"}
