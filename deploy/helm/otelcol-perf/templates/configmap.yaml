apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "otelcol-perf.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "otelcol-perf.labels" . | nindent 4 }}
data:
  config.yaml: |
    {{- include "otelcol-perf.config" . | nindent 4 }}
  overrides.yaml: |
    {{- toYaml (.Values.config | default dict) | nindent 4 }}
