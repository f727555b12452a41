# A child of tenant.yaml: stored with its run, and unwound with it.
name: region
description: Give one host name a DNS record and a certificate.

inputs:
  api: {type: string}
  host: {type: string}

steps:
  - id: dns
    http:
      url: ${{ inputs.api }}/dns-records
      json:
        host: ${{ inputs.host }}
    compensate:
      http:
        method: DELETE
        url: ${{ inputs.api }}/dns-records/by-key/${{ step.key }}

  - id: certificate
    http:
      url: ${{ inputs.api }}/certificates
      json:
        host: ${{ inputs.host }}
    compensate:
      http:
        method: DELETE
        url: ${{ inputs.api }}/certificates/by-key/${{ step.key }}

outputs:
  url: https://${{ inputs.host }}
