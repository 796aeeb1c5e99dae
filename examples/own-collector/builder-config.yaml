# A Collector of your own, with every component of otelcol-perf:
#   go run go.opentelemetry.io/collector/cmd/builder@v0.165.0 --config builder-config.yaml
#   sudo build/my-collector --feature-gates service.profilesSupport --config config.yaml
# The components share one module, so each entry needs its import.
dist:
  name: my-collector
  output_path: ./build

receivers:
  - gomod: github.com/otelcol-perf/otelcol-perf v0.1.0
    import: github.com/otelcol-perf/otelcol-perf/receiver/perfreceiver
  - gomod: github.com/otelcol-perf/otelcol-perf v0.1.0
    import: github.com/otelcol-perf/otelcol-perf/receiver/pprofscrapereceiver
  - gomod: github.com/otelcol-perf/otelcol-perf v0.1.0
    import: github.com/otelcol-perf/otelcol-perf/receiver/mesosreceiver

processors:
  - gomod: github.com/otelcol-perf/otelcol-perf v0.1.0
    import: github.com/otelcol-perf/otelcol-perf/processor/cumulativemergeprocessor

exporters:
  - gomod: github.com/otelcol-perf/otelcol-perf v0.1.0
    import: github.com/otelcol-perf/otelcol-perf/exporter/pprofexporter
  - gomod: github.com/otelcol-perf/otelcol-perf v0.1.0
    import: github.com/otelcol-perf/otelcol-perf/exporter/pyroscopeexporter
  - gomod: github.com/otelcol-perf/otelcol-perf v0.1.0
    import: github.com/otelcol-perf/otelcol-perf/exporter/parcaexporter
