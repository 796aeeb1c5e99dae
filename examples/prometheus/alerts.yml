groups:
  - name: otelcol-perf
    rules:
      - alert: ContainerThrottled
        expr: rate(container_cpu_throttled_periods_total[5m]) / rate(container_cpu_periods_total[5m]) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} runs out of CPU quota in {{ $value | humanizePercentage }} of its periods"

      # Every target inside a pod or a slice repeats its figures, so max gives one alert for the one quota.
      - alert: ParentCgroupThrottled
        expr: >-
          max by (host_name, parent_cgroup_path) (
            rate(container_parent_cpu_throttled_periods_total[5m]) / rate(container_parent_cpu_periods_total[5m])
          ) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.parent_cgroup_path }} on {{ $labels.host_name }} runs out of CPU quota in {{ $value | humanizePercentage }} of its periods"

      # A container that is killed before its first scrape has no zero to increase from.
      - alert: ContainerOOMKilled
        expr: >-
          increase(container_memory_oom_kills_total[5m]) > 0
          or (container_memory_oom_kills_total > 0 unless last_over_time(container_memory_oom_kills_total[1h] offset 5m))
        labels: {severity: warning}
        annotations:
          summary: "A process of {{ $labels.job }} was killed for lack of memory"

      # A target that uses little CPU has few samples, and its coverage is mostly chance.
      - alert: ProfileCoverageLow
        expr: >-
          avg_over_time(perf_profile_coverage_ratio[10m]) < 0.8
          and on (job, instance) sum by (job, instance) (rate(container_cpu_time_seconds_total[10m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of the CPU time of {{ $labels.job }} is in its profiles"

      - alert: ProfileSamplesLost
        expr: >-
          sum by (instance, reason) (rate(otelcol_perf_samples_lost[5m]))
          / on (instance) group_left sum by (instance) (rate(otelcol_perf_samples_taken[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} loses {{ $value | humanizePercentage }} of its samples as {{ $labels.reason }}"
