{{- /* The Collector's configuration, which is merged over builtin:local. */ -}}
{{- define "otelcol-perf.config" -}}
{{- $memory := int .Values.memoryMiB -}}
{{- $otlp := .Values.otlp -}}
{{- $backend := include "otelcol-perf.backend" . -}}
{{- $sink := "pprof" -}}
{{- if .Values.pyroscope.endpoint }}{{ $sink = "pyroscope" }}{{ end -}}
{{- if .Values.parca.endpoint }}{{ $sink = "parca" }}{{ end -}}
{{- if $otlp.endpoint }}{{ $sink = printf "otlp_%s" $otlp.protocol }}{{ end -}}
receivers:
  perf:
    root_path: /host
    memory_budget_mib: {{ div (mul $memory 2) 5 }}
    {{- if $backend }}
    status:
      endpoint: localhost:4319
    {{- end }}
    attributes:
      host.name: ${env:K8S_NODE_NAME}
    identity:
      kubernetes:
        labels: {{ toJson .Values.identity.labels }}
        annotations: {{ toJson .Values.identity.annotations }}
{{- if .Values.scrape.enabled }}
  pprof_scrape:
    kubernetes:
      enabled: true
      # perf has their CPU time already.
      profiles: [heap, goroutine, block, mutex]
      host_network: {{ .Values.scrape.hostNetwork }}
      labels: {{ toJson .Values.identity.labels }}
      annotations: {{ toJson .Values.identity.annotations }}
processors:
  cumulative_merge:
    memory_budget_mib: {{ div $memory 16 }}
{{- end }}
exporters:
{{- if $backend }}
  {{ $sink }}:
    endpoint: {{ trimSuffix "/" $backend | quote }}
    {{- if eq $sink "pyroscope" }}
    tenant: {{ .Values.pyroscope.tenant | quote }}
    {{- else if eq $sink "parca" }}
    debuginfo: {upload: {{ .Values.parca.uploadFiles }}, root_path: /host}
    {{- else }}
    tls:
      insecure: {{ hasPrefix "http://" $backend }}
    {{- end }}
    {{- if .Values.tokenSecret }}
    auth:
      authenticator: bearertokenauth
    {{- end }}
    sending_queue:
      {{- if $otlp.endpoint }}
      # By default it counts messages, and would outgrow the pod while the backend is down.
      sizer: bytes
      {{- end }}
      queue_size: {{ mul $memory 32768 }}
{{- else }}
  pprof:
    directory: /var/lib/otelcol-perf
    # It has no authentication, so it stays on loopback, which only port-forward reaches.
    endpoint: localhost:4319
    retention:
      max_size_mib: {{ int .Values.store.maxSizeMiB }}
    query:
      memory_limit_mib: {{ div $memory 8 }}
{{- end }}
  prometheus:
    endpoint: 0.0.0.0:9464
extensions:
  health_check:
    http:
      endpoint: 0.0.0.0:13133
{{- if .Values.tokenSecret }}
  bearertokenauth:
    filename: /etc/otelcol-perf-token/token
{{- end }}
service:
  extensions: [health_check{{ if .Values.tokenSecret }}, bearertokenauth{{ end }}]
  pipelines:
    profiles:
      exporters: [{{ $sink }}]
{{- if .Values.scrape.enabled }}
    profiles/scrape:
      receivers: [pprof_scrape]
      processors: [cumulative_merge]
      exporters: [{{ $sink }}]
{{- end }}
    metrics:
      exporters: [{{ ternary $sink "prometheus" $otlp.metrics }}]
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: 0.0.0.0
                port: 8888
                without_scope_info: true
                without_type_suffix: true
                without_units: true
{{- end }}
