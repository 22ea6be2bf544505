# Meilisearch documents: put, update, delete. Tested against Meilisearch 1.5.
#
#   export MEILISEARCH_URL=https://search.example.com
#   export MEILISEARCH_KEY=...   # actions documents.*, tasks.get and search; indexes.create for new indexes
#   worker check && worker run
#
#   echo '{"key": "hello", "operation": "put_document", "params": {"index": "notes"}, "body": {"id": "hello", "text": "Hello"}}' |
#     worker submit - --agent writer --target meilisearch --wait
#
# Meilisearch answers every write with 202, and carries it out later. Only its task says whether that
# worked, and why not. So the worker follows the task to its end, and then reads the document back.
#
# Documents are named by their field "id". If your indexes have another primary key, change the lines
# marked PRIMARY KEY. Expressions are jq. "&name" labels a piece of YAML, and "*name" repeats it.

targets:
  meilisearch:
    base_url: ${MEILISEARCH_URL}
    headers: {Authorization: "Bearer ${MEILISEARCH_KEY}"}
    timeout: 30s
    retry: {attempts: 20, backoff: 1s, max_backoff: 5m}

    operations:
      put_document: &put_document
        description: Adds a document to a Meilisearch index, or replaces the one with its id. A missing index is created.
        params: &index {index: The index's uid.}
        schema: {type: object, description: 'The whole document, with its "id": a whole number, or letters, digits, - and _.'}
        require: $body.id | type == "string" or type == "number"           # PRIMARY KEY
        # Tasks with the same value run one at a time, in the order of their intents.
        # There is no duplicate_window: an id holds one document, however often it is put.
        resource_key: '"\($params.index)/\($id)"'
        ordered: true
        # GUARANTEE: this long after job.wait, a write whose response was lost has been applied or never
        # will be. Tested, but a long queue can break it. The repeat then only puts the same document again.
        settles_in: 1m
        write:
          path: /indexes/{index}/documents?primaryKey=id                    # PRIMARY KEY
          body: '[$body]'
          id: $body.id                                                      # PRIMARY KEY
        job: &task
          id: .taskUid
          path: /tasks/{job}
          state: >-
            if .status == "succeeded" then "done"
            elif .status == "failed" or .status == "canceled" then "failed" else "running" end
          wait: 10m
        read: &document
          path: /indexes/{index}/documents/{id}
          # A 404 without one of these codes is not about the document.
          absent: $status == 404 and (.code == "document_not_found" or .code == "index_not_found")
          # A document may have fields such as "success": false of its own, and is no error then. Null keeps the default.
          classify: >-                                                      # PRIMARY KEY
            if $status == 200 and type == "object" and (.id | tostring) == $id and (has("ok") or has("success") or has("errors"))
            then "ok" else null end
        compare:
          # Since 1.9 a read leaves out _vectors, or gives them in another shape and rounded. So they go unchecked.
          document: {sent: ".[0]", remote: ., normalize: del(._vectors)}
        result: &name '{index: $params.index, id: $id}'

      update_document: &update_document
        description: >-
          Changes the given fields of the Meilisearch document params.id, and keeps its others. If there is no
          such document, Meilisearch adds one with just these fields.
        params: &document_params {<<: *index, id: The document's id.}
        schema: {type: object, minProperties: 1, description: 'The fields to change. If the id is all digits, give "id" too, as the number or the string that the document has.'}
        kind: update
        # The id is itself a field, and is stored as it is sent. So 17 and "17" find the same document,
        # but the wrong one of the two would change its id's type.
        require: >-                                                         # PRIMARY KEY
          if $body | has("id") then ($body.id | tostring) == $id or error("the body's id differs from params.id")
          elif $params.id | type == "string" and test("^-?(0|[1-9][0-9]*)$")
          then error("give the id in the body too, as the number or the string that the document has")
          else true end
        resource_key: &document_key '"\($params.index)/\($params.id)"'
        ordered: true
        settles_in: 1m         # GUARANTEE, as for put_document
        write:
          method: PUT
          path: /indexes/{index}/documents?primaryKey=id                    # PRIMARY KEY
          body: '[{id: $params.id} + $body]'                                # PRIMARY KEY
        job: *task
        read: *document
        compare:
          fields:
            sent: ".[0]"
            remote: with_entries(select(.key == "id" or (.key | in($body))))  # PRIMARY KEY
            normalize: del(._vectors)
        result: *name

      delete_document:
        description: Deletes the Meilisearch document params.id.
        params: *document_params
        schema: {type: ["null", object], description: Leave it out.}
        kind: delete
        resource_key: *document_key
        ordered: true
        settles_in: 1m         # GUARANTEE, as for put_document
        write:
          path: /indexes/{index}/documents/{id}
        job: *task
        read: *document

      # A list of documents, as SDKs send it through the proxy. Its task is followed, and its first document
      # is read back. Each inherits what it does not set, such as an approval that you add above.
      add_documents: &add_documents
        <<: *put_document
        description: As put_document, for a list of documents. Only the first is read back.
        schema: &documents {type: array, minItems: 1, items: {type: object}}
        kind: update
        require: &has_id $body[0].id | type == "string" or type == "number" # PRIMARY KEY
        write: &add
          method: POST
          path: /indexes/{index}/documents
          id: $body[0].id                                                   # PRIMARY KEY

      update_documents: &update_documents
        <<: *update_document
        description: As update_document, for a list of documents that each have their id. Only the first is read back.
        params: *index
        schema: *documents
        require: *has_id
        resource_key: '"\($params.index)/\($id)"'
        write: {<<: *add, method: PUT}
        compare:
          fields:
            sent: ".[0]"
            remote: with_entries(select(.key | in($body[0])))
            normalize: del(._vectors)

      add_keyed_documents:
        <<: *add_documents
        description: The same as add_documents, naming the index's primary key.
        write: &add_keyed {<<: *add, path: "/indexes/{index}/documents?primaryKey=id"}   # PRIMARY KEY

      update_keyed_documents:
        <<: *update_documents
        description: The same as update_documents, naming the index's primary key.
        write: {<<: *add_keyed, method: PUT}

    # Reads that agents may ask for, so that they need no key of their own.
    queries:
      get_document:
        description: Reads a Meilisearch document.
        params: *document_params
        <<: *document
      search:
        description: Searches a Meilisearch index, and gives the best 20 documents.
        params: {<<: *index, q: The words to search for.}
        path: /indexes/{index}/search{?q}
        result: .hits
      post_search:
        description: The same as search, sent as a POST, as SDKs send it.
        params: {<<: *index, q: The words to search for.}
        method: POST
        path: /indexes/{index}/search
        body: '{q: $params.q}'
        result: .hits
