saga: ../parts/region.yaml

inputs: {api: "http://cloud", host: acme.example.com}

cases:
  - name: a certificate that times out is deleted, and then the record
    given: {certificate: timeout}
    expect:
      status: compensated
      calls: [dns, certificate, undo certificate, undo dns]
      sent:
        undo dns: {method: DELETE, url: "http://cloud/dns-records/by-key/<key>"}
