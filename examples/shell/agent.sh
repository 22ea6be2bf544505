#!/usr/bin/env bash
# An agent made of the plain nats command, and jq: publish the intent, then ask for the verdict.
# Run it twice, or kill it halfway and run it again: the post is made once.
#
#   export NATS_URL="$(cat writeproof-data/nats-url)"
#   ./agent.sh launch "We launched"
set -euo pipefail

slug=${1:?usage: agent.sh SLUG TITLE}
title=${2:?usage: agent.sh SLUG TITLE}

# The key comes from the work itself, so that it is the same after a restart.
intent=$(jq -nc --arg slug "$slug" --arg title "$title" \
	'{key: "post-\($slug)", operation: "create_post", body: {slug: $slug, title: $title, markdown: "Hello."}}')

# --jetstream waits until the intent is stored. Without --no-templates, nats would fill in any {{…}} in it.
nats publish --jetstream --no-templates writeproof.intents.writer.blog "$intent" >&2

verdict=$(nats request --raw --no-templates --timeout 35s writeproof.status.writer \
	"{\"target\": \"blog\", \"intent\": $intent, \"wait\": \"30s\"}")

jq -r 'if .status then "\(.status): \(.summary)" else .problem.detail end' <<<"$verdict"
[ "$(jq -r .next <<<"$verdict")" = "done" ]
