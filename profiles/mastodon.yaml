# Mastodon statuses. From its documentation; never run against the service.
#
#   export MASTODON_URL=https://social.example.com
#   export MASTODON_TOKEN=...  # Preferences > Development; scopes write:statuses and read:statuses
#   worker check && worker run
#
#   echo '{"key": "hello", "operation": "post_status", "body": {"status": "Hello", "visibility": "direct"}}' |
#     worker submit - --agent writer --target mastodon --wait
#
# Try it on a spare account first. Other servers with Mastodon's API may ignore Idempotency-Key:
# for those, remove honored_for. Expressions are jq.

targets:
  mastodon:
    base_url: ${MASTODON_URL}/api/v1
    headers: {Authorization: "Bearer ${MASTODON_TOKEN}"}
    timeout: 30s
    # Older versions do not guard a key while its first request runs, so a repeat keeps its distance.
    retry: {backoff: 2m}

    idempotency:
      header: Idempotency-Key  # it carries $token, a UUID that stands for this one intent
      # GUARANTEE. Documented for POST /api/v1/statuses: a key prevents duplicates, and is kept for up
      # to an hour. It is stored last, so a server that crashes halfway through a post can break this.
      honored_for: 1h

    # Seconds to wait. Mastodon names the moment at which its limit is reset.
    retry_after: >-
      if $status == 429 then [($headers["x-ratelimit-reset"] | sub("\\.[0-9]+"; "") | fromdate) - now, 1] | max
      else null end

    operations:
      post_status:
        description: Posts a status on Mastodon.
        schema:
          type: object
          required: [status]
          additionalProperties: false
          properties:
            status: {type: string, description: The text.}
            spoiler_text: {type: string, description: A warning that is shown in place of the text.}
            visibility: {enum: [public, unlisted, private, direct]}
            language: {type: string, description: An ISO 639 code.}
            sensitive: {type: boolean}
            in_reply_to_id: {type: string}
        require: $body.status | test("\\S")
        # To have a person approve what the public will see:
        # approval: $body.visibility != "direct"
        write:
          path: /statuses
          id: .id
        # There is no lookup, as a status has no hidden place for the token. A repeat with the same
        # key answers with the first status, and that gives its id.
        read:
          path: /statuses/{id}/source      # the text as it was written; the status itself has only HTML
        compare:                           # the source has no other fields, so the rest go unchecked
          status: {remote: .text, normalize: trim}
          spoiler_text: {normalize: trim}
