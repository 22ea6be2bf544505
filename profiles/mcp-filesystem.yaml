# Files and folders, through the official MCP server. Tested against @modelcontextprotocol/server-filesystem 2026.8.31.
#
#   export FILES_FOLDER=$PWD/files    # the one folder that the server may use; it must exist
#   worker check && worker run
#
#   echo '{"key": "hello", "operation": "create_directory", "body": {"path": "notes"}}' |
#     worker submit - --agent writer --target mcp-filesystem --wait
#
# Each operation has its tool's name, and the tool's arguments as its body.
# "worker init --mcp" takes these operations when it meets this server, with your own command.

targets:
  mcp-filesystem:
    mcp:
      command: [npx, -y, "@modelcontextprotocol/server-filesystem", "${FILES_FOLDER}"]
    concurrency: 1  # an edit reads the file and writes it again, so of two at once one is lost

    operations:
      write_file:
        description: Writes a text file, in place of any that is there.
        schema:
          type: object
          required: [path, content]
          additionalProperties: false
          properties: {path: &text {type: string}, content: *text}
        kind: update
        approval: true
        resource_key: $body.path
        ordered: true
        # GUARANTEE: a call is applied within this time of its timeout, or never. Tested; the time is an allowance.
        settles_in: 10s
        write:
          tool: write_file
          id: $body.path
          # The server gives these errors before it changes anything.
          classify: &unchanged >-
            if $is_error and (tostring | test("^(MCP error -32602. Input validation|Access denied - |Parent directory does not exist|"
            + "Could not find exact match|Destination already exists|ENOENT|ENOTDIR|EISDIR|EEXIST)")) then "refused" else null end
        read: &file
          tool: read_text_file
          arguments: "{path: $id}"
          absent: &missing $is_error and (tostring | test("^(ENOENT|Parent directory does not exist)"))
          wait: 0s
        compare:
          content: .content
        result: &answer '$response // {path: $id}'

      edit_file:
        description: Replaces passages of a text file, and gives a diff. With dryRun it only gives the diff.
        schema:
          type: object
          required: [path, edits]
          additionalProperties: false
          properties:
            path: *text
            edits: {type: array, items: {type: object, required: [oldText, newText], properties: {oldText: *text, newText: *text}}}
            dryRun: {type: boolean}
        kind: update
        risk: low  # a dry run, and an edit that only removes text, leave nothing to look for
        approval: true
        resource_key: $body.path
        ordered: true
        write: {tool: edit_file, id: $body.path, classify: *unchanged}
        read: *file
        compare:
          # Each new text must be in the file. The server may indent it anew, and a later edit may have replaced some or all of it.
          # gsub would take minutes on a large file.
          new_texts:
            sent: if .dryRun then null else [.edits[].newText | select(test("\\S"))] | select(length > 0) end
            remote: >-
              def bare: reduce (" ", "\t", "\n", "\r", "\f") as $space (.; split($space) | join(""));
              def runs_into($next): . as $text | any(range(1; [length, ($next | length)] | min); $next[:.] as $start | $text | endswith($start));
              def overlaps($other): . as $text | contains($other) or inside($other) or runs_into($other) or ($other | runs_into($text));
              (.content | bare) as $file | $body.edits as $edits
              | [$edits | keys[] as $i | .[$i].newText | select(test("\\S")) | bare as $new
              | select(($file | contains($new)) or any($edits[$i + 1:][].oldText | bare | select(. != ""); overlaps($new)))]
        result: *answer

      create_directory:
        description: Makes a folder, and the folders above it.
        schema: {type: object, required: [path], additionalProperties: false, properties: {path: *text}}
        hint: additive
        write:
          tool: create_directory
          id: $body.path
          classify: *unchanged
          # GUARANTEE: a folder that exists is left as it is, so a repeat changes nothing. Tested.
          conditional: true
        read: &entry
          tool: get_file_info
          arguments: "{path: $id}"
          absent: *missing
          wait: 0s
        compare:
          path: {remote: 'if .content | test("(?m)^isDirectory: true") then $id else "a file" end'}
        result: *answer

      move_file:
        description: Moves or renames a file or a folder. It fails if the destination exists.
        schema:
          type: object
          required: [source, destination]
          additionalProperties: false
          properties: {source: *text, destination: *text}
        kind: update
        approval: true
        resource_key: $body.destination
        ordered: true
        write: {tool: move_file, id: $body.destination, classify: *unchanged}
        # The read shows only that the destination exists. After a lost response, it must also have been missing before the send.
        read: *entry
        compare:
          destination: {remote: 'if .content | test("(?m)^size: ") then $id else null end'}
        result: *answer

    queries:
      read_text_file:
        description: Gives a file's text.
        schema: &path {type: object, required: [path], properties: {path: *text}}
        hint: read_only
        tool: read_text_file
        arguments: $body
      list_directory:
        description: Lists what a folder holds.
        schema: *path
        hint: read_only
        tool: list_directory
        arguments: $body
      get_file_info:
        description: Gives the size, times and permissions of a file or a folder.
        schema: *path
        hint: read_only
        tool: get_file_info
        arguments: $body
