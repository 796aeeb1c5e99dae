#!/bin/sh
# Prints the chart, with its default values, as a plain manifest.
set -eu
cat <<'END'
# Generated from deploy/helm/otelcol-perf by `make generate`. DO NOT EDIT.
apiVersion: v1
kind: Namespace
metadata:
  name: otelcol-perf
  labels:
    # hostPID and hostPath are allowed at no other level.
    pod-security.kubernetes.io/enforce: privileged
END
rendered=$(helm template otelcol-perf "$(dirname "$0")/../helm/otelcol-perf" --namespace otelcol-perf --kube-version 1.30.0)
# Versions of Helm differ in their empty lines.
printf '%s\n' "$rendered" | sed '/^$/d'
