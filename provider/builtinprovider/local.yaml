# builtin:local profiles this machine, keeps the profiles in ./profiles, and serves them on loopback.
receivers:
  perf: {}

exporters:
  pprof:
    directory: ./profiles
    endpoint: localhost:4319

extensions:
  health_check:
    http:
      endpoint: localhost:13133
      status:
        enabled: true
        path: /
    # Without this, a sampler that has stopped would still answer 200.
    component_health:
      include_permanent_errors: true
      include_recoverable_errors: true
      recovery_duration: 0s

service:
  extensions: [health_check]
  pipelines:
    profiles:
      receivers: [perf]
      exporters: [pprof]
  telemetry:
    logs:
      disable_stacktrace: true
