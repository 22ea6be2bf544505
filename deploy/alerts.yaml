# Example Prometheus rules. docs/monitoring.md says what to do about each.
# They assume that the workers are scraped as the job "writeproof".
groups:
  - name: writeproof
    rules:
      - alert: WriteproofNoWorkerReady
        expr: absent(writeproof_ready == 1)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No worker is taking intents.

      - alert: WriteproofWorkerDown
        expr: up{job="writeproof"} == 0 or writeproof_ready == 0 or writeproof_nats_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The worker {{ $labels.instance }} is down, or cannot use NATS."

      - alert: WriteproofBreakerOpen
        expr: max by (target) (writeproof_breaker_open) == 1 and max by (target) (writeproof_backlog) > 0
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.target }} is down or refuses our credentials, and its work is held."

      - alert: WriteproofTargetLeftPaused
        expr: max by (target) (writeproof_paused) == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} has been paused for four hours."

      - alert: WriteproofBacklogNotShrinking
        expr: |
          max by (target) (writeproof_backlog) > 100
          and max by (target) (deriv(writeproof_backlog[15m])) >= 0
          unless max by (target) (writeproof_paused + writeproof_breaker_open) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} has a backlog of {{ $value }} that is not shrinking."

      - alert: WriteproofUnclearSends
        expr: |
          sum by (target) (increase(writeproof_unclear_sends_total[15m])) >= 5
          and sum by (target) (rate(writeproof_unclear_sends_total[15m]))
            / sum by (target) (rate(writeproof_sends_total[15m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "More than 5% of the sends to {{ $labels.target }} get no clear answer."

      - alert: WriteproofTaskWaitsForPerson
        expr: max(writeproof_oldest_waiting_age_seconds) > 4 * 3600
        labels: {severity: warning}
        annotations:
          summary: "A task has waited {{ $value | humanizeDuration }} for approval or review."

      - alert: WriteproofDeadLetters
        expr: max(writeproof_dead_letters) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} intents could not be carried out."

      - alert: WriteproofStoreFilling
        expr: max by (stream) (writeproof_stream_bytes / writeproof_stream_limit_bytes) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} is {{ $value | humanizePercentage }} full."

      - alert: WriteproofReloadFailed
        expr: writeproof_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused a new configuration, and would not start with it."
