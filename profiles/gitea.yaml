# Gitea issues, comments, files, branches and pull requests. Tested against Gitea 1.25.
#
#   export GITEA_URL=https://gitea.example.com
#   export GITEA_TOKEN=...     # Settings > Applications; scopes write:issue and write:repository
#   worker check && worker run
#
#   echo '{"key": "hello", "operation": "create_issue",
#          "params": {"owner": "me", "repo": "demo"}, "body": {"title": "Hello"}}' |
#     worker submit - --agent writer --target gitea --wait
#
# For an SDK, such as octokit or gitea-js, start with: worker init --profile gitea --proxy 127.0.0.1:8431
#
# Every intent has the params owner and repo. Agents can write wherever the token can: to hold them
# to one repository, put its name in the paths.
#
# Expressions are jq. "&name" labels a piece of YAML, and "*name" repeats it. Safety rests on the
# lines marked GUARANTEE, and each says what supports it. Remove one that you do not trust: the
# worker then asks a person where it would have sent again.

targets:
  gitea:                       # the name that agents use
    base_url: ${GITEA_URL}/api/v1
    headers: {Authorization: "token ${GITEA_TOKEN}"}
    timeout: 30s
    retry: {attempts: 20, backoff: 1s, max_backoff: 5m}
    concurrency: 4             # on SQLite, more writers only queue
    # There is no "idempotency" block, because Gitea ignores Idempotency-Key.

    # These are about one repository, not about the credentials, and trying again will not help: it was
    # renamed (301, 307) or archived (423), its branch is protected, or the issue is locked. Null keeps the default.
    classify: >-
      if ($status | IN(301, 307, 423)) or $status == 403 and any(.message? | strings; test("cannot commit|is locked|protected"))
      then "refused" else null end

    operations:
      create_issue:
        # What agents are told. A body that does not fit the schema is refused, and is told why.
        description: Opens an issue in the Gitea repository params.owner/params.repo.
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
            labels: {type: array, items: {type: integer}, description: "Ids, not names. list_labels has them."}
            assignees: &users {type: array, items: {type: string}, description: User names.}
            milestone: &milestone {type: integer, description: "An id, or 0 for none."}
        # An intent is invalid unless this is true. Gitea would cut a longer title without a word,
        # and counts most characters beyond Latin-1 twice.
        require: &short_title $body.title // "" | length + (explode | map(select(. > 255)) | length) <= 255
        # An agent that has lost its context may ask for the same issue under a new key. For this long,
        # that is refused unless the intent says allow_duplicate.
        duplicate_window: 10m

        # GUARANTEE: this long after a request has timed out, its issue is in the lookup or never will be.
        # Tested: a write is listed as soon as it is answered, and one that arrives late is found.
        # No limit is documented, so 2m is an allowance. Raise it behind a proxy that queues.
        settles_in: 2m

        proxy: true            # the body is in Gitea's own format, so an SDK's request may use this operation
        write:
          path: /repos/{owner}/{repo}/issues
          # $token is a UUID that stands for this one intent. In an HTML comment readers do not see
          # it, and it tells our issue from any other with the same title.
          body: &marked '$body + {body: (($body.body // "") + "\n\n<!-- writeproof:\($token) -->")}'
          id: .number          # URLs take the number, not the id

        # Did a send whose response was lost arrive? The plain list says so at once; ?q= lags.
        lookup: &issue_lookup
          before_write: false  # before the first send, nothing can hold the token
          path: /repos/{owner}/{repo}/issues?state=all&type=issues&limit=50
          # Only what has changed since the first send, however large the repository.
          # The five minutes allow for Gitea's clock being behind ours.
          query: &recent {since: $sent_at | fromdate - 300 | todate}
          matches: &ours .[] | select(.body | contains("<!-- writeproof:\($token) -->"))
          id: .number
          # Gitea's links begin with its ROOT_URL, which need not be GITEA_URL. Take just the page.
          next: $headers.link // "" | capture("[?&]page=(?<page>[0-9]+)[^>]*>; rel=\"next\"")
          # Right after a send, these confirm that no repository has this name. Later they prove nothing:
          # it may have been renamed since, or hidden from the token.
          absent: &nowhere ($status | IN(301, 307, 404)) and now - ($sent_at | fromdate) < 30

        # Is it this version? The issue is read back, and each field that was sent is compared.
        read: &issue
          path: /repos/{owner}/{repo}/issues/{id}
          version: .updated_at # whole seconds: if_match cannot tell two changes within one apart
          url: .html_url
          # The API's errors are JSON. A page of text comes from a proxy, or from a wrong GITEA_URL.
          absent: &missing $status == 404 and type != "string"
        compare: &issue_fields
          # An SDK sends null, or an empty title, for what it leaves alone. "// null" skips such a field.
          title: {sent: (.title | select(. != "")) // null, remote: .title, normalize: trim}
          body: {sent: .body // null, remote: .body}
          state: {sent: .state // null, remote: .state}
          # Gitea reorders these, and drops labels that it does not know. A dropped one goes to review.
          labels: {sent: .labels // null, remote: "[.labels[]?.id]", normalize: unique}
          assignees: {sent: .assignees // null, remote: "[.assignees[]?.login]", normalize: map(ascii_downcase) | unique}
          milestone: {sent: .milestone // null, remote: .milestone.id // 0}
        # This part of what was read goes into the verdict, where later intents can take values from.
        result: &issue_result '{number, title, state}'

      update_issue:
        description: Changes the given fields of the Gitea issue whose number is params.id.
        params: &issue_params {<<: *repo_params, id: The issue's number.}
        schema:
          type: object
          minProperties: 1
          additionalProperties: false
          properties:
            title: *title
            body: *markdown
            state: {type: string, enum: [open, closed]}
            assignees: *users
            milestone: *milestone
        kind: update
        require: *short_title
        # Tasks with the same value run one at a time and, where "ordered", in the order of their intents.
        resource_key: &issue_key '"issue:\($params.owner)/\($params.repo)#\($params.id)" | ascii_downcase'
        ordered: true
        settles_in: 2m         # GUARANTEE, as for create_issue
        # Not "conditional": Gitea ignores If-Match here, so the worker checks if_match by reading first.
        write:
          method: PATCH
          path: /repos/{owner}/{repo}/issues/{id}
          # Gitea saves one field after another, and keeps the first when it refuses a later one: closing
          # an issue that has open dependencies gets 412, after its title has changed. Null keeps the default.
          classify: >-
            if $status != 400 and $status != 412 then null
            elif $body | length > 1 then "unknown" else "refused" end
        read: *issue
        compare: *issue_fields
        result: *issue_result

      delete_issue:
        description: >-
          Deletes the Gitea issue whose number is params.id, with its comments, for good. It takes an admin of
          the repository.
        params: *issue_params
        schema: &none {type: ["null", object], description: Leave it out.}
        kind: delete
        risk: high             # an issue and its comments cannot be brought back, so a person approves
        resource_key: *issue_key
        ordered: true
        settles_in: 2m         # GUARANTEE, as for create_issue
        write:
          path: /repos/{owner}/{repo}/issues/{id}
        read: *issue

      create_comment:
        description: Comments on the Gitea issue or pull request whose number is params.issue.
        params: &thread_params {<<: *repo_params, issue: The number of the issue or pull request.}
        schema: &comment_body
          type: object
          required: [body]
          additionalProperties: false
          properties:
            body: {type: string, minLength: 1, description: "The comment's text, in Markdown."}
        duplicate_window: 10m
        settles_in: 2m         # GUARANTEE, as for create_issue
        proxy: true
        write:
          path: /repos/{owner}/{repo}/issues/{issue}/comments
          body: *marked
          id: .id
        # For an issue that does not exist Gitea answers 500, here too, so that task goes to review.
        lookup:
          before_write: false
          path: /repos/{owner}/{repo}/issues/{issue}/comments
          query: *recent
          matches: *ours
          id: .id
          absent: *nowhere
        read: &comment
          path: /repos/{owner}/{repo}/issues/comments/{id}
          absent: *missing
          version: .updated_at
          url: .html_url
        compare: {body: .body}
        result: &comment_result '{id, issue_url, pull_request_url}'

      update_comment:
        description: Replaces the text of the Gitea comment params.id.
        params: &comment_params {<<: *repo_params, id: The comment's id.}
        schema: *comment_body
        kind: update
        resource_key: &comment_key '"comment:\($params.id)"'
        ordered: true
        replaces: true         # the whole text is replaced, so an older update must not follow a newer one
        settles_in: 2m         # GUARANTEE, as for create_issue
        write:
          method: PATCH
          path: /repos/{owner}/{repo}/issues/comments/{id}
        read: *comment
        compare: {body: .body}
        result: *comment_result

      delete_comment:
        description: Deletes the Gitea comment params.id.
        params: *comment_params
        schema: *none
        kind: delete
        resource_key: *comment_key
        ordered: true
        settles_in: 2m         # GUARANTEE, as for create_issue
        write:
          path: /repos/{owner}/{repo}/issues/comments/{id}
        read: *comment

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
        # Commits that race for a branch fail with 500, so a repository takes one at a time.
        resource_key: &repository '"files:\($params.owner)/\($params.repo)" | ascii_downcase'
        ordered: true
        # No duplicate_window: a path holds one file, so the same intent under a new key is already_present.
        write:
          path: /repos/{owner}/{repo}/contents/{+path}     # "+" keeps the slashes
          body: '{content: ($body.content | @base64), message: $body.message, branch: $params.branch}'
          id: $params.path     # known before the send, so the read can find a lost write: no lookup
          # GUARANTEE: a POST never replaces a file, so it is safe to repeat. Tested.
          conditional: true
          # Gitea says 422 where others say 409. "stale" makes the worker read what is there.
          classify: &stale >-
            if $status == 422 and (.message | test("file already exists|sha does not match"))
            then "stale" else null end
        read: &file
          path: /repos/{owner}/{repo}/contents/{+path}
          query: {ref: $params.branch}                     # a null is left out
          absent: *missing
          version: .sha
          url: .html_url
        compare: &file_fields
          content: {normalize: "@base64d"}                 # so that a diff shows text
        result: &file_result '{path, sha, commit: .last_commit_sha}'

      update_file: &update_file
        description: >-
          Commits new content for the file at params.path, on params.branch or else the default branch.
          if_match is the file's blob SHA, which is resource.version in its last verdict, or get_file's version.
        params: *file_params
        schema: *file_body
        kind: update
        resource_key: *repository
        ordered: true
        write:
          path: /repos/{owner}/{repo}/contents/{+path}
          body: '{content: ($body.content | @base64), message: $body.message, branch: $params.branch, sha: $if_match}'
          id: $params.path
          conditional: true    # GUARANTEE: a stale sha is refused. Tested.
          classify: *stale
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
          body: '{message: $body.message, branch: $params.branch, sha: $if_match}'
          id: $params.path
          conditional: true    # GUARANTEE: a stale sha is refused. Tested.
          classify: *stale
        read: *file

      create_branch: &create_branch
        description: >-
          Creates a branch. If one of that name exists it is left alone, and is already_present wherever it
          points, unless "from" is a commit's SHA and it points elsewhere.
        params: *repo_params
        schema:
          type: object
          required: [name]
          additionalProperties: false
          properties:
            name: {type: string, minLength: 1}
            from: {type: string, minLength: 1, description: "A branch, or a commit's full SHA. Leave it out for the default branch."}
        resource_key: *repository
        ordered: true
        write:
          path: /repos/{owner}/{repo}/branches
          # old_ref_name takes branches too, but answers 500 for one that does not exist, which is unclear.
          body: >-
            {new_branch_name: $body.name} + ($body.from
            | if . == null then {} elif test("^[0-9a-f]{40,64}$") then {old_ref_name: .} else {old_branch_name: .} end)
          id: $body.name
          conditional: true    # GUARANTEE: a name that is taken is refused with 409. Tested.
        read:
          path: /repos/{owner}/{repo}/branches/{+id}
          absent: *missing
          version: .commit.id
        compare:
          name: {sent: .new_branch_name, remote: .name}
          from: {sent: .old_ref_name, remote: .commit.id}  # only a SHA: a branch may have moved since
        result: &branch_result '{name, commit: .commit.id}'

      create_pull_request:
        description: Opens a pull request from one branch of a Gitea repository into another.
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
        require: *short_title
        duplicate_window: 10m
        settles_in: 2m         # GUARANTEE, as for create_issue
        proxy: true
        write:
          path: /repos/{owner}/{repo}/pulls
          body: *marked
          id: .number
          # 409 means that these branches have an open pull request. The lookup then says if it is ours.
          classify: if $status == 409 then "refused" else null end
        lookup:
          <<: *issue_lookup
          path: /repos/{owner}/{repo}/issues?state=all&type=pulls&limit=50
        read:
          path: /repos/{owner}/{repo}/pulls/{id}
          absent: *missing
          version: .updated_at
          url: .html_url
        compare:
          title: {normalize: trim}
          body: .body
          # .head.ref changes once the branch is deleted. An SDK may put "owner:" before the branch.
          head: {remote: .head.label, normalize: 'sub("^[^:]*:"; "")'}
          base: .base.label
        result: '{number, title, state, head: .head.label, base: .base.label, commit: .head.sha}'

      # The operations for files and branches again, in Gitea's own format, which is what SDKs send.
      # Each inherits what it does not set, such as an approval that you add above.
      post_contents:
        <<: *create_file
        description: As create_file, in the API's own format, with the content in base64.
        params: &contents_params {<<: *repo_params, path: The file's path in the repository.}
        schema: &own_format {type: object, description: The body that Gitea's API documents.}
        require: $body.force_push | not                    # that would replace a branch, also when repeated
        write:
          path: /repos/{owner}/{repo}/contents/{+path}
          id: $params.path
          conditional: true    # GUARANTEE, as for create_file
          classify: *stale
        read: &contents
          <<: *file
          query: {ref: '[$body.new_branch, $body.branch | strings | select(. != "")] | first'}

      put_contents:
        <<: *update_file
        description: As update_file, in the API's own format, with the content in base64 and the file's sha in the body.
        params: *contents_params
        schema: *own_format
        # On a branch that the write itself makes, no read could tell a lost write from a missing file.
        require: &has_sha >-
          ($body.sha // "") != "" and ($body.new_branch | IN(null, "", $body.branch)) and ($body.force_push | not)
        # GUARANTEE: a stale sha is refused. Tested. So of a late send and its repeat, only one can find its sha current.
        settles_in: 10s
        write:
          path: /repos/{owner}/{repo}/contents/{+path}
          id: $params.path
        read: *contents

      delete_contents:
        <<: *delete_file
        description: As delete_file, in the API's own format, with the file's sha in the body.
        params: *contents_params
        schema: *own_format
        require: *has_sha
        settles_in: 10s        # GUARANTEE, as for put_contents
        write:
          path: /repos/{owner}/{repo}/contents/{+path}
          id: $params.path
        read: *contents

      post_branch:
        <<: *create_branch
        description: As create_branch, in the API's own format, with new_branch_name.
        schema: *own_format
        write:
          path: /repos/{owner}/{repo}/branches
          id: $body.new_branch_name
          conditional: true    # GUARANTEE, as for create_branch
        compare:
          name: {sent: .new_branch_name, remote: .name}
          from: {sent: '(.old_ref_name | strings | select(test("^[0-9a-f]{40,64}$"))) // null', remote: .commit.id}

    # Reads that agents may ask for, so that they need no token of their own.
    queries:
      get_issue:
        description: Reads a Gitea issue or pull request, and the version to pass as if_match.
        params: *issue_params
        path: /repos/{owner}/{repo}/issues/{id}
        version: .updated_at
        result: '{number, title, body, state, labels: [.labels[]?.id], assignees: [.assignees[]?.login], milestone: .milestone.id}'
      list_issues:
        description: Lists a Gitea repository's issues and pull requests, newest first, 50 to a page.
        params:
          <<: *repo_params
          state: open (the default), closed or all.
          page: &page From 1, which is the default.
        path: /repos/{owner}/{repo}/issues?limit=50{&state,page}
        result: 'map({number, title, state, is_pull_request: (.pull_request != null)})'
      list_comments:
        description: Lists the comments on a Gitea issue or pull request, each with the version to pass as if_match.
        params: *thread_params
        path: /repos/{owner}/{repo}/issues/{issue}/comments
        result: 'map({id, author: .user.login, body, version: .updated_at})'
      list_labels:
        description: Lists a Gitea repository's labels with their ids, 50 to a page.
        params: &paged {<<: *repo_params, page: *page}
        path: /repos/{owner}/{repo}/labels?limit=50{&page}
        result: map({id, name})
      list_milestones:
        description: Lists a Gitea repository's open milestones with their ids, 50 to a page.
        params: *paged
        path: /repos/{owner}/{repo}/milestones?limit=50{&page}
        result: map({id, title})
      get_file:
        description: Reads a text file in a Gitea repository, and the version to pass as if_match.
        params: *file_params
        path: /repos/{owner}/{repo}/contents/{+path}
        query: {ref: $params.branch}
        version: .sha
        # Gitea leaves out the content of a large file, which must not pass for an empty one.
        result: 'if .content == null then error("this is not a file, or it is too large") else {text: (.content | @base64d)} end'
      get_branch:
        description: Gives the commit that a Gitea branch points to.
        params: {<<: *repo_params, branch: The branch's name.}
        path: /repos/{owner}/{repo}/branches/{+branch}
        version: .commit.id
        result: *branch_result
