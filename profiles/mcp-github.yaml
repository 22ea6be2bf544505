# GitHub's own MCP server: issues, comments, pull requests, branches and files. From its source; never run against the service.
#
#   export GITHUB_PERSONAL_ACCESS_TOKEN=...
#   worker check && worker run        # with github-mcp-server in PATH
#
#   echo '{"key": "hello", "operation": "issue_write_create",
#          "body": {"method": "create", "owner": "me", "repo": "demo", "title": "Hello"}}' |
#     worker submit - --agent writer --target mcp-github --wait
#
# Each operation has its tool's arguments as its body. "worker init --mcp" takes these operations when it
# meets this server, with your own command, and drafts the server's other tools.
#
# The server removes HTML comments from what it reads, so a marker cannot be seen. A lost write is looked for by its
# content, and goes to a person if it is not found.

targets:
  mcp-github:
    mcp:
      command: [github-mcp-server, stdio]
      env: {GITHUB_PERSONAL_ACCESS_TOKEN: "${GITHUB_PERSONAL_ACCESS_TOKEN}"}
    rate: 1/s  # GitHub asks for a second between writes

    operations:
      issue_write_create:
        description: Opens an issue. Give "create" as the method.
        schema:
          type: object
          required: [method, owner, repo, title]
          additionalProperties: false
          properties:
            method: {type: string, enum: [create]}
            owner: &text {type: string}
            repo: *text
            title: *text
            body: *text
            labels: &texts {type: array, items: *text}
            assignees: *texts
        require: $body.method == "create"
        duplicate_window: 10m
        write:
          tool: issue_write
          id: &number .url | split("/") | last  # the result's "id" is not the number
          # Only for a tool that makes one request: an error of a second one follows a change.
          classify: &one_request >-
            if $is_error | not then null
            elif tostring | test("^failed to [a-z/ ]+. GitHub (API|secondary) rate limit exceeded") then "throttled"
            elif tostring | test("^(missing required parameter|SHA mismatch|File already exists at )")
            or test("^failed to [a-z/ ]+. [A-Z]+ https?://\\S+ (404|410) ") then "refused" else null end
        lookup:
          by: content
          tool: list_issues
          arguments: '$body | {owner, repo, orderBy: "CREATED_AT", direction: "DESC", perPage: 100}'
          matches: .issues[]
          next: "if .pageInfo.hasNextPage then {after: .pageInfo.endCursor} else null end"
          stable_pages: true
          id: .number
          created_at: .created_at
        read: &issue
          tool: issue_read
          arguments: '$body | {method: "get", owner, repo, issue_number: ($id | tonumber)}'
          absent: &gone $is_error and (tostring | test("https?://\\S+ (404|410) "))
          url: .html_url
        compare:
          # The server escapes what it reads, and removes most HTML. So tags are left out on both sides.
          title: &title
            normalize: &plain >-
              until(test("&(amp|lt|gt|quot|#34|#39);") | not;
              gsub("&lt;"; "<") | gsub("&gt;"; ">") | gsub("&(quot|#34);"; "\"") | gsub("&#39;"; "'") | gsub("&amp;"; "&"))
              | gsub("(?s)<!--.*?-->|</?[A-Za-z][^>]*>"; "") | tidy
          body: &body {remote: .body // "", normalize: *plain}
          labels: &labels {remote: ".labels // []", normalize: &names map(ascii_downcase) | unique}
          assignees: &assignees {remote: ".assignees // []", normalize: *names}
        result: &answer $response // {number, html_url}

      issue_write_update:
        description: Changes an issue. Give "update" as the method.
        schema:
          type: object
          required: [method, owner, repo, issue_number]
          additionalProperties: false
          properties:
            method: {type: string, enum: [update]}
            owner: *text
            repo: *text
            issue_number: &integer {type: integer}
            title: *text
            body: *text
            state: &state {type: string, enum: [open, closed]}
            labels: *texts
            assignees: *texts
        kind: update
        risk: low  # the read does not show every argument, such as a milestone's number
        require: $body.method == "update" and $body.issue_number != null
        resource_key: '"\($body.owner)/\($body.repo)#\($body.issue_number)" | ascii_downcase'
        ordered: true
        write: {tool: issue_write, id: $body.issue_number}
        read: *issue
        compare: {title: *title, body: *body, state: .state, labels: *labels, assignees: *assignees}
        result: *answer

      add_issue_comment:
        description: Comments on an issue or a pull request.
        schema:
          type: object
          required: [owner, repo, issue_number, body]
          additionalProperties: false
          properties: {owner: *text, repo: *text, issue_number: *integer, body: *text}
        risk: low  # no tool reads one comment, and the list may be too long
        duplicate_window: 10m
        write: {tool: add_issue_comment, id: (.comment // .).id}
        lookup:
          by: content
          tool: issue_read
          arguments: '$body | {method: "get_comments", owner, repo, issue_number, perPage: 100}'
          matches: .[]
          # A page does not say which it is, so the lookup fails beyond 200 comments.
          next: "if length == 100 then {page: 2} else null end"
          id: .id
          created_at: .created_at
        compare: {body: *body}
        result: $response // {id, html_url}

      create_pull_request:
        description: Opens a pull request from the branch head into base.
        schema:
          type: object
          required: [owner, repo, title, head, base]
          additionalProperties: false
          properties: {owner: *text, repo: *text, title: *text, head: *text, base: *text, body: *text, draft: &flag {type: boolean}}
        duplicate_window: 10m
        write: {tool: create_pull_request, id: *number}
        lookup:
          by: name
          tool: list_pull_requests
          arguments: '$body | {owner, repo, base, state: "all", perPage: 100, head: (if .head | contains(":") then .head else "\(.owner):\(.head)" end)}'
          matches: .[] | select(.head.ref == ($body.head | split(":") | last))
          id: .number
          created_at: .created_at
        read: &pull
          tool: pull_request_read
          arguments: '$body | {method: "get", owner, repo, pullNumber: ($id | tonumber)}'
          absent: *gone
          url: .html_url
        compare:
          title: *title
          body: *body
          base: .base.ref
          head: {remote: .head.ref, normalize: split(":") | last}
          draft: .draft
        result: *answer

      update_pull_request:
        description: Changes a pull request.
        schema:
          type: object
          required: [owner, repo, pullNumber]
          additionalProperties: false
          properties: {owner: *text, repo: *text, pullNumber: *integer, title: *text, body: *text, base: *text, state: *state, draft: *flag}
        kind: update
        risk: low  # the read does not show every argument, such as maintainer_can_modify
        resource_key: &pull_key '"\($body.owner)/\($body.repo)#\($body.pullNumber)" | ascii_downcase'
        ordered: true
        write: {tool: update_pull_request, id: $body.pullNumber}
        read: *pull
        compare: {title: *title, body: *body, base: .base.ref, state: .state, draft: .draft}
        result: *answer

      merge_pull_request:
        description: Merges a pull request.
        schema:
          type: object
          required: [owner, repo, pullNumber]
          additionalProperties: false
          properties: {owner: *text, repo: *text, pullNumber: *integer, merge_method: {type: string, enum: [merge, squash, rebase]}}
        kind: update
        resource_key: *pull_key
        ordered: true
        write: {tool: merge_pull_request, id: $body.pullNumber, classify: *one_request}
        read: *pull
        compare:
          merged: {sent: "true"}
        result: *answer

      create_branch:
        description: Makes a branch, from from_branch or else from the default branch.
        schema:
          type: object
          required: [owner, repo, branch]
          additionalProperties: false
          properties: {owner: *text, repo: *text, branch: *text, from_branch: *text}
        write: {tool: create_branch, id: $body.branch, classify: *one_request}
        lookup:
          by: name
          tool: list_commits
          arguments: &head '$body | {owner, repo, sha: ("refs/heads/" + .branch), perPage: 1}'
          matches: .[0] | values
          absent: *gone
        # That the branch has a commit shows that it exists. Where it starts is not compared.
        compare:
          branch: {remote: if .sha then $body.branch else null end}
        duplicate_window: 10m
        result: $response // {sha}

      # A file's content comes in a block that expressions cannot read. So these three are checked by the message of the
      # latest commit to the file, and the verdict lists the content as unchecked.
      create_or_update_file:
        description: Commits a text file. To replace one, give its blob's SHA.
        schema:
          type: object
          required: [owner, repo, branch, path, content, message]
          additionalProperties: false
          properties: {owner: *text, repo: *text, branch: *text, path: *text, content: *text, message: *text, sha: *text}
        kind: update
        resource_key: &branch_key '"\($body.owner)/\($body.repo)@\($body.branch)" | ascii_downcase'
        ordered: true
        write: {tool: create_or_update_file, classify: *one_request}
        read: &commit
          tool: list_commits
          arguments: '$body | {owner, repo, sha: .branch, path: (.path | ltrimstr("/")), perPage: 1}'
          absent: . == []
          url: .[0].html_url
        compare: &message
          message: {remote: ".[0].commit.message", normalize: *plain}
        result: &committed $response // (.[0] | {sha, html_url})

      push_files:
        description: Commits several text files at once.
        schema:
          type: object
          required: [owner, repo, branch, files, message]
          additionalProperties: false
          properties:
            owner: *text
            repo: *text
            branch: *text
            message: *text
            files: {type: array, minItems: 1, items: {type: object, required: [path, content], properties: {path: *text, content: *text}}}
        kind: update
        resource_key: *branch_key
        ordered: true
        write: {tool: push_files}
        read:
          tool: list_commits  # the branch's latest commit, since any one file may have stayed as it was
          arguments: *head
          absent: *gone
          url: .[0].html_url
        compare: *message
        result: *committed

      delete_file:
        description: Commits the removal of a file.
        schema:
          type: object
          required: [owner, repo, branch, path, message]
          additionalProperties: false
          properties: {owner: *text, repo: *text, branch: *text, path: *text, message: *text}
        kind: update  # it is checked by its commit
        approval: true
        resource_key: *branch_key
        ordered: true
        write: {tool: delete_file}
        read: *commit
        compare: *message
        result: *committed

    queries:
      issue_read:
        description: Gives an issue, or with the method get_comments its comments.
        schema:
          type: object
          required: [method, owner, repo, issue_number]
          properties: {method: {type: string, enum: [get, get_comments]}, owner: *text, repo: *text, issue_number: *integer}
        hint: read_only
        tool: issue_read
        arguments: $body
      pull_request_read:
        description: Gives a pull request, or with the method get_diff its changes.
        schema:
          type: object
          required: [method, owner, repo, pullNumber]
          properties: {method: {type: string, enum: [get, get_diff]}, owner: *text, repo: *text, pullNumber: *integer}
        hint: read_only
        tool: pull_request_read
        arguments: $body
      get_file_contents:
        description: Gives a file with its blob's SHA, or lists a folder.
        schema: {type: object, required: [owner, repo], properties: {owner: *text, repo: *text, path: *text, ref: *text}}
        hint: read_only
        tool: get_file_contents
        arguments: $body
