saga: ../offboarding.yaml

given:
  api: {stdout: "http://hr"}
  saved: {json: {roles: {chat: member, code: admin}}}

cases:
  - name: access goes now, and the account a month later
    expect:
      status: completed
      calls: [api, saved, sso, apps, apps, laptop, grace, api_awake, delete_account]
      sent:
        sso: {json: {enabled: false}}
        grace: {seconds: 2592000}
        delete_account: {method: DELETE, url: "http://hr/people/ada"}

  - name: a failing app gives no access back
    given:
      apps[1]: {status: 500}
    expect:
      status: paused
      undone: []

  - name: someone who stays after all gets their roles back
    given: {laptop: reject}
    then: compensate
    expect:
      status: compensated
      sent:
        undo apps:
          - {url: "*/code/members/ada", json: {role: admin}}
          - {url: "*/chat/members/ada", json: {role: member}}
        undo sso: {json: {enabled: true}}
