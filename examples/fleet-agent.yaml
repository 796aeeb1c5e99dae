# An agent that sends its node's profiles to a gateway: see fleet-gateway.yaml and docs/fleets.md.
#
#   sudo GATEWAY=gateway.example:4317 bin/otelcol-perf --config examples/fleet-agent.yaml
receivers:
  perf: {}

exporters:
  otlp_grpc:
    endpoint: ${env:GATEWAY:-localhost:4317}
    tls:
      insecure: true # Outside a network that you trust, give ca_file in its place.
    compression: zstd
    timeout: 30s
    # By default the queue counts messages, and a message is given up after five minutes.
    sending_queue:
      sizer: bytes
      queue_size: 8388608
    retry_on_failure:
      max_elapsed_time: 0s

service:
  pipelines:
    profiles:
      receivers: [perf]
      exporters: [otlp_grpc]
  telemetry:
    logs:
      disable_stacktrace: true
