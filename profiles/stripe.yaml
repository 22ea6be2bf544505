# Stripe refunds, each approved by a person. From its documentation; never run against the service.
#
#   export STRIPE_KEY=...      # a restricted key that may write refunds and read payment intents; try a test key first
#   worker check && worker run
#
#   echo '{"key": "order-17", "operation": "create_refund", "body": {"payment_intent": "pi_...", "amount": 500}}' |
#     worker submit - --agent support --target stripe --wait
#   worker review approve order-17 --agent support
#
# For Stripe's SDK, start with: worker init --profile stripe --proxy 127.0.0.1:8431
#
# "confirmed" means that Stripe holds the refund, and that it had not failed when it was read back.
# A pending refund can still fail days later; Stripe's webhooks tell of that.
#
# Expressions are jq.

targets:
  stripe:
    base_url: https://api.stripe.com/v1
    headers: {Authorization: "Bearer ${STRIPE_KEY}"}
    timeout: 80s
    # proxy: {listen: "127.0.0.1:8431", headers: [Stripe-Account, Stripe-Context]}

    idempotency:
      header: Idempotency-Key  # it carries $token, a UUID that stands for this one intent
      # GUARANTEE. Documented under "Advanced error handling": a request may safely be repeated with
      # its key for 24 hours. After that, and after a 500 that Stripe keeps replaying, a person decides.
      honored_for: 24h

    operations:
      create_refund:
        description: Refunds a Stripe payment, in whole or in part. This cannot be undone.
        schema:
          type: object
          # Stripe would take a missing amount for "all of it". Whoever approves should see a figure.
          required: [payment_intent, amount]
          additionalProperties: false
          properties:
            payment_intent: {type: string, minLength: 1, description: The payment's id. It begins with pi_.}
            amount: {type: integer, minimum: 1, description: "In the currency's smallest unit, such as cents."}
            reason: {type: string, enum: [duplicate, fraudulent, requested_by_customer]}
            metadata: {type: object}
        risk: high             # every intent waits for approval
        # For this long, the same refund under a new key is refused unless the intent says allow_duplicate.
        duplicate_window: 24h
        proxy: true            # the body is in Stripe's own format, so an SDK's request may use this operation
        write:
          path: /refunds
          encoding: form
          # In the metadata, the token finds the refund even after the key has expired.
          body: '$body | del(.. | nulls) | .metadata.writeproof_token = $token'
          id: .id
          created: $status == 200                          # Stripe does not answer 201
          deduplicated: $headers["idempotent-replayed"]
          # These are no refusals: the key is in use by a request that may yet succeed, or something
          # beyond Stripe failed. Null keeps the default.
          classify: >-
            if $status == 409 or $status == 424 or any(.error?.type?; . == "idempotency_error")
            then "unknown" else null end

        # One payment's refunds, however many the account has. Lists do not lag; search does.
        lookup:
          before_write: false  # before the first send, nothing can hold the token
          path: /refunds?limit=100
          query: {payment_intent: $body.payment_intent, charge: $body.charge}   # an SDK may name either
          matches: .data[] | select(.metadata.writeproof_token == $token)
          id: .id
          next: 'if .has_more then {starting_after: .data[-1].id} else null end'
          stable_pages: true   # the pages follow a cursor
          absent: ($status | IN(400, 404)) and .error.code == "resource_missing" and (.error.param | IN("payment_intent", "charge"))

        read:
          path: /refunds/{id}
        compare:
          payment_intent: .payment_intent
          charge: .charge
          amount: .amount
          reason: .reason
          # Stripe keeps only strings, and takes an empty one for "remove this key".
          metadata: {normalize: 'map_values(tostring | select(. != ""))'}
          failed: {sent: "false", remote: .status == "failed" or .status == "canceled"}
        result: '{id, status, amount, currency}'

    # Reads that agents may ask for, so that they need no key of their own.
    queries:
      get_payment:
        description: Reads a Stripe payment, to see how much was paid.
        params: &payment {payment_intent: The payment's id. It begins with pi_.}
        path: /payment_intents/{payment_intent}
        result: '{id, status, amount, amount_received, currency, description}'   # not its client_secret
      list_refunds:
        description: Lists the newest 100 refunds of a Stripe payment.
        params: *payment
        path: /refunds?limit=100
        # Without a payment, Stripe would list the whole account's.
        query: {payment_intent: '$params.payment_intent | if . == null or . == "" then error("params.payment_intent is missing") end'}
        result: '{refunds: [.data[] | {id, status, amount, currency, reason}], has_more}'
