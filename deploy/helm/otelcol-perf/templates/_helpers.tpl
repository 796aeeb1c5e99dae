{{- define "otelcol-perf.name" -}}
{{- ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "otelcol-perf.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "otelcol-perf.labels" -}}
{{ include "otelcol-perf.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- /* The backend's endpoint, or nothing if profiles stay on the node. */}}
{{- define "otelcol-perf.backend" -}}
{{- or .Values.pyroscope.endpoint .Values.parca.endpoint .Values.otlp.endpoint -}}
{{- end }}
