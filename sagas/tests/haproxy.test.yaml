saga: ../haproxy.yaml

inputs:
  hosts: [lb1, lb2, lb3]
  servers: ["10.0.0.5:8080"]

cases:
  - name: every balancer gets the configuration, as root
    expect:
      status: completed
      sent:
        balancers[2].config: {host: lb3, sudo: root, path: /etc/haproxy/haproxy.cfg}

  - name: a sick balancer stops the rollout, and those before it are put back
    given:
      balancers[1].healthy: {status: 404}
    expect:
      status: compensated
      sent:
        undo balancers[0].config: {host: lb1}
        undo balancers[1].config: {host: lb2}
        balancers[2].config: 0
