# The official MCP memory server's knowledge graph. Tested against @modelcontextprotocol/server-memory 2026.8.31.
#
#   export MEMORY_FILE_PATH=$PWD/memory.jsonl
#   worker check && worker run
#
#   echo '{"key": "hello", "operation": "create_entities",
#          "body": {"entities": [{"name": "tea", "entityType": "drink", "observations": ["hot"]}]}}' |
#     worker submit - --agent writer --target mcp-memory --wait
#
# Each operation has its tool's name, and the tool's arguments as its body.
# "worker init --mcp" takes these operations when it meets this server, with your own command.

targets:
  mcp-memory:
    mcp:
      command: [npx, -y, "@modelcontextprotocol/server-memory"]
      env: {MEMORY_FILE_PATH: "${MEMORY_FILE_PATH}"}
    concurrency: 1  # the server rewrites its whole file for each call, and silently loses writes made at once

    operations:
      create_entities:
        description: Adds entities to the graph. A name that is taken keeps what it has.
        schema:
          type: object
          required: [entities]
          additionalProperties: false
          properties:
            entities:
              type: array
              items:
                type: object
                required: [name, entityType, observations]
                properties: {name: &text {type: string}, entityType: *text, observations: &texts {type: array, items: *text}}
        hint: additive
        duplicate_window: 10m
        write:
          tool: create_entities
          # The server checks the arguments before it does anything.
          classify: &invalid if $is_error and (tostring | test("^MCP error -32602. Input validation")) then "refused" else null end
          deduplicated: .entities == []
          # GUARANTEE: the server skips a name that it has, so a repeat adds nothing. Tested.
          conditional: true
        read:
          tool: open_nodes
          arguments: "{names: [$body.entities[].name]}"
          absent: "[$body.entities[].name] - [.entities[].name] != []"  # the server saves a call whole or not at all
          wait: 0s
        compare:
          # An entity that was there already may have gained observations. It must have those that were sent.
          entities:
            remote: >-
              INDEX(.entities[]; .name) as $held
              | $body.entities | map(.observations as $sent | $held[.name] | if $sent - .observations == [] then .observations = $sent else . end)
            normalize: "map({name, entityType, observations}) | unique"
        result: &answer $response // $body

      create_relations:
        description: Adds relations between entities.
        schema: &relations
          type: object
          required: [relations]
          additionalProperties: false
          properties:
            relations:
              type: array
              items: {type: object, required: [from, to, relationType], properties: {from: *text, to: *text, relationType: *text}}
        hint: additive
        duplicate_window: 10m
        write:
          tool: create_relations
          classify: *invalid
          deduplicated: .relations == []
          # GUARANTEE: the server skips a relation that it has, so a repeat adds nothing. Tested.
          conditional: true
        read:
          tool: read_graph  # open_nodes hides a relation between entities that do not exist
          absent: "($body.relations | map({from, to, relationType})) - .relations != []"
          wait: 0s
        compare:
          relations:
            remote: ".relations | map(select(IN($body.relations[] | {from, to, relationType})))"
            normalize: "map({from, to, relationType}) | unique"
        result: *answer

      add_observations:
        description: Adds observations to entities that exist.
        schema:
          type: object
          required: [observations]
          additionalProperties: false
          properties:
            observations:
              type: array
              items: {type: object, required: [entityName, contents], properties: {entityName: *text, contents: *texts}}
        hint: additive
        duplicate_window: 10m
        write:
          tool: add_observations
          # The server saves nothing if one of the entities is missing.
          classify: if $is_error and (tostring | test("^(MCP error -32602. Input validation|Entity with name )")) then "refused" else null end
          # GUARANTEE: the server skips an observation that the entity has, so a repeat adds nothing. Tested.
          conditional: true
        read:
          tool: open_nodes
          arguments: "{names: [$body.observations[].entityName]}"
          absent: >-
            INDEX(.entities[]; .name) as $held
            | any($body.observations[]; $held[.entityName] == null or .contents - $held[.entityName].observations != [])
          wait: 0s
        compare:
          observations:
            remote: >-
              INDEX(.entities[]; .name) as $held
              | $body.observations | map($held[.entityName].observations as $has | .contents |= map(select(IN($has[]))))
        result: *answer

      delete_entities:
        description: Deletes entities, and every relation to or from them.
        schema: {type: object, required: [entityNames], additionalProperties: false, properties: {entityNames: *texts}}
        kind: delete
        approval: true
        # GUARANTEE: a call is applied within this time of its timeout, or never. Tested; the time is an allowance.
        settles_in: 10s
        write: {tool: delete_entities, classify: *invalid}
        read:
          tool: read_graph
          absent: any(.entities[].name, .relations[].from, .relations[].to; IN($body.entityNames[])) | not
          wait: 0s
        result: *answer

      delete_observations:
        description: Deletes observations from entities.
        schema:
          type: object
          required: [deletions]
          additionalProperties: false
          properties:
            deletions:
              type: array
              items: {type: object, required: [entityName, observations], properties: {entityName: *text, observations: *texts}}
        kind: delete
        approval: true
        # GUARANTEE: as for delete_entities.
        settles_in: 10s
        write: {tool: delete_observations, classify: *invalid}
        read:
          tool: open_nodes
          arguments: "{names: [$body.deletions[].entityName]}"
          absent: >-
            INDEX(.entities[]; .name) as $held
            | all($body.deletions[]; .observations - ($held[.entityName].observations // []) == .observations)
          wait: 0s
        result: *answer

      delete_relations:
        description: Deletes relations.
        schema: *relations
        kind: delete
        approval: true
        # GUARANTEE: as for delete_entities.
        settles_in: 10s
        write: {tool: delete_relations, classify: *invalid}
        read:
          tool: read_graph
          absent: "any(.relations[]; IN($body.relations[] | {from, to, relationType})) | not"
          wait: 0s
        result: *answer

    queries:
      read_graph:
        description: Gives all entities and relations.
        hint: read_only
        tool: read_graph
      search_nodes:
        description: Finds the entities whose name, type or observations contain a text.
        schema: {type: object, required: [query], properties: {query: *text}}
        hint: read_only
        tool: search_nodes
        arguments: $body
      open_nodes:
        description: Gives the entities with these names, and their relations.
        schema: {type: object, required: [names], properties: {names: *texts}}
        hint: read_only
        tool: open_nodes
        arguments: $body
