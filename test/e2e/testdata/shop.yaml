# The workloads of TestKubernetes.
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: bank}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout, namespace: shop}
spec:
  selector: {matchLabels: {app: checkout}}
  template:
    metadata: {labels: {app: checkout, team: payments}}
    spec:
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 1000}
      initContainers:
        - {name: migrate, image: "localhost/workload:1.2.3", args: [plain, "1500"]}
      containers:
        - {name: app, image: "localhost/workload:1.2.3", args: [plain, "3600000"], resources: {limits: {cpu: 100m}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ledger, namespace: bank}
spec:
  selector: {matchLabels: {app: ledger}}
  template:
    metadata: {labels: {app: ledger, app.kubernetes.io/name: accounts, app.kubernetes.io/version: v7}}
    spec:
      containers:
        - {name: worker, image: "localhost/workload:1.2.3", args: [plain, "3600000"], resources: {limits: {cpu: 100m, memory: 64Mi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: shop}
spec:
  selector: {matchLabels: {app: api}}
  template:
    metadata:
      labels: {app: api}
      annotations: {profiles.grafana.com/memory.scrape: "true", profiles.grafana.com/memory.port_name: debug}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - {name: server, image: "localhost/workload:1.2.3", command: [/server, ":6060"], ports: [{name: debug, containerPort: 6060}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: private, namespace: bank}
spec:
  selector: {matchLabels: {app: private}}
  template:
    metadata: {labels: {app: private}, annotations: {otelcol-perf.github.io/exclude: "true"}}
    spec:
      containers:
        - {name: secret, image: "localhost/workload:1.2.3", args: [plain, "3600000"], resources: {limits: {cpu: 50m}}}
