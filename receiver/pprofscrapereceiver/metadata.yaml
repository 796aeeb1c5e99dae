type: pprof_scrape
display_name: pprof Scrape Receiver
description: Pulls profiles from programs that serve pprof over HTTP.
github_project: otelcol-perf/otelcol-perf

status:
  class: receiver
  disable_codecov_badge: true
  stability:
    alpha: [profiles]

attributes:
  outcome:
    description: How the scrape ended.
    type: string
    enum: [ok, unreachable, timeout, bad_status, redirected, too_large, invalid, overloaded, export_failed]
  profile:
    description: The profile's name.
    type: string
  reason:
    description: What was changed.
    type: string
    enum: [label_renamed, label_dropped, type_renamed, type_dropped, negative_dropped, comment_dropped, duration_cut]
  service:
    description: The target's service.name.
    type: string
  target:
    description: The target's endpoint, without any password.
    type: string

telemetry:
  metrics:
    pprof_scrape_corrections:
      enabled: true
      stability: alpha
      description: Labels, sample types, samples, comments and durations that were changed or dropped, so that a target cannot spoil others' results.
      unit: "{correction}"
      attributes: [reason]
      sum: {value_type: int, monotonic: true}
    pprof_scrape_scrapes:
      enabled: true
      stability: alpha
      description: Scrapes that have ended.
      unit: "{scrape}"
      attributes: [outcome, profile]
      sum: {value_type: int, monotonic: true}
    pprof_scrape_up:
      enabled: true
      stability: alpha
      description: 1 if the target answered the last scrape of each of its profiles, and 0 if not. Absent until one has ended.
      unit: "{status}"
      attributes: [service, target]
      gauge: {value_type: int, async: true}
