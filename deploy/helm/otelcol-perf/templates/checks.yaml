{{- /* What values.schema.json cannot check, or could not explain. This renders nothing. */ -}}
{{- with .Values.otlp }}
  {{- if not .endpoint }}
    {{- if or .metrics .tokenSecret }}
      {{- fail "otlp.metrics and otlp.tokenSecret need otlp.endpoint" }}
    {{- end }}
  {{- else if not (regexMatch `^https?://[^/\s]+(/\S*)?$` .endpoint) }}
    {{- fail (printf "otlp.endpoint: %q must be https://host:port, or http://host:port for no TLS" .endpoint) }}
  {{- else if and (eq .protocol "grpc") (not (regexMatch `^https?://[^/]+:[0-9]+/?$` .endpoint)) }}
    {{- fail (printf "otlp.endpoint: %q must have a port and no path for gRPC, as in https://host:4317; or set otlp.protocol to http" .endpoint) }}
  {{- else if and .tokenSecret (hasPrefix "http://" .endpoint) }}
    {{- fail "otlp.tokenSecret needs an https:// endpoint, or the token would be sent in the clear" }}
  {{- end }}
{{- end }}
{{- if or (not (isAbs .Values.store.hostPath)) (eq (clean .Values.store.hostPath) "/") }}
  {{- fail (printf "store.hostPath: %q must be an absolute path to a directory of its own, such as /var/lib/otelcol-perf" .Values.store.hostPath) }}
{{- end }}
{{- range .Values.extraCapabilities }}
  {{- if or (hasPrefix "CAP_" .) (not (regexMatch "^[A-Z_]+$" .)) }}
    {{- fail (printf "extraCapabilities: write %q in capitals and without CAP_, as in SYS_ADMIN" .) }}
  {{- end }}
{{- end }}
