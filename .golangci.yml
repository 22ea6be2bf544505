version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      rules:
        # Imports point one way, down this list:
        #   tools, worker, api, service, maintenance, consumer, target, fleet, quota, kv, config, strategies, task, broker
        # Each rule keeps one layer from those below it.
        below-tools:
          files: ["**/internal/{worker,api,service,maintenance,consumer,target,fleet,quota,kv,config,strategies,task,broker}/**", "!$test"]
          deny: [{pkg: github.com/writeproof/writeproof/internal/tools, desc: &upward a package may not import a layer above it}]
        below-worker:
          files: ["**/internal/{api,service,maintenance,consumer,target,fleet,quota,kv,config,strategies,task,broker}/**", "!$test"]
          deny: [{pkg: github.com/writeproof/writeproof/internal/worker, desc: *upward }]
        below-api:
          files: ["**/internal/{service,maintenance,consumer,target,fleet,quota,kv,config,strategies,task,broker}/**", "!$test"]
          deny: [{pkg: github.com/writeproof/writeproof/internal/api, desc: *upward }]
        below-service:
          files: ["**/internal/{maintenance,consumer,target,fleet,quota,kv,config,strategies,task,broker}/**", "!$test"]
          deny: [{pkg: github.com/writeproof/writeproof/internal/service, desc: *upward }]
        below-maintenance:
          files: ["**/internal/{consumer,target,fleet,quota,kv,config,strategies,task,broker}/**", "!$test"]
          deny: [{pkg: github.com/writeproof/writeproof/internal/maintenance, desc: *upward }]
        below-consumer:
          files: ["**/internal/{target,fleet,quota,kv,config,strategies,task,broker}/**", "!$test"]
          deny: [{pkg: github.com/writeproof/writeproof/internal/consumer, desc: *upward }]
        below-target:
          files: ["**/internal/{fleet,quota,kv,config,strategies,task,broker}/**", "!$test"]
          deny: [{pkg: github.com/writeproof/writeproof/internal/target, desc: *upward }]
        below-fleet:
          files: ["**/internal/{quota,kv,config,strategies,task,broker}/**", "!$test"]
          deny: [{pkg: github.com/writeproof/writeproof/internal/fleet, desc: *upward }]
        below-quota:
          files: ["**/internal/{kv,config,strategies,task,broker}/**", "!$test"]
          deny: [{pkg: github.com/writeproof/writeproof/internal/quota, desc: *upward }]
        below-kv:
          files: ["**/internal/{config,strategies,task,broker}/**", "!$test"]
          deny: [{pkg: github.com/writeproof/writeproof/internal/kv, desc: *upward }]
        below-config:
          files: ["**/internal/{strategies,task,broker}/**", "!$test"]
          deny: [{pkg: github.com/writeproof/writeproof/internal/config, desc: *upward }]
        below-strategies:
          files: ["**/internal/{task,broker}/**", "!$test"]
          deny: [{pkg: github.com/writeproof/writeproof/internal/strategies, desc: *upward }]
        below-task:
          files: ["**/internal/broker/**", "!$test"]
          deny: [{pkg: github.com/writeproof/writeproof/internal/task, desc: *upward }]
        agents-are-no-operators:
          files: ["**/internal/{api/httpapi,api/natsapi,api/mcptools,service/agents}/**", "!$test"]
          deny: [{pkg: github.com/writeproof/writeproof/internal/service/operators, desc: "an agent's front end may not list, decide or replay"}]
        core-does-no-io:
          files: ["**/internal/{task,strategies,consumer/handler,consumer/recovery,maintenance/retention}/**"]
          deny:
            - pkg: github.com/nats-io
              desc: &pure the core does no I/O of its own, so that the simulation can run it
            - pkg: net/http
              desc: *pure
        client-stays-light:
          files:
            - "**/client/**"
            - "!$test"
          deny:
            - pkg: github.com/nats-io/nats-server
              desc: importing the client must not pull in the server
            - pkg: github.com/writeproof/writeproof/internal
              desc: importing the client must not pull in the worker
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
