package pprofscrapereceiver

import "github.com/otelcol-perf/otelcol-perf/internal/viewer/status"

// describe adds the receiver's part of the status page.
func (r *scrapeReceiver) describe(report *status.Report) {
	r.telemetry.faults.Describe(report)
	for _, s := range r.pool.Status() {
		t := status.ScrapeTarget{Receiver: r.settings.ID.String(), Labels: s.Target.Attributes, Up: s.Up(), Scrapes: []status.Scrape{}}
		for _, result := range s.Results {
			scrape := status.Scrape{Profile: result.Profile, Time: result.Began, Seconds: result.Took.Seconds(), Outcome: string(result.Outcome), SampleTypes: result.SampleTypes}
			if result.Err != nil {
				scrape.Error = result.Err.Error()
			}
			t.Scrapes = append(t.Scrapes, scrape)
		}
		report.ScrapeTargets = append(report.ScrapeTargets, t)
	}
}
