type: mesos
display_name: Mesos Receiver
description: Polls Mesos agents for their tasks' metrics.
github_project: otelcol-perf/otelcol-perf

status:
  class: receiver
  disable_codecov_badge: true
  stability:
    alpha: [metrics]

tests:
  # Starting would poll whatever has this port. The package's own tests start and stop it against their own servers.
  skip_lifecycle: true
  config:
    agents: ["http://localhost:5051"]

attributes:
  agent:
    description: The agent's URL, without any user or password.
    type: string
  outcome:
    description: How the request ended.
    type: string
    enum: [ok, failed]
  reason:
    description: What was lost. An item of a reply is malformed, or past a limit. A poll is late if its interval passed during the last one.
    type: string
    enum: [malformed, limit, late]
  request:
    description: What was asked for.
    type: string
    enum: [statistics, state, master]

telemetry:
  metrics:
    mesos_dropped:
      enabled: true
      stability: alpha
      description: Items of replies that were left out or lack a field, each time that they were read, and polls that were left out.
      unit: "{item}"
      attributes: [reason]
      sum: {value_type: int, monotonic: true}
    mesos_requests:
      enabled: true
      stability: alpha
      description: Requests that have ended. Redirects and a second spelling of the route count with their request.
      unit: "{request}"
      attributes: [outcome, request]
      sum: {value_type: int, monotonic: true}
    mesos_up:
      enabled: true
      stability: alpha
      description: 1 if the agent gave its statistics when it was last asked, and 0 if not. Absent until then.
      unit: "{status}"
      attributes: [agent]
      gauge: {value_type: int, async: true}
