# A gateway: takes OTLP from agents or from a Kafka consumer, queues it on disk, and writes it to Pyroscope.
# For Parca, write parca in place of pyroscope, with an endpoint such as http://parca:7070. It needs no privilege.
#
#   LISTEN=0.0.0.0:4317 BACKEND=http://pyroscope:4040 bin/otelcol-perf --config examples/fleet-gateway.yaml
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN:-localhost:4317}
        keepalive:
          server_parameters:
            max_connection_age: 10m # so that agents spread over new replicas

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 1500

exporters:
  pyroscope:
    endpoint: ${env:BACKEND:-http://localhost:4040}
    sending_queue:
      storage: file_storage
      queue_size: 10737418240 # bytes
      num_consumers: 512

extensions:
  file_storage:
    directory: ${env:QUEUE_DIRECTORY:-./queue}
    create_directory: true

service:
  extensions: [file_storage]
  pipelines:
    profiles:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [pyroscope]
  telemetry:
    logs:
      disable_stacktrace: true
