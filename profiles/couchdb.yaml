# CouchDB documents: create under a chosen id, conditional update, delete. Tested against CouchDB 3.3.
#
#   export COUCHDB_URL=https://couch.example.com COUCHDB_DATABASE=notes
#   export COUCHDB_USER=... COUCHDB_PASSWORD=...
#   worker check && worker run
#
#   echo '{"key": "hello", "operation": "create_document", "params": {"id": "hello"}, "body": {"text": "Hello"}}' |
#     worker submit - --agent writer --target couchdb --wait
#
# CouchDB checks a document's revision itself, so a write whose response was lost is simply read
# and, if need be, sent again. That holds on one node. The nodes of a cluster, or databases that
# replicate, can each accept a rival's write and keep both as conflicting revisions.
#
# Expressions are jq. "&name" labels a piece of YAML, and "*name" repeats it.

targets:
  couchdb:
    base_url: ${COUCHDB_URL}/${COUCHDB_DATABASE}
    basic_auth: {user: "${COUCHDB_USER}", password: "${COUCHDB_PASSWORD}"}
    timeout: 30s
    # A document may have fields such as "success": false of its own, and is no error then. Null keeps the default.
    classify: >-
      if $status == 200 and type == "object" and ._rev and (has("ok") or has("success") or has("errors"))
      then "ok" else null end

    operations:
      create_document: &create_document
        description: Creates a CouchDB document, under params.id or else under a fresh id. It never replaces one.
        params: {id: The new document's id. Leave it out for a fresh one., rev: Leave it out.}
        schema: &document {type: object, description: The whole document. No field may begin with "_".}
        # Names that begin with "_" are commands: the id _security, or the field _deleted. With ?rev= it is an update.
        require: >-
          ($id | startswith("_") | not) and $params.rev == null and $body._rev? == null
          and ($body | type == "object" and all(keys[]; startswith("_") | not))
        # For this long, the same document under a new key is refused unless the intent says allow_duplicate.
        duplicate_window: 10m
        write:
          method: PUT
          path: /{id}          # a "/" in an id is escaped, and so cannot name an attachment
          # An id that needs no response is a chosen one: the read can find a lost write without a
          # lookup. $token is a UUID that stands for this one intent.
          id: $params.id // $token
          conditional: true    # GUARANTEE: a PUT with no revision never replaces a document. Tested.
        read: &read
          path: /{id}
          version: ._rev
          # A 404 can also mean that there is no such database, which says nothing of the document.
          absent: $status == 404 and (.reason == "missing" or .reason == "deleted")
        compare: &whole
          # The whole body is one field. Numbers are compared by value: 1e3 comes back as 1000.0.
          document: {sent: ., remote: "del(._id, ._rev)"}
        result: &revision '{id: ._id, rev: ._rev}'

      update_document: &update_document
        description: >-
          Replaces the whole CouchDB document params.id, attachments included. if_match is its _rev, which is
          resource.version in its last verdict, or get_document's version.
        params: &id {id: The document's id.}
        schema: *document
        kind: update
        require: >-
          $if_match != null and ($id | startswith("_") | not)
          and ($body | type == "object" and all(keys[]; startswith("_") | not))
        # Tasks with the same value run one at a time, in the order of their intents.
        resource_key: &document_key $params.id
        ordered: true
        # If-Match goes out, and CouchDB refuses a stale one with 409, so of rivals one wins. Tested.
        # But under an id that it has never seen it takes any revision, and creates the document. So
        # this is not declared "conditional", and the worker reads first.
        # GUARANTEE: a write is read back as soon as it is answered. Tested. The time can be short,
        # since of a late send and its repeat only one can find its revision current.
        settles_in: 10s
        write:
          path: /{id}          # this replaces all that the document has, attachments included
        read: *read
        compare: *whole
        result: *revision

      delete_document: &delete_document
        description: >-
          Deletes the CouchDB document params.id. if_match is its _rev, which is resource.version in its last
          verdict, or get_document's version.
        params: {<<: *id, rev: Leave it out.}
        schema: {type: ["null", object], description: Leave it out.}
        kind: delete
        require: $params.rev == null and ($id | startswith("_") | not)
        resource_key: *document_key
        ordered: true
        write:
          path: /{id}
          conditional: true    # GUARANTEE: a stale If-Match is refused with 409. Tested.
        read: *read

      # The same writes as SDKs send them through the proxy: with _id and _rev in the body, or ?rev=.
      # Each inherits what it does not set, such as an approval that you add above.
      put_new: &put_new
        <<: *create_document
        description: As create_document, with the id in params.id and also in the body's _id.
        params: {<<: *id, rev: Leave it out.}
        schema: &own_format {type: object, description: The whole document, with _id and _rev as CouchDB has them.}
        require: >-
          $body._id == $id and $body._rev == null and $params.rev == null and ($id | startswith("_") | not)
          and all($body | del(._id) | keys[]; startswith("_") | not)
        write:
          method: PUT
          path: /{id}
          id: $params.id
          conditional: true    # GUARANTEE, as for create_document
        compare: &own_fields
          document: {sent: "del(._id, ._rev)", remote: "del(._id, ._rev)"}

      post_new:
        <<: *put_new
        description: As create_document, with the id in the body's _id, or else a fresh one.
        params: {}
        require: ($id | startswith("_") | not) and all($body | del(._id) | keys[]; startswith("_") | not)
        proxy: true            # the body is in CouchDB's own format
        write:
          path: /
          body: '{_id: $token} + $body'
          id: $body._id // $token
          conditional: true    # GUARANTEE, as for create_document

      put_revision: &put_revision
        <<: *update_document
        description: As update_document, with the revision in the body's _rev, or in params.rev.
        params: &revision_params {<<: *id, rev: The document's _rev.}
        schema: *own_format
        require: >-
          ($body._rev // $params.rev) != null and ($body._id // $id) == $id and ($id | startswith("_") | not)
          and all($body | del(._id, ._rev) | keys[]; startswith("_") | not)
        write:
          path: /{id}{?rev}
        compare: *own_fields

      post_revision:
        <<: *put_revision
        description: As update_document, with the id and the revision in the body's _id and _rev.
        params: {}
        require: >-
          $body._rev != null and ($id | startswith("_") | not)
          and all($body | del(._id, ._rev) | keys[]; startswith("_") | not)
        resource_key: $body._id
        write:
          method: POST
          path: /
          id: $body._id

      delete_revision:
        <<: *delete_document
        description: As delete_document, with the revision in params.rev.
        params: *revision_params
        require: $params.rev != null and ($id | startswith("_") | not)
        settles_in: 10s        # GUARANTEE, as for update_document
        write:
          path: /{id}{?rev}

    # Reads that agents may ask for, so that they need no password of their own.
    queries:
      get_document:
        description: Reads a CouchDB document, and the version to pass as if_match.
        params: *id
        path: /{id}
        version: ._rev
        # Ids such as _security and _all_docs name something other than a document.
        absent: $status == 404 or ($id | startswith("_"))
        result: del(._id, ._rev)
      find_documents:
        description: Finds CouchDB documents with a Mango selector.
        params: {selector: 'An object, such as {"type": "note"}.'}
        method: POST
        path: /_find
        body: '{selector: $params.selector}'
        result: .docs
