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

{{- define "otelcol-perf.image" -}}
{{- printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote -}}
{{- end }}

{{- /* The files of /etc/otelcol-perf, and the arguments that name them. */}}
{{- define "otelcol-perf.files" -}}
config.yaml: |
  {{- include "otelcol-perf.config" . | nindent 2 }}
overrides.yaml: |
  {{- toYaml (.Values.config | default dict) | nindent 2 }}
{{- end }}

{{- define "otelcol-perf.args" -}}
- --config=builtin:local
- --config=/etc/otelcol-perf/config.yaml
- --config=/etc/otelcol-perf/overrides.yaml
{{- end }}
