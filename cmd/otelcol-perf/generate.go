// Command otelcol-perf is the distribution. ocb generates the files that say so from builder-config.yaml.
package main

//go:generate sh -c "cd ../.. && go tool builder --config builder-config.yaml --skip-compilation --skip-get-modules && gofmt -w cmd/otelcol-perf"
