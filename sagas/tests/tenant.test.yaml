saga: ../tenant.yaml

given:
  api: {stdout: "http://cloud"}
  customer: {json: {id: cus-1}}
  realm: {json: {id: realm-1}}
  password: {stdout: first-password}

cases:
  - name: the customer is charged once all is there
    inputs: {plan: enterprise, regions: [eu]}
    expect:
      status: completed
      calls:
        [api, customer, realm, bucket, database, password, admin, dns, certificate, sso, charge, welcome]
      at_once: 3
      sent:
        admin: {url: "http://cloud/realms/realm-1/users", json: {password: first-password}}
        charge: {json: {customer: cus-1, plan: enterprise, seats: 10}}
      outputs:
        urls: ["https://acme.eu.example.com"]

  - name: a declined card takes everything down
    given:
      charge: {status: 402}
    expect:
      status: compensated
      undone:
        - regions[1].certificate
        - regions[1].dns
        - regions[0].certificate
        - regions[0].dns
        - admin
        - database
        - bucket
        - realm
        - customer

  - name: a paying customer is not torn down over a mail
    given: {welcome: refused}
    expect:
      status: paused
      undone: []
