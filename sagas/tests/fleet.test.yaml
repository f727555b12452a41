saga: ../fleet.yaml

inputs:
  url: https://builds.example.com/shop-2.0.tgz
  hosts: [web1, web2, web3, web4]

cases:
  - name: every host gets the release
    expect:
      status: completed
      undone: []
      sent:
        hosts[3].switch: {host: web4, path: shop/current, link: releases/test00000000}

  - name: a sick host goes back to its old release, and the others keep the new one
    given:
      hosts[1].serve.on_change: {exit_code: 1}
    expect:
      status: completed
      undone:
        - hosts[1].switch
        - hosts[1].switch.on_change
        - hosts[1].serve.on_change
        - hosts[1].stage
      sent:
        undo hosts[1].switch: {host: web2, restore: true}
        undo hosts[1].switch.on_change: {host: web2, command: "*nginx -s reload"}

  - name: a host that cannot be reached has nothing to undo
    given:
      hosts[0].stage: never sent
    expect:
      status: completed
      undone: []

  - name: a third bad host takes the good one back too
    given:
      switch.on_change: {exit_code: 1}
      hosts[0].switch.on_change: ok
    expect:
      status: compensated
      sent:
        undo hosts[0].stage: 1
