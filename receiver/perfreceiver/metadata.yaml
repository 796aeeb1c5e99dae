type: perf
display_name: Perf Receiver
description: Profiles every cgroup on a Linux machine with perf events and eBPF.
github_project: otelcol-perf/otelcol-perf

status:
  class: receiver
  disable_codecov_badge: true
  stability:
    development: [profiles]
  unsupported_platforms: [darwin, windows]

attributes:
  download_outcome:
    name_override: outcome
    description: What came of wanting the file.
    type: string
    enum: [fetched, not_found, too_large, invalid, failed, queue_full]
  file_reason:
    name_override: reason
    description: Why the file could not be read.
    type: string
    enum: [gone, denied, malformed, changed, timeout, limit, other]
  loss_reason:
    name_override: reason
    description: Why the samples were lost.
    type: string
    enum: [ring_full, unknown_cgroup, table_full, export_failed]
  memory_part:
    name_override: part
    description: What holds the memory. The kernel's part is the rings and the BPF maps.
    type: string
    enum: [kernel, symbols, unwind_rules, processes, cgroups]
  record_kind:
    name_override: kind
    description: What was dropped.
    type: string
    enum: [cgroup_event, side_band_overflow, process]
  stack_end:
    name_override: end
    description: Whether the stack reached its entry point, passed a limit, broke off, or was walked by frame pointer in the kernel.
    type: string
    enum: [complete, truncated, incomplete, unchecked]

tests:
  # Starting needs privilege. receiver_test.go covers the lifecycle on the real kernel.
  skip_lifecycle: true

telemetry:
  metrics:
    perf_debuginfod_downloads:
      enabled: true
      stability: development
      description: Debug files that were wanted from the debuginfod servers.
      unit: "{file}"
      attributes: [download_outcome]
      sum:
        value_type: int
        monotonic: true
    perf_files_unreadable:
      enabled: true
      stability: development
      description: Sampled files that gave no names or only some, counted once in each interval.
      unit: "{file}"
      attributes: [file_reason]
      sum:
        value_type: int
        monotonic: true
    perf_memory_used:
      enabled: true
      stability: development
      description: Memory held between intervals, out of memory_budget_mib.
      unit: By
      attributes: [memory_part]
      gauge:
        value_type: int
    perf_records_dropped:
      enabled: true
      stability: development
      description: Records about cgroups and processes that were dropped. What they said is read again from /sys and /proc.
      unit: "{record}"
      attributes: [record_kind]
      sum:
        value_type: int
        monotonic: true
    perf_samples_delivered:
      enabled: true
      stability: development
      description: Samples that the next consumer accepted.
      unit: "{sample}"
      sum:
        value_type: int
        monotonic: true
    perf_samples_lost:
      enabled: true
      stability: development
      description: Samples that were taken and not delivered.
      unit: "{sample}"
      attributes: [loss_reason]
      sum:
        value_type: int
        monotonic: true
    perf_samples_taken:
      enabled: true
      stability: development
      description: Samples taken in included cgroups. After each interval it equals delivered plus lost.
      unit: "{sample}"
      sum:
        value_type: int
        monotonic: true
    perf_stacks:
      enabled: true
      stability: development
      description: Samples that have a user stack, by how it ends.
      unit: "{sample}"
      attributes: [stack_end]
      sum:
        value_type: int
        monotonic: true
    perf_targets:
      enabled: true
      stability: development
      description: Targets being profiled.
      unit: "{target}"
      gauge:
        value_type: int
