# An agent that writes its node's profiles to Kafka. docs/fleets.md says what reads them.
#
#   sudo KAFKA_BROKER=kafka.example:9092 bin/otelcol-perf --config examples/fleet-agent-kafka.yaml
receivers:
  perf: {}

exporters:
  kafka:
    brokers: ["${env:KAFKA_BROKER:-localhost:9092}"]
    profiles:
      topic: otlp_profiles
    producer:
      compression: zstd
      required_acks: -1
      # This is checked before compression, and the perf receiver's messages can pass the default of 1 MB.
      max_message_bytes: 4194304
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
      exporters: [kafka]
  telemetry:
    logs:
      disable_stacktrace: true
