# promtool test rules examples/prometheus/alerts_test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'container_cpu_periods_total{job="tight",instance="a"}', values: 0+600x30}
      - {series: 'container_cpu_throttled_periods_total{job="tight",instance="a"}', values: 0+300x30}
      - {series: 'container_cpu_periods_total{job="roomy",instance="b"}', values: 0+600x30}
      - {series: 'container_cpu_throttled_periods_total{job="roomy",instance="b"}', values: 0+6x30}

      - {series: 'container_parent_cpu_periods_total{job="app",host_name="node",parent_cgroup_path="/pod"}', values: 0+600x30}
      - {series: 'container_parent_cpu_throttled_periods_total{job="app",host_name="node",parent_cgroup_path="/pod"}', values: 0+450x30}
      - {series: 'container_parent_cpu_periods_total{job="sidecar",host_name="node",parent_cgroup_path="/pod"}', values: 0+600x30}
      - {series: 'container_parent_cpu_throttled_periods_total{job="sidecar",host_name="node",parent_cgroup_path="/pod"}', values: 0+450x30}

      - {series: 'container_memory_oom_kills_total{job="restarted"}', values: 0x22 1x8}
      - {series: 'container_memory_oom_kills_total{job="brief"}', values: _x23 1x4}
      - {series: 'container_memory_oom_kills_total{job="recovered"}', values: 1x30}

      - {series: 'perf_profile_coverage_ratio{job="busy",instance="c"}', values: 0.5+0x30}
      - {series: 'container_cpu_time_seconds_total{job="busy",instance="c",cpu_mode="user"}', values: 0+30x30}
      - {series: 'perf_profile_coverage_ratio{job="quiet",instance="d"}', values: 0.5+0x30}
      - {series: 'container_cpu_time_seconds_total{job="quiet",instance="d",cpu_mode="user"}', values: 0+1x30}

      - {series: 'otelcol_perf_samples_taken{instance="node"}', values: 0+1000x30}
      - {series: 'otelcol_perf_samples_lost{instance="node",reason="ring_full"}', values: 0+100x30}
      - {series: 'otelcol_perf_samples_lost{instance="node",reason="table_full"}', values: 0+0x30}
    alert_rule_test:
      - eval_time: 25m
        alertname: ContainerThrottled
        exp_alerts:
          - exp_labels: {severity: warning, job: tight, instance: a}
            exp_annotations: {summary: tight runs out of CPU quota in 50% of its periods}
      - eval_time: 25m
        alertname: ParentCgroupThrottled
        exp_alerts:
          - exp_labels: {severity: warning, host_name: node, parent_cgroup_path: /pod}
            exp_annotations: {summary: /pod on node runs out of CPU quota in 75% of its periods}
      - eval_time: 25m
        alertname: ContainerOOMKilled
        exp_alerts:
          - exp_labels: {severity: warning, job: restarted}
            exp_annotations: {summary: A process of restarted was killed for lack of memory}
          - exp_labels: {severity: warning, job: brief}
            exp_annotations: {summary: A process of brief was killed for lack of memory}
      - eval_time: 25m
        alertname: ProfileCoverageLow
        exp_alerts:
          - exp_labels: {severity: warning, job: busy, instance: c}
            exp_annotations: {summary: Only 50% of the CPU time of busy is in its profiles}
      - eval_time: 25m
        alertname: ProfileSamplesLost
        exp_alerts:
          - exp_labels: {severity: warning, instance: node, reason: ring_full}
            exp_annotations: {summary: node loses 10% of its samples as ring_full}
