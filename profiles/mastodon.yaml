# Mastodon statuses. From its documentation; never run against the service.
#
#   export MASTODON_URL=https://social.example.com
#   export MASTODON_TOKEN=...  # Preferences > Development; scopes write:statuses and read:statuses
#   worker check && worker run
#
#   echo '{"key": "hello", "operation": "post_status", "body": {"status": "Hello", "visibility": "direct"}}' |
#     worker submit - --agent writer --target mastodon --wait
#
# Try it on a spare account first. Remove honored_for for Mastodon 4.1 or older, which can fail after it
# has saved a status and before it has stored the key, and for other servers with Mastodon's API, which
# may ignore Idempotency-Key. Expressions are jq.

targets:
  mastodon:
    base_url: ${MASTODON_URL}/api/v1
    headers: {Authorization: "Bearer ${MASTODON_TOKEN}"}
    timeout: 30s
    # Older versions do not guard a key while its first request runs, so a repeat keeps its distance.
    # Some versions answer every repeat of a key with 500, and post nothing more. So a few attempts
    # are enough, after which a person decides.
    retry: {attempts: 4, backoff: 2m}

    idempotency:
      header: Idempotency-Key  # it carries $token, a UUID that stands for this one intent
      # GUARANTEE. Documented for POST /api/v1/statuses: a key prevents duplicates, and is kept for up
      # to an hour. It is stored just after the status, so a server that crashes between the two breaks this.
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
            visibility: {type: string, enum: [public, unlisted, private, direct]}
            language: {type: string, description: An ISO 639 code.}
            sensitive: {type: boolean}
            in_reply_to_id: {type: string}
        # A scheduled status is no status yet, and could not be read back.
        require: ($body.status // "" | test("\\S")) and $body.scheduled_at == null
        # For this long, the same status under a new key is refused unless the intent says allow_duplicate.
        duplicate_window: 10m
        # To have a person approve what the public will see:
        # approval: $body.visibility != "direct"
        write:
          path: /statuses
          id: .id
          created: $status == 200
          # Mastodon saves a status first and its hashtags afterwards, and can still answer 422 then.
          # Only a fault in the text itself is known to come before the save. Null keeps the default.
          classify: >-
            if $status == 422 and (any(.error? | strings; startswith("Validation failed: Text ")) | not)
            then "unknown" else null end
        # There is no lookup, as a status has no hidden place for the token. A repeat with the same
        # key answers with the first status, and that gives its id.
        read:
          path: /statuses/{id}/source      # the text as it was written; the status itself has only HTML
        compare:                           # the source has no other fields, so the rest go unchecked
          # Mastodon respells each mention as the account spells itself: in its own letter case, with
          # its server's main domain, or with none if it is local. So only the user's name is compared.
          status:
            remote: .text
            normalize: >-
              gsub("(?<before>^|[^\\w/=])@(?<user>\\w+([.-]+\\w+)*)(@[\\p{L}\\p{N}.-]*[\\p{L}\\p{N}])?";
                "\(.before)@\(.user | ascii_downcase)") | trim
          spoiler_text: {sent: .spoiler_text // null, remote: .spoiler_text, normalize: trim}
        result: '{id, text}'

    # Reads that agents may ask for, so that they need no token of their own.
    queries:
      get_status:
        description: Reads a Mastodon status, such as one to reply to. Its content is HTML.
        params: {id: The status's id.}
        path: /statuses/{id}
        result: '{id, url, author: .account.acct, visibility, spoiler_text, content}'
