apiVersion: v2
name: otelcol-perf
description: Profiles and metrics for every container on each node
type: application
version: 0.1.0
appVersion: 0.1.0
# securityContext.appArmorProfile is that new.
kubeVersion: ">=1.30.0-0"
