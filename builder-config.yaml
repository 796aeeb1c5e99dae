# The otelcol-perf distribution. `make generate` turns this file into cmd/otelcol-perf.
# go.mod decides which versions are built; a test keeps the two files in step.
dist:
  module: github.com/otelcol-perf/otelcol-perf/cmd/otelcol-perf
  name: otelcol-perf
  description: OpenTelemetry Collector that profiles every cgroup on a machine
  version: 0.1.0
  output_path: ./cmd/otelcol-perf

receivers:
  - gomod: github.com/otelcol-perf/otelcol-perf v0.0.0
    import: github.com/otelcol-perf/otelcol-perf/receiver/perfreceiver
    path: .
  - gomod: github.com/otelcol-perf/otelcol-perf v0.0.0
    import: github.com/otelcol-perf/otelcol-perf/receiver/pprofscrapereceiver
    path: .
  - gomod: github.com/otelcol-perf/otelcol-perf v0.0.0
    import: github.com/otelcol-perf/otelcol-perf/receiver/mesosreceiver
    path: .
  - gomod: go.opentelemetry.io/collector/receiver/otlpreceiver v0.165.0

processors:
  - gomod: github.com/otelcol-perf/otelcol-perf v0.0.0
    import: github.com/otelcol-perf/otelcol-perf/processor/cumulativemergeprocessor
    path: .
  - gomod: go.opentelemetry.io/collector/processor/memorylimiterprocessor v0.165.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/processor/resourceprocessor v0.165.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/processor/filterprocessor v0.165.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/processor/transformprocessor v0.165.0

exporters:
  - gomod: github.com/otelcol-perf/otelcol-perf v0.0.0
    import: github.com/otelcol-perf/otelcol-perf/exporter/pprofexporter
    path: .
  - gomod: github.com/otelcol-perf/otelcol-perf v0.0.0
    import: github.com/otelcol-perf/otelcol-perf/exporter/pyroscopeexporter
    path: .
  - gomod: github.com/otelcol-perf/otelcol-perf v0.0.0
    import: github.com/otelcol-perf/otelcol-perf/exporter/parcaexporter
    path: .
  - gomod: go.opentelemetry.io/collector/exporter/otlpexporter v0.165.0
  - gomod: go.opentelemetry.io/collector/exporter/otlphttpexporter v0.165.0
  - gomod: go.opentelemetry.io/collector/exporter/debugexporter v0.165.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/exporter/fileexporter v0.165.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/exporter/prometheusexporter v0.165.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/exporter/kafkaexporter v0.165.0

extensions:
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/extension/healthcheckextension v0.165.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/extension/storage/filestorage v0.165.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/extension/bearertokenauthextension v0.165.0

providers:
  - gomod: github.com/otelcol-perf/otelcol-perf v0.0.0
    import: github.com/otelcol-perf/otelcol-perf/provider/builtinprovider
    path: .
  - gomod: go.opentelemetry.io/collector/confmap/provider/envprovider v1.71.0
  - gomod: go.opentelemetry.io/collector/confmap/provider/fileprovider v1.71.0
  - gomod: go.opentelemetry.io/collector/confmap/provider/yamlprovider v1.71.0
