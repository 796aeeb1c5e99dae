display_name: Pyroscope Exporter
type: pyroscope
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
  reason:
    description: Why the samples were not sent.
    type: string
    enum: [cumulative, duplicate, invalid, negative, over_share, too_large]

telemetry:
  metrics:
    exporter_pyroscope_dropped_labels:
      enabled: true
      stability: alpha
      description: Labels left out of a series or a set of sample labels, for lack of room or of a name of their own.
      unit: "{label}"
      sum: {value_type: int, monotonic: true}
    exporter_pyroscope_dropped_samples:
      enabled: true
      stability: alpha
      description: Samples dropped before the queue. Those that the queue or the backend refuses are in the Collector's own metrics.
      unit: "{sample}"
      attributes: [reason]
      sum: {value_type: int, monotonic: true}
    exporter_pyroscope_sent_size:
      enabled: true
      stability: alpha
      description: Size of the requests with profiles that the backend accepted.
      unit: By
      sum: {value_type: int, monotonic: true}
