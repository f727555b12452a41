saga: ../artifact.yaml

inputs: {registry: "http://registry", name: shop, tag: "1.4", file: /build/shop.tgz}

given:
  before: {json: {tags: ["1.3"]}}
  blobs[0].measure: {json: {digest: "sha256:config", size: 2}}
  blobs[1].measure: {json: {digest: "sha256:layer", size: 500000000}}
  # Every release has the same config, so the registry has that already.
  blobs[1].known: {status: 404}
  session: {status: 202, headers: {Location: /uploads/1}}
  after:
    - {json: {tags: ["1.3"]}, headers: {Link: '<list?last=1.3>; rel="next"'}}
    - {json: {tags: ["1.4"]}}

cases:
  - name: only the blob that is missing is uploaded
    expect:
      status: completed
      calls: [before, measure, known, measure, known, session, upload, tag, after, check]
      sent:
        upload: {url: "http://registry/uploads/1?digest=*layer", body_file: /build/shop.tgz}
      outputs: {tags: ["1.3", "1.4"]}

  - name: a tag that is taken is left alone
    inputs: {tag: "1.3"}
    expect:
      status: compensated
      calls: [before]

  - name: a failed check removes the tag and its own blob, but not the shared one
    given: {check: refused}
    expect:
      status: compensated
      undone: [tag, "blobs[1].upload"]
      sent:
        undo upload: {method: DELETE, url: "http://registry/v2/shop/blobs/sha256*layer"}
