# GitHub issues, comments, files, branches and pull requests. From its documentation; never run against the service.
#
#   export GITHUB_TOKEN=...    # with write permission for Issues, Contents and Pull requests
#   worker check && worker run
#
#   echo '{"key": "hello", "operation": "create_issue",
#          "params": {"owner": "me", "repo": "demo"}, "body": {"title": "Hello"}}' |
#     worker submit - --agent writer --target github --wait
#
# For octokit, start with: worker init --profile github --proxy 127.0.0.1:8431
#
# Try it on a spare repository first. Every intent has the params owner and repo.
#
# GitHub has no idempotency keys, and does not say how late a write may show. So an issue, a comment
# or a pull request whose response was lost is confirmed if it is found, and otherwise goes to a person.
#
# Expressions are jq. "&name" labels a piece of YAML, and "*name" repeats it.

targets:
  github:
    base_url: https://api.github.com
    headers:
      Authorization: Bearer ${GITHUB_TOKEN}
      X-GitHub-Api-Version: "2022-11-28"
    timeout: 30s
    concurrency: 1             # GitHub asks for one request at a time,
    rate: 500/h                # and allows this many writes of content in an hour, those of its web pages included

    # Where GitHub's status alone would mislead, in this order. Null keeps the default.
    # - A 403 or a 422 can be a rate limit.
    # - A 403 can be about a locked issue or an archived repository, and not about the credentials.
    # - A 409 can mean that the branch is protected, and not that the file has changed.
    # - The old name of a renamed repository redirects, and nothing is written there.
    # - Once the API version above is retired, every request gets 410. Like a bad token, that holds
    #   the work back until the profile is put right.
    classify: >-
      def says($pattern): any(.message? | strings; test($pattern));
      if $status == 403 and ($headers["retry-after"] != null or $headers["x-ratelimit-remaining"] == "0" or says("rate limit"))
        or $status == 422 and any(.errors?[]?.code?; . == "abuse")
      then "throttled"
      elif $status == 403 and says("issue is locked|was archived")
        or $status == 409 and says("^Could not (create|update|delete) file|rule violations")
        or $status == 301 or $status == 307
      then "refused"
      elif $status == 410 and (says("(?i)was deleted|are disabled") | not)
      then "unauthorized" else null end
    # Seconds to wait: as told, or until the limit is reset. Otherwise GitHub asks for a minute, and for
    # more each time. A minute on top of the time since the first send doubles the wait, up to an hour.
    retry_after: >-
      if $headers["retry-after"] or ($status | IN(403, 422, 429) | not) then null
      elif $headers["x-ratelimit-remaining"] == "0" then [($headers["x-ratelimit-reset"] | tonumber) - now, 1] | max
      else [60 + (now - ($sent_at // (now | todate) | fromdate) | floor), 3600] | min end

    operations:
      create_issue:
        description: Opens an issue in the GitHub repository params.owner/params.repo.
        params: &repo_params
          owner: The user or organization that owns the repository.
          repo: The repository's name.
        schema:
          type: object
          required: [title]
          additionalProperties: false
          properties:
            title: &title {type: string, minLength: 1}
            body: &markdown {type: string, description: Markdown.}
            labels: &labels {type: array, items: {type: string}, description: Label names.}
            assignees: &users {type: array, items: {type: string}, description: User names.}
            milestone: &milestone {type: [integer, "null"], description: "The milestone's number, or null for none."}
        # For this long, the same issue under a new key is refused unless the intent says allow_duplicate.
        duplicate_window: 10m
        # If you will vouch that a write shows within this time or never, a lost one is sent again:
        # settles_in: 10m
        proxy: true            # the body is in GitHub's own format, so an SDK's request may use this operation
        write:
          path: /repos/{owner}/{repo}/issues
          # $token is a UUID that stands for this one intent. Readers do not see an HTML comment.
          body: &marked '$body + {body: (($body.body // "") + "\n\n<!-- writeproof:\($token) -->")}'
          id: .number
        lookup:
          before_write: false  # before the first send, nothing can hold the token
          path: /repos/{owner}/{repo}/issues?state=all&per_page=100
          # Only what has changed since the first send, less five minutes for the clocks.
          query: &recent {since: $sent_at | fromdate - 300 | todate}
          matches: &ours .[] | select(.body // "" | contains("<!-- writeproof:\($token) -->"))
          id: .number
          # Right after a send, these confirm that there was nowhere to write. Later they prove nothing:
          # the repository may have been renamed since, or hidden from the token.
          absent: &nowhere ($status | IN(301, 404, 410)) and now - ($sent_at | fromdate) < 30
        read: &issue
          path: /repos/{owner}/{repo}/issues/{id}
          version: .updated_at
          url: .html_url
          # GitHub's errors are JSON. A page of text comes from something in between.
          absent: &missing type != "string" and ($status == 404 or $status == 410 and any(.message | strings; test("was deleted")))
        compare: &issue_fields
          title: {sent: .title // null, remote: .title, normalize: tostring | trim}
          body: {sent: .body // null, remote: .body // "", normalize: trim}
          state: .state
          # Without push access these are dropped without a word. That goes to review.
          labels: {remote: "[.labels[].name]", normalize: 'map(.name? // . | ascii_downcase) | unique'}
          assignees: {remote: "[.assignees[].login]", normalize: map(ascii_downcase) | unique}
          milestone: {remote: .milestone | if . then .number else . end, normalize: tonumber}
        result: &issue_result '{number, title, state}'

      update_issue:
        description: Changes the given fields of the GitHub issue whose number is params.id.
        params: &issue_params {<<: *repo_params, id: The issue's number.}
        schema:
          type: object
          minProperties: 1
          additionalProperties: false
          properties:
            title: *title
            body: *markdown
            state: {type: string, enum: [open, closed]}
            labels: *labels
            assignees: *users
            milestone: *milestone
        kind: update
        # Tasks with the same value run one at a time and, where "ordered", in the order of their intents.
        resource_key: '"issue:\($params.owner)/\($params.repo)#\($params.id)" | ascii_downcase'
        ordered: true
        write:
          method: PATCH
          path: /repos/{owner}/{repo}/issues/{id}
        read: *issue
        compare: *issue_fields
        result: *issue_result

      create_comment:
        description: Comments on the GitHub issue or pull request whose number is params.issue.
        params: {<<: *repo_params, issue: The number of the issue or pull request.}
        schema:
          type: object
          required: [body]
          additionalProperties: false
          properties:
            body: {type: string, minLength: 1, description: "The comment's text, in Markdown."}
        duplicate_window: 10m
        proxy: true
        write:
          path: /repos/{owner}/{repo}/issues/{issue}/comments
          body: *marked
          id: .id
        lookup:
          before_write: false
          path: /repos/{owner}/{repo}/issues/{issue}/comments?per_page=100
          query: *recent
          matches: *ours
          id: .id
          absent: *nowhere
        read:
          path: /repos/{owner}/{repo}/issues/comments/{id}
          absent: *missing
          version: .updated_at
          url: .html_url
        compare:
          body: {normalize: trim}
        result: '{id, issue_url}'

      create_file: &create_file
        description: >-
          Commits a new file at params.path, on params.branch or else the default branch. It never replaces
          one.
        params: &file_params
          <<: *repo_params
          path: The file's path in the repository, such as docs/index.md.
          branch: Leave it out for the default branch.
        schema: &file_body
          type: object
          required: [content, message]
          additionalProperties: false
          properties:
            content: {type: string, description: "The file's whole text, not base64."}
            message: &message {type: string, description: The commit's message.}
        # Commits that race conflict, so a repository takes one at a time.
        resource_key: &repository '"files:\($params.owner)/\($params.repo)" | ascii_downcase'
        ordered: true
        # No duplicate_window: a path holds one file, so the same intent under a new key is already_present.
        write:
          method: PUT
          path: /repos/{owner}/{repo}/contents/{+path}     # "+" keeps the slashes
          body: '{content: ($body.content | @base64), message: $body.message, branch: $params.branch} | del(.[] | nulls)'
          id: $params.path     # known before the send, so the read can find a lost write: no lookup
          conditional: true    # GUARANTEE. Documented: replacing a file requires its sha, and none is sent.
          # "stale" makes the worker read what is there.
          classify: &exists if $status == 422 and (.message | test("sha. wasn.t supplied")) then "stale" else null end
        read: &file
          path: /repos/{owner}/{repo}/contents/{+path}
          query: {ref: $params.branch}                     # a null is left out
          absent: *missing
          version: .sha
          url: .html_url
          wait: 15s            # after a commit, reads have been seen to give the old file for 10s
        compare: &file_fields
          content: {normalize: 'split("\n") | join("") | @base64d'} # GitHub breaks its base64 into lines; gsub is too slow
        result: &file_result '{path, sha}'

      update_file: &update_file
        description: >-
          Commits new content for the file at params.path, on params.branch or else the default branch.
          if_match is the file's blob SHA, which is resource.version in its last verdict, or get_file's version.
        params: *file_params
        schema: *file_body
        kind: update
        require: $if_match != null
        resource_key: *repository
        ordered: true
        # Not "conditional": where there is no file, GitHub ignores the sha and creates one. So the
        # worker reads first, and a file that was deleted stays deleted.
        # GUARANTEE. Documented: sha must be that of the file being replaced. So the time can be short:
        # of a late send and its repeat, only one can find its sha current.
        settles_in: 1m
        write:
          path: /repos/{owner}/{repo}/contents/{+path}
          body: '{content: ($body.content | @base64), message: $body.message, branch: $params.branch, sha: $if_match} | del(.[] | nulls)'
          id: $params.path
        read: *file
        compare: *file_fields
        result: *file_result

      delete_file: &delete_file
        description: >-
          Commits the removal of the file at params.path, on params.branch or else the default branch.
          if_match is the file's blob SHA, which is resource.version in its last verdict, or get_file's version.
        params: *file_params
        schema:
          type: object
          required: [message]
          additionalProperties: false
          properties: {message: *message}
        kind: delete
        resource_key: *repository
        ordered: true
        write:
          path: /repos/{owner}/{repo}/contents/{+path}
          body: '{message: $body.message, branch: $params.branch, sha: $if_match} | del(.[] | nulls)'
          id: $params.path
          conditional: true    # GUARANTEE. Documented: sha must be that of the file being deleted.
        read: *file

      create_branch: &create_branch
        description: Creates a branch at a commit. It never moves one.
        params: *repo_params
        schema:
          type: object
          required: [name, from]
          additionalProperties: false
          properties:
            name: {type: string, minLength: 1}
            from: {type: string, pattern: "^[0-9a-f]{40}$", description: "A commit's full SHA. get_branch gives a branch's."}
        resource_key: *repository
        ordered: true
        write:
          path: /repos/{owner}/{repo}/git/refs
          body: '{ref: "refs/heads/\($body.name)", sha: $body.from}'
          id: $body.name
          conditional: true    # GUARANTEE. Documented: a POST only creates a reference, and moving one takes a PATCH.
          classify: &ref_exists if $status == 422 and .message == "Reference already exists" then "stale" else null end
        read: &ref
          path: /repos/{owner}/{repo}/git/ref/heads/{+id}
          absent: *missing
          version: .object.sha
          wait: 15s
        compare: {ref: .ref, sha: .object.sha}
        result: &branch_result '{name: (.ref | ltrimstr("refs/heads/")), commit: .object.sha}'

      create_pull_request:
        description: Opens a pull request from one branch of a GitHub repository into another.
        params: *repo_params
        schema:
          type: object
          required: [title, head, base]
          additionalProperties: false
          properties:
            title: *title
            body: *markdown
            head: {type: string, pattern: "^[^:]+$", description: "The branch with the changes, in the same repository."}
            base: {type: string, minLength: 1, description: The branch to merge them into.}
            draft: {type: boolean}
        duplicate_window: 10m
        proxy: true
        write:
          path: /repos/{owner}/{repo}/pulls
          body: *marked
          id: .number
        lookup:
          before_write: false
          path: /repos/{owner}/{repo}/pulls?state=all&per_page=100
          query: {head: '$body.head | if contains(":") then . else "\($params.owner):\(.)" end'}
          matches: *ours
          id: .number
          absent: *nowhere
        read:
          path: /repos/{owner}/{repo}/pulls/{id}
          absent: *missing
          version: .updated_at
          url: .html_url
        compare:
          title: {normalize: trim}
          body: {remote: .body // "", normalize: trim}
          head: {remote: .head.ref, normalize: 'sub("^[^:]*:"; "")'}   # an SDK may put "owner:" before the branch
          base: .base.ref
          draft: .draft
        result: '{number, title, state, head: .head.ref, base: .base.ref, commit: .head.sha}'

      # The operations for files and branches again, in GitHub's own format, which is what SDKs send.
      # Each inherits what it does not set, such as an approval that you add above.
      put_new_contents:
        <<: *create_file
        description: As create_file, in the API's own format, with the content in base64.
        params: &contents_params {<<: *repo_params, path: The file's path in the repository.}
        schema: &own_format {type: object, description: The body that GitHub's API documents.}
        require: $body.sha == null
        write:
          method: PUT
          path: /repos/{owner}/{repo}/contents/{+path}
          id: $params.path
          conditional: true    # GUARANTEE, as for create_file
          classify: *exists
        read: &contents
          <<: *file
          query: {ref: $body.branch}

      put_contents:
        <<: *update_file
        description: As update_file, in the API's own format, with the content in base64 and the file's sha in the body.
        params: *contents_params
        schema: *own_format
        require: $body.sha != null
        write: &contents_write
          path: /repos/{owner}/{repo}/contents/{+path}
          id: $params.path
        read: *contents

      delete_contents:
        <<: *delete_file
        description: As delete_file, in the API's own format, with the file's sha in the body.
        params: *contents_params
        schema: *own_format
        require: $body.sha != null
        settles_in: 1m         # GUARANTEE, as for update_file
        write: *contents_write
        read: *contents

      post_ref:
        <<: *create_branch
        description: Creates a branch or a tag, in the API's own format, with ref and sha.
        schema: *own_format
        write:
          path: /repos/{owner}/{repo}/git/refs
          id: $body.ref | ltrimstr("refs/")
          conditional: true    # GUARANTEE, as for create_branch
          classify: *ref_exists
        read:
          <<: *ref
          path: /repos/{owner}/{repo}/git/ref/{+id}

    # Reads that agents may ask for, so that they need no token of their own.
    queries:
      get_issue:
        description: Reads a GitHub issue or pull request, and the version to pass as if_match.
        params: *issue_params
        path: /repos/{owner}/{repo}/issues/{id}
        version: .updated_at
        result: '{number, title, body, state, labels: [.labels[].name], assignees: [.assignees[].login], milestone: .milestone.number}'
      list_issues:
        description: Lists a GitHub repository's issues and pull requests, newest first, 50 to a page.
        params:
          <<: *repo_params
          state: open (the default), closed or all.
          page: &page From 1, which is the default.
        path: /repos/{owner}/{repo}/issues?per_page=50{&state,page}
        result: 'map({number, title, state, is_pull_request: (.pull_request != null)})'
      list_labels:
        description: Lists the names of a GitHub repository's labels, 100 to a page.
        params: &paged {<<: *repo_params, page: *page}
        path: /repos/{owner}/{repo}/labels?per_page=100{&page}
        result: map(.name)
      list_milestones:
        description: Lists a GitHub repository's open milestones with their numbers, 100 to a page.
        params: *paged
        path: /repos/{owner}/{repo}/milestones?per_page=100{&page}
        result: map({number, title})
      get_file:
        description: Reads a text file in a GitHub repository, and the version to pass as if_match.
        params: *file_params
        path: /repos/{owner}/{repo}/contents/{+path}
        query: {ref: $params.branch}
        version: .sha
        # GitHub gives a file of over 1 MB with empty content, which must not pass for an empty file.
        result: >-
          if .encoding != "base64" then error("this is not a file, or it is too large")
          else {text: (.content | split("\n") | join("") | @base64d)} end
      get_branch:
        description: Gives the commit that a GitHub branch points to.
        params: {<<: *repo_params, branch: The branch's name.}
        path: /repos/{owner}/{repo}/git/ref/heads/{+branch}
        version: .object.sha
        result: *branch_result
