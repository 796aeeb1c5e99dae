# Scrapes a Go program, turns its cumulative profiles into deltas, and stores them. It needs no privilege.
#
#   bin/otelcol-perf --config examples/scrape.yaml
#   go tool pprof -top 'http://localhost:4319/pprof?type=alloc_space&service.name=api'
#   go tool pprof -top 'http://localhost:4319/pprof?type=delay&profile.name=mutex'
#   go tool pprof -top 'http://localhost:4319/pprof?type=inuse_space'
receivers:
  pprof_scrape:
    collection_interval: 15s
    profiles: [cpu, heap, goroutine, block, mutex]
    targets:
      - endpoint: http://localhost:6060
        attributes: {service.name: api}

processors:
  cumulative_merge: {}

exporters:
  pprof:
    directory: ./profiles
    endpoint: localhost:4319

service:
  pipelines:
    profiles:
      receivers: [pprof_scrape]
      processors: [cumulative_merge]
      exporters: [pprof]
  telemetry:
    logs:
      disable_stacktrace: true
