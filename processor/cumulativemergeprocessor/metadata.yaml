type: cumulative_merge
display_name: Cumulative Merge Processor
description: Turns cumulative profiles into exact deltas.
github_project: otelcol-perf/otelcol-perf

status:
  class: processor
  disable_codecov_badge: true
  stability:
    alpha: [profiles]

attributes:
  eviction_reason:
    name_override: reason
    description: The limit that was reached.
    type: string
    enum: [stale, memory]
  loss_reason:
    name_override: reason
    description: Why the delta could not be sent again.
    type: string
    enum: [refused, reset, evicted]
  outcome:
    description: What became of the profile.
    type: string
    enum: [converted, baseline, duplicate, out_of_order, held_back]
  reset_reason:
    name_override: reason
    description: How the restart showed.
    type: string
    enum: [identity, mappings, stack_vanished, stacks_fell]

telemetry:
  metrics:
    cumulative_merge_evictions:
      enabled: true
      stability: alpha
      description: Series that were forgotten. The next profile of each is a baseline.
      unit: "{series}"
      attributes: [eviction_reason]
      sum: {value_type: int, monotonic: true}
    cumulative_merge_invalid_messages:
      enabled: true
      stability: alpha
      description: Messages that were refused as invalid OTLP.
      unit: "{message}"
      sum: {value_type: int, monotonic: true}
    cumulative_merge_lost_deltas:
      enabled: true
      stability: alpha
      description: Deltas that the next consumer failed to take, and that will not be sent again.
      unit: "{profile}"
      attributes: [loss_reason]
      sum: {value_type: int, monotonic: true}
    cumulative_merge_memory_used:
      enabled: true
      stability: alpha
      description: Memory that the series hold, out of memory_budget_mib.
      unit: By
      gauge: {value_type: int, async: true}
    cumulative_merge_profiles:
      enabled: true
      stability: alpha
      description: Cumulative profiles that arrived.
      unit: "{profile}"
      attributes: [outcome]
      sum: {value_type: int, monotonic: true}
    cumulative_merge_resets:
      enabled: true
      stability: alpha
      description: Series that took a new baseline because their process restarted.
      unit: "{series}"
      attributes: [reset_reason]
      sum: {value_type: int, monotonic: true}
    cumulative_merge_series:
      enabled: true
      stability: alpha
      description: Series that are held.
      unit: "{series}"
      gauge: {value_type: int, async: true}
