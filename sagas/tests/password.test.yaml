saga: ../password.yaml

inputs: {role: shop, file: /etc/shop/db-password}

given:
  old_hash: {stdout: old-hash}
  old: {stdout: old-password}
  new: {stdout: new-password}

cases:
  - name: the new password is tried before it is published
    expect:
      status: completed
      calls: [old_hash, old, new, alter, login, publish]
      sent:
        publish: {env: {PASSWORD: new-password}}

  - name: an unknown role changes nothing
    given:
      old_hash: {stdout: ""}
    expect:
      status: compensated
      calls: [old_hash]

  - name: a failure to publish puts back the file and the hash
    given: {publish: halfway}
    expect:
      status: compensated
      undone: [publish, alter]
      sent:
        undo publish: {env: {PASSWORD: old-password}}
        undo alter: {env: {PASSWORD: old-hash}}
