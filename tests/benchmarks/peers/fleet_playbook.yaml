# What sagas/fleet.yaml does, with a task for each of its four calls.
- hosts: all
  gather_facts: false
  vars:
    new: releases/{{ release }}
  tasks:
    - name: stage
      shell: cd ~/shop && mkdir {{ new }} && curl -fsSL {{ url }} | tar -xzC {{ new }}
    - name: switch
      shell: cd ~/shop && ln -sfn {{ new }} next && mv -T next current
    - name: reload
      shell: nginx -t && nginx -s reload
    - name: health
      shell: curl -fsS http://localhost/version | grep -Fxf ~/shop/current/VERSION
      register: health
      until: health.rc == 0
      retries: 4
      delay: 0.2
