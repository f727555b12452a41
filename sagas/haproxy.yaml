# sagactl run sagas/haproxy.yaml -i 'hosts=["lb1", "lb2"]' -i 'servers=["10.0.0.5:8080"]'
name: haproxy
inputs:
  hosts: {type: array}
  servers: {type: array}
  port: {type: integer, default: 80}
  ssh_config: {type: string, default: ""}
defaults: {ssh: {config: "${{ inputs.ssh_config }}"}}
steps:
  - id: balancers
    foreach: inputs.hosts
    host: ${{ item }}
    sudo: true
    steps:
      - id: config
        file: {path: /etc/haproxy/haproxy.cfg, template: haproxy.cfg.j2, validate: haproxy -c -f %s}
        on_change: {shell: systemctl reload haproxy}
      - {id: healthy, http: {url: "http://${{ item }}:${{ inputs.port }}/health"}}
