# Slack messages to a channel. From its documentation; never run against the service.
#
#   export SLACK_TOKEN=xoxb-...   # scopes chat:write, channels:read and channels:history (groups:history if private)
#   worker check && worker run
#
#   echo '{"key": "hello", "operation": "post_message", "body": {"channel": "C0123456789", "text": "Hello"}}' |
#     worker submit - --agent writer --target slack --wait
#
# Try it in a spare channel first. The app must be a member of the channel, to read its history.
#
# Slack has no idempotency keys, and does not say how late a message may show. So there is no
# guarantee here: a message whose response was lost is confirmed if it is found, and otherwise goes to
# a person. Expressions are jq.

targets:
  slack:
    base_url: https://slack.com/api
    headers: {Authorization: "Bearer ${SLACK_TOKEN}"}
    timeout: 30s
    concurrency: 1
    rate: 1/s                  # Slack allows about one message a second in a channel

    # Slack fails with 200 and "ok": false. Only errors that are known to post nothing count as
    # refusals: internal_error and fatal_error, for two, may have succeeded in part.
    classify: >-
      if $status != 200 then null
      elif .ok == true then "ok"
      elif .error | IN("ratelimited", "rate_limited") then "throttled"
      elif .error | IN("not_authed", "invalid_auth", "account_inactive", "token_expired", "token_revoked",
        "missing_scope", "no_permission", "not_allowed_token_type") then "unauthorized"
      elif .error | IN("channel_not_found", "not_in_channel", "is_archived", "no_text", "msg_too_long",
        "invalid_arguments", "restricted_action", "restricted_action_read_only_channel") then "refused"
      else "unknown" end

    operations:
      post_message: &post_message
        description: Posts a message to a Slack channel.
        schema:
          type: object
          required: [channel, text]
          additionalProperties: false                      # no threads: the history does not list replies
          properties:
            channel: {type: string, pattern: "^[CDG][A-Z0-9]+$", description: "The channel's id, such as C0123456789, not its name."}
            text: {type: string, maxLength: 4000}          # Slack would split a longer one into several messages
        # For this long, the same message under a new key is refused unless the intent says allow_duplicate.
        duplicate_window: 10m
        write:
          path: /chat.postMessage
          # $token is a UUID that stands for this one intent. Readers do not see metadata. Slack's guide
          # to metadata says that an event type need not be registered. An earlier version of it said otherwise.
          body: '$body + {metadata: {event_type: "writeproof_message", event_payload: {token: $token}}}'
          id: .ts
          created: .ok         # Slack answers 200, not 201

        lookup: &lookup
          before_write: false  # before the first send, nothing can hold the token
          path: /conversations.history?include_all_metadata=true&limit=200
          query:
            channel: $body.channel
            oldest: $sent_at | fromdate - 300              # only recent messages; five minutes for the clocks
          # If Slack drops the metadata after all, finding no token shows nothing. So the lookup fails
          # on an app's message that has no metadata and has all our words, and a person decides.
          matches: >-
            def words: [. // "" | scan("\\p{L}+")];
            [.messages[] | select(.metadata.event_payload.token == $token)] as $ours
            | if $ours == [] and any(.messages[]; .bot_id and .metadata.event_payload == null and ($body.text | words) - (.text | words) == [])
              then error("a message like this one has no metadata, so it cannot be told whose it is")
              else $ours[] end
          id: .ts
          next: 'if .has_more then {cursor: .response_metadata.next_cursor} else null end'
          stable_pages: true   # the pages follow a cursor
          # This confirms a refusal for the same reason. Remove it if you ever add settles_in.
          absent: .error | IN("channel_not_found", "not_in_channel")

        read: &read
          path: /conversations.history?inclusive=true&limit=1
          query: {channel: $body.channel, oldest: $id, latest: $id}
          absent: .ok == true and all(.messages[]; .ts != $id)
        compare:
          # Slack wraps links in <>, spells &, < and > as entities, and turns emoji into :names:.
          # That is evened out on both sides, so this sees where emoji are, but not which they are.
          # Beside blocks the text is only for notifications, so its line breaks do not count.
          text:
            remote: .messages[] | select(.ts == $id) | .text
            normalize: >-
              gsub("<(?<scheme>mailto:|https?://)(?<to>[^|>]+)(\\|(?<shown>[^>]*))?>";
                if .shown == .to then .to elif .shown then "<\(.scheme)\(.to)|\(.shown)>" else .scheme + .to end)
              | gsub("&lt;"; "<") | gsub("&gt;"; ">") | gsub("&amp;"; "&") | gsub("\r\n"; "\n")
              | ":([a-z][a-z0-9_+-]*|[+-]1|100|1234|8ball):" as $name
              | "[#*0-9]\\x{FE0F}?\\x{20E3}" as $keycap
              | "[\\p{So}\\x{1F000}-\\x{1FAFF}ℹ‼⁉↔⤴⤵◻◼◽◾〰〽]" as $symbol
              | "[\\x{200D}\\x{FE0F}\\x{E0020}-\\x{E007F}]" as $joiner
              | gsub("(\($name)|\($keycap)|\($symbol)|\($joiner))+"; ":emoji:") | trim
              | if $body.blocks then gsub("\\s+"; " ") else . end
        result: '{channel: $body.channel, ts: $id}'

      # Messages as Slack's SDKs send them through the proxy: in a form or as JSON, and with any of the API's
      # fields but metadata. Each inherits what it does not set, such as an approval that you add above.
      post_form: &post_form
        <<: *post_message
        description: As post_message, with any further fields of chat.postMessage, such as blocks.
        schema: {type: object, description: The arguments that Slack's API documents.}
        require: >-
          ($body.channel | test("^[CDG][A-Z0-9]+$")) and ($body.text // "" | length | 0 < . and . <= 4000)
          and $body.metadata == null and $body.thread_ts == null
        proxy: true
        write:
          path: /chat.postMessage
          encoding: form
          body: >-
            $body + {metadata: {event_type: "writeproof_message", event_payload: {token: $token}}}
            | del(.[] | nulls) | map_values(if type == "object" or type == "array" then tojson else . end)
          id: .ts
          created: .ok

      post_reply:
        <<: *post_form
        description: As post_form, for a reply in the thread that thread_ts names.
        require: >-
          ($body.channel | test("^[CDG][A-Z0-9]+$")) and ($body.text // "" | length | 0 < . and . <= 4000)
          and $body.metadata == null and $body.thread_ts != null
        lookup:
          <<: *lookup
          path: /conversations.replies?include_all_metadata=true&limit=200
          query: {channel: $body.channel, ts: $body.thread_ts, oldest: $sent_at | fromdate - 300}
        read:
          <<: *read
          path: /conversations.replies?inclusive=true
          query: {channel: $body.channel, ts: $body.thread_ts, oldest: $id, latest: $id}

    # Reads that agents may ask for, so that they need no token of their own.
    queries:
      list_channels: &list_channels
        description: Lists Slack's public channels with their ids. Messages can go to those where is_member is true.
        params: {cursor: The next_cursor of the page before. Leave it out for the first.}
        path: /conversations.list?exclude_archived=true&limit=200{&cursor}
        result: '{channels: [.channels[] | {id, name, is_member}], next_cursor: .response_metadata.next_cursor}'
      # Slack's SDKs send every read as a POST, which the proxy passes on only if a query has its path.
      post_list:
        <<: *list_channels
        description: The same as list_channels, sent as a POST.
        method: POST
      post_history:
        description: Lists the newest messages of a Slack channel.
        params: {channel: The channel's id.}
        method: POST
        path: /conversations.history{?channel}
        result: '[.messages[] | {ts, user, text}]'
      post_auth_test:
        description: Says which Slack workspace and user the token is for.
        method: POST
        path: /auth.test
        result: '{team, user, user_id}'
