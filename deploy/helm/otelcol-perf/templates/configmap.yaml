apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "otelcol-perf.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "otelcol-perf.labels" . | nindent 4 }}
data:
  {{- include "otelcol-perf.files" . | nindent 2 }}
