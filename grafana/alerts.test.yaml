# promtool test rules grafana/alerts.test.yaml
rule_files:
  - alerts.yaml
evaluation_interval: 15s

tests:
  - name: a limit that keeps holding or refusing fires, and a burst does not
    interval: 15s
    input_series:
      - series: penstock_throttled_requests_total{namespace="a", limit="ingress_events"}
        values: 0+10x40
      - series: penstock_refused_requests_total{namespace="a", limit="ingress_events"}
        values: 0+1x40
      - series: penstock_refused_requests_total{namespace="b", limit="topics"}
        values: 0+1x40
      - series: penstock_throttled_requests_total{namespace="burst", limit="ingress_bytes"}
        values: 0+50x8 400+0x32
    alert_rule_test:
      - eval_time: 4m
        alertname: PenstockSustainedThrottling
      - eval_time: 6m
        alertname: PenstockSustainedThrottling
        exp_alerts:
          - exp_labels: { severity: warning, namespace: a, limit: ingress_events }
            exp_annotations:
              summary: ingress_events has throttled a for five minutes
              description: Add units, or send less.
          - exp_labels: { severity: warning, namespace: b, limit: topics }
            exp_annotations:
              summary: topics has throttled b for five minutes
              description: Add units, or send less.

  - name: lag that grows fires, and lag that is steady, swings or shrinks does not
    interval: 1m
    input_series:
      - series: kafka_consumergroup_lag_sum{consumergroup="growing", topic="orders"}
        values: 0+500x12
      - series: kafka_consumergroup_lag_sum{consumergroup="steady", topic="orders"}
        values: 90000+0x12
      - series: kafka_consumergroup_lag_sum{consumergroup="swinging", topic="orders"}
        values: 0 5000 0 6000 0 7000 0 8000 0 9000 0 10000 0
      - series: kafka_consumergroup_lag_sum{consumergroup="shrinking", topic="orders"}
        values: 90000-500x12
    alert_rule_test:
      - eval_time: 12m
        alertname: PenstockGrowingLag
        exp_alerts:
          - exp_labels: { severity: warning, consumergroup: growing, topic: orders }
            exp_annotations:
              summary: growing keeps falling behind on orders
              description: Add members up to the number of partitions, or see whether an egress limit slows them.

  - name: rebalances that go on fire, whatever their causes, and a deployment does not
    interval: 1m
    input_series:
      - series: penstock_rebalances_total{consumergroup="flapping", cause="expiry"}
        values: 0+1x10
      - series: penstock_rebalances_total{consumergroup="flapping", cause="join"}
        values: 0+1x10
      - series: penstock_rebalances_total{consumergroup="deployed", cause="join"}
        values: 0 20 40+0x8
    alert_rule_test:
      - eval_time: 8m
        alertname: PenstockRebalanceStorm
        exp_alerts:
          - exp_labels: { severity: warning, consumergroup: flapping }
            exp_annotations:
              summary: flapping keeps rebalancing
              description: The consumer groups dashboard shows the causes. Expiry points to slow or stalled members.
