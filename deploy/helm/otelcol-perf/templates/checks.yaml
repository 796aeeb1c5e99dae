{{- /* What values.schema.json cannot check, or could not explain. This renders nothing. */ -}}
{{- $backend := include "otelcol-perf.backend" . }}
{{- if gt (len (compact (list .Values.pyroscope.endpoint .Values.parca.endpoint .Values.otlp.endpoint))) 1 }}
  {{- fail "set only one of pyroscope.endpoint, parca.endpoint and otlp.endpoint" }}
{{- else if and $backend (not (regexMatch `^https?://[^/\s]+(/\S*)?$` $backend)) }}
  {{- fail (printf "endpoint: %q must be https://host:port, or http://host:port for no TLS" $backend) }}
{{- else if and .Values.tokenSecret (not (hasPrefix "https://" $backend)) }}
  {{- fail "tokenSecret needs a backend with an https:// endpoint, or the token would be sent in the clear" }}
{{- end }}
{{- with .Values.otlp }}
  {{- if and .metrics (not .endpoint) }}
    {{- fail "otlp.metrics needs otlp.endpoint" }}
  {{- else if and .endpoint (eq .protocol "grpc") (not (regexMatch `^https?://[^/]+:[0-9]+/?$` .endpoint)) }}
    {{- fail (printf "otlp.endpoint: %q must have a port and no path for gRPC, as in https://host:4317; or set otlp.protocol to http" .endpoint) }}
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
