display_name: Parca Exporter
type: parca
github_project: otelcol-perf/otelcol-perf

status:
  disable_codecov_badge: true
  class: exporter
  stability:
    alpha: [profiles]

tests:
  # The generated test would send to the endpoint; test/backends runs the lifecycle against servers of its own.
  skip_lifecycle: true

attributes:
  outcome:
    description: How the attempt to upload a file ended.
    type: string
    enum: [uploaded, not_wanted, not_found, no_symbols, too_large, failed, queue_full]
  reason:
    description: Why the samples were not sent.
    type: string
    enum: [cumulative, duplicate, invalid, over_share, too_large]

telemetry:
  metrics:
    exporter_parca_debuginfo_files:
      enabled: true
      stability: alpha
      description: Attempts to upload a profiled file.
      unit: "{file}"
      attributes: [outcome]
      sum: {value_type: int, monotonic: true}
    exporter_parca_dropped_labels:
      enabled: true
      stability: alpha
      description: Labels left out of a series or a set of sample labels, for lack of room or of a name of their own.
      unit: "{label}"
      sum: {value_type: int, monotonic: true}
    exporter_parca_dropped_samples:
      enabled: true
      stability: alpha
      description: Samples dropped before the queue. Those that the queue or the backend refuses are in the Collector's own metrics.
      unit: "{sample}"
      attributes: [reason]
      sum: {value_type: int, monotonic: true}
    exporter_parca_sent_size:
      enabled: true
      stability: alpha
      description: Size of the requests with profiles that the backend accepted.
      unit: By
      sum: {value_type: int, monotonic: true}
