image:
  # The name that `make image` gives. Push the image to a registry that the nodes can reach, and name it here.
  repository: localhost/otelcol-perf
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The pod's memory request and limit, from 256 to 32768. GOMEMLIMIT and every budget follow from it.
memoryMiB: 512
# There is no CPU limit: a throttled agent loses samples, and cpu_budget_percent bounds it already.
cpuRequest: 50m

# Where each node keeps its profiles while no backend has an endpoint. The agent makes a new or empty directory private to root.
store:
  hostPath: /var/lib/otelcol-perf
  maxSizeMiB: 2048

# An endpoint for one of these three sends profiles there in place of the store:
# https://host:port, or http://host:port for no TLS.
pyroscope:
  endpoint: ""
  tenant: ""
parca:
  endpoint: ""
  # Sends each sampled program and library to the server, once.
  uploadFiles: false
otlp:
  endpoint: ""
  # grpc or http.
  protocol: grpc
  # Sends metrics there too, in place of serving them for Prometheus.
  metrics: false
# A Secret in the release's namespace, whose key `token` is sent to the backend as a bearer token.
tokenSecret: ""

# The pod labels and annotations that become attributes.
identity:
  labels: []
  annotations: []

# Pulls /debug/pprof from the pods that ask for it by annotation.
scrape:
  enabled: true
  # Such a pod's address is the node's, so its annotation could point at any port of the node.
  hostNetwork: false

# Collector configuration, merged over the chart's.
config: {}

# Add SYS_ADMIN where kernel.perf_event_paranoid is 3 or more.
extraCapabilities: []

podAnnotations: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
