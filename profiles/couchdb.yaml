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
      create_document:
        description: Creates a CouchDB document, under params.id or else under a fresh id. It never replaces one.
        params: {id: The new document's id. Leave it out for a fresh one.}
        schema: &document {type: object, description: The whole document. No field may begin with "_".}
        # Names that begin with "_" are commands: the id _security, or the field _deleted.
        require: >-
          ($id | startswith("_") | not)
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

      update_document:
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

      delete_document:
        description: >-
          Deletes the CouchDB document params.id. if_match is its _rev, which is resource.version in its last
          verdict, or get_document's version.
        params: *id
        schema: {type: ["null", object], description: Leave it out.}
        kind: delete
        require: $id | startswith("_") | not
        resource_key: *document_key
        ordered: true
        write:
          path: /{id}
          conditional: true    # GUARANTEE: a stale If-Match is refused with 409. Tested.
        read: *read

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
