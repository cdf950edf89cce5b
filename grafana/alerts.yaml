groups:
  - name: penstock
    rules:
      - alert: PenstockSustainedThrottling
        # A burst may be held for a moment. This is a limit that has held or refused requests in each of five minutes.
        expr: |
          sum by (instance, namespace, limit) (rate(penstock_throttled_requests_total[1m])) > 0
            or sum by (instance, namespace, limit) (rate(penstock_refused_requests_total[1m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.limit }} has throttled {{ $labels.namespace }} for five minutes"
          description: Add units, or send less.

      - alert: PenstockGrowingLag
        # The floor is compared, since lag rises and falls between commits even in a group that keeps up.
        expr: |
          min_over_time(kafka_consumergroup_lag_sum[2m])
            - min_over_time(kafka_consumergroup_lag_sum[2m] offset 2m) > 100
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.consumergroup }} keeps falling behind on {{ $labels.topic }}"
          description: Add members up to the number of partitions, or see whether an egress limit slows them.

      - alert: PenstockRebalanceStorm
        # A deployment rebalances in one burst, which has passed before the time is up.
        expr: sum by (instance, namespace, consumergroup) (increase(penstock_rebalances_total[2m])) > 3
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.consumergroup }} keeps rebalancing"
          description: The consumer groups dashboard shows the causes. Expiry points to slow or stalled members.
