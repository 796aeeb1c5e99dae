# Serves Mesos tasks' metrics under the names and labels that mesos-task-exporter's dashboards use. It needs no privilege.
#
#   bin/otelcol-perf --config examples/mesos.yaml
#   curl localhost:9464/metrics
#
# For the receiver's own names, with throttling and perf events, leave out the processors and translation_strategy.
receivers:
  mesos:
    collection_interval: 15s
    # Or, for a whole cluster, master: http://master.example.com:5050
    agents: ["http://localhost:5051"]

processors:
  transform/names:
    metric_statements:
      - context: metric
        statements:
          # Each of the two CPU times starts with both modes. The filter then drops the other one.
          - copy_metric(name="mesos_task_cpus_system_time_seconds") where metric.name == "container.cpu.time"
          - set(metric.name, "mesos_task_cpus_user_time_seconds") where metric.name == "container.cpu.time"
          - set(metric.name, "mesos_task_cpus_limit") where metric.name == "container.cpu.limit"
          - set(metric.name, "mesos_task_mem_limit_bytes") where metric.name == "container.memory.limit"
          - set(metric.name, "mesos_task_mem_rss_bytes") where metric.name == "container.memory.rss"
  filter:
    metric_conditions:
      - not HasPrefix(metric.name, "mesos_task_")
      - metric.name == "mesos_task_cpus_system_time_seconds" and datapoint.attributes["cpu.mode"] != "system"
      - metric.name == "mesos_task_cpus_user_time_seconds" and datapoint.attributes["cpu.mode"] != "user"
  transform/labels:
    metric_statements:
      - context: datapoint
        statements:
          - delete_key(datapoint.attributes, "cpu.mode")
          - set(datapoint.attributes["executor_id"], resource.attributes["mesos.executor.id"])
          # Until a name is known, an id stands in for it.
          - set(datapoint.attributes["task"], resource.attributes["service.name"])
          - set(datapoint.attributes["framework"], resource.attributes["mesos.framework.id"])
          - set(datapoint.attributes["framework"], resource.attributes["mesos.framework.name"]) where resource.attributes["mesos.framework.name"] != nil
          - set(datapoint.attributes["slave_pid"], resource.attributes["host.name"])
          - set(datapoint.attributes["slave_pid"], resource.attributes["mesos.agent.pid"]) where resource.attributes["mesos.agent.pid"] != nil
      - context: resource
        statements:
          # Or the exporter would add job, instance and target_info.
          - delete_matching_keys(resource.attributes, ".*")

exporters:
  prometheus:
    endpoint: localhost:9464
    without_scope_info: true
    translation_strategy: UnderscoreEscapingWithoutSuffixes

service:
  pipelines:
    metrics:
      receivers: [mesos]
      processors: [transform/names, filter, transform/labels]
      exporters: [prometheus]
  telemetry:
    logs:
      disable_stacktrace: true
