# Writeproof's configuration. Point the target at your API, then:
#
#   worker check     says what is guaranteed, and what would go to a person
#   worker run       starts a worker, with a NATS server inside it
#
# and in another terminal:
#
#   echo '{"key": "hello", "operation": "create_post", "body": {"slug": "hello", "title": "Hello"}}' |
#     worker submit - --agent writer --target blog --wait
#
# "worker init --list" shows ready profiles for real services. Expressions are jq.

# lease: 30s        # a silent worker's task moves to another after this
# retention: 30d    # how long a finished task, and so its key, is remembered

targets:
  blog:             # the name that agents use
    base_url: http://127.0.0.1:8080/api

    # Credentials come from a variable or from ${file:PATH}. Agents never see them.
    # headers: {Authorization: "Bearer ${BLOG_TOKEN}"}

    # timeout: 30s
    # retry: {attempts: 20, backoff: 1s, max_backoff: 5m}

    # A guarantee: the API applies one token once, for this long. Declare it only if it is true.
    # idempotency: {header: Idempotency-Key, honored_for: 24h}

    operations:
      create_post:
        # An intent is invalid unless this is true.
        require: $body.slug | type == "string"

        # An intent waits for a person unless this is false.
        # approval: $body.status != "draft"

        # Tasks with the same value run one at a time.
        resource_key: '"post:" + $body.slug'

        # A guarantee: this long after a request timed out, its write shows in the lookup or never
        # will. With no guarantee at all, an unclear send that leaves no trace goes to a person.
        # settles_in: 2m

        write:
          method: POST
          path: /posts
          id: .id                 # where the answer names the new post

        # Is it there already? Asked before the write, and after a send whose answer was lost.
        lookup:
          path: /posts
          query: {slug: $body.slug}
          matches: .items[] | select(.slug == $body.slug)
          id: .id

        # Is it this version? The post is read back, and these fields are compared with what was sent.
        read:
          path: /posts/{id}
        compare:
          title: .title
          markdown: .markdown
