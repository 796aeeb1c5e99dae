package main

//go:generate sh -c "cd ../.. && go tool builder --config builder-config.yaml --skip-compilation --skip-get-modules && gofmt -w cmd/otelcol-perf"
