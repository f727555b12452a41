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
      calls: [silence, probe zone, zone, record, register]
      sent:
        zone: {headers: {X-API-Key: PDNS_API_KEY}, json: {name: acme.example.}}
        register: {headers: {Authorization: ETCD_TOKEN}}

  - name: a zone that was there before is kept, and its record is put back
    given:
      probe zone: ok
      snapshot record:
        json: {rrsets: [{name: www.acme.example., type: A, ttl: 60, records: [{content: 192.0.2.1}]}]}
      register: refused
    expect:
      status: compensated
      undone: [record, silence]
      sent:
        undo record:
          json: {rrsets: [{name: www.acme.example., type: A, changetype: REPLACE, ttl: 60, records: [{content: 192.0.2.1}]}]}

  - name: an entry gets its old value back if every reply is lost
    given:
      snapshot record: {json: {rrsets: []}}
      snapshot register: {json: {kvs: [{value: c3VzcGVuZGVk}]}}
      register: lost reply
    expect:
      status: compensated
      undone: [register, record, zone, silence]
      sent:
        undo register: {url: "http://etcd/v3/kv/put", json: {value: c3VzcGVuZGVk}}

  - name: a record that someone else has changed since is not overwritten
    given:
      snapshot record: [{json: {rrsets: []}}, changed later]
      register: refused
    expect:
      status: paused
      undone: []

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
