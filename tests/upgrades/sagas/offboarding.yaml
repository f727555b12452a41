#   sagactl run sagas/offboarding.yaml -i person=ada -i grace=0s
#   sagactl approve last                  if there was no terminal to ask on
#
# To have one app fail all day: python3 sagas/standins break code-down
# Then:                         python3 sagas/standins mend; sagactl resume last
# To bring people back:         python3 sagas/standins reset
name: offboarding
description: Take away a leaver's access now, and delete their account a month later.

inputs:
  person: {type: string, default: ada}
  grace:
    description: How long to keep the account.
    type: string
    format: duration
    default: 30d

lock: person/${{ inputs.person }}

# A rollback would give a leaver their access back, so only `sagactl compensate` starts one.
on_failure: pause

defaults:
  retry: {attempts: 3, backoff: 200ms}

steps:
  - &standins
    id: api
    exec: [python3, standins, start]
    idempotent: true
    compensate: none

  - id: saved
    http:
      url: &account ${{ steps.api.stdout }}/people/${{ inputs.person }}

  - id: sso
    http:
      method: PUT
      url: &sso ${{ steps.api.stdout }}/sso/${{ inputs.person }}
      json: {enabled: false}
    compensate:
      http:
        method: PUT
        url: *sso
        json: {enabled: true}

  # One failing app does not hold back the others, and `resume` retries that app alone.
  - id: apps
    foreach: steps.saved.json.roles | list
    http:
      method: DELETE
      url: &member ${{ steps.api.stdout }}/apps/${{ item }}/members/${{ inputs.person }}
    compensate:
      http:
        method: PUT
        url: *member
        json:
          role: ${{ steps.saved.json.roles[item] }}

  - id: laptop
    approval:
      prompt: Has ${{ inputs.person }} returned the laptop?

  - id: grace
    sleep: ${{ inputs.grace }}

  - {<<: *standins, id: api_awake}

  - id: delete_account
    pivot: true
    http:
      method: DELETE
      url: *account
