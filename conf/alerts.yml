# Prometheus alert rules for Seawall. operations.md says what to do when each fires.
# SeawallDown expects the scrape job to be named seawall.
groups:
  - name: seawall
    rules:
      - alert: SeawallDown
        expr: up{job="seawall"} == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The node does not respond."}
      - alert: SeawallNotReady
        expr: seawall_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The node cannot relay to PostgreSQL."}
      - alert: SeawallWrongAnswer
        expr: increase(seawall_verify_mismatches_total[15m]) > 0
        labels: {severity: critical}
        annotations: {summary: "A cached answer differed from PostgreSQL's."}
      - alert: SeawallBreakerOpen
        expr: seawall_breaker_open == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Loads are failing or slow, so misses are refused."}
      - alert: SeawallShedding
        expr: sum without (rule) (rate(seawall_refused_total{rule=~"queue|deadline|priority"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Misses arrive faster than PostgreSQL can serve them."}
      - alert: SeawallLoginDown
        expr: seawall_postgres_up == 0 and seawall_ready == 1
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "Seawall's own login fails, so every read is relayed."}
      - alert: SeawallNotCaching
        expr: seawall_prefix_cached == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The prefix's reads all go to PostgreSQL."}
      - alert: SeawallFeedBehind
        expr: seawall_feed_lag_seconds > seawall_max_lag_seconds and seawall_postgres_up == 1
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "Replication lag exceeds max_lag, so the cache is not used."}
      - alert: SeawallWalRetentionHigh
        expr: seawall_wal_retained_bytes / seawall_wal_retention_limit_bytes > 0.5
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The replication slot retains over half of max_wal_retention."}
      - alert: SeawallSlotDropped
        expr: increase(seawall_slot_drops_total[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "The replication slot exceeded max_wal_retention and was dropped."}
      - alert: SeawallRedisDown
        expr: seawall_redis_up == 0 and seawall_redis_configured == 1
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "Redis does not respond, so nodes do not share entries."}
      - alert: SeawallSlowLoads
        expr: rate(seawall_slow_loads_total[5m]) / rate(seawall_loads_total[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over 10% of loads take longer than slow_load."}
      - alert: SeawallClientsNearLimit
        expr: seawall_clients / seawall_max_clients > 0.9
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Over 90% of max_clients are connected."}
      - alert: SeawallReloadFailed
        expr: seawall_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The configuration file was rejected; the old one remains active."}
      - alert: SeawallSwitchLeftOn
        expr: seawall_prefix_bypassed == 1 or seawall_prefix_fallback == 1
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "BYPASS or FALLBACK has been on for an hour."}
