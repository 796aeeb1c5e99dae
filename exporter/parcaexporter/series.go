package parcaexporter

import (
	"fmt"
	"path"

	"github.com/google/pprof/profile"

	"github.com/otelcol-perf/otelcol-perf/internal/remotewrite/parca"
	"github.com/otelcol-perf/otelcol-perf/internal/remotewrite/pprofseries"
)

// maxLabelSets is how many series one profile's sample labels can make.
const maxLabelSets = 64

func (*backend) Adapt(s *pprofseries.Series, lost func(pprofseries.Loss, int)) []*pprofseries.Series {
	p := s.Profile
	if s.Name == "off_cpu" && len(p.SampleType) == 1 && *p.SampleType[0] == (profile.ValueType{Type: "off_cpu", Unit: "nanoseconds"}) {
		// The one type that Parca's UI lists as "Off-CPU".
		s.Name, p.SampleType[0].Type = "parca_agent", "wallclock"
		p.PeriodType, p.Period = &profile.ValueType{Type: "samples", Unit: "count"}, 1
	}
	for _, m := range p.Mapping {
		m.BuildID = parca.BuildID(m.BuildID)
	}
	// Parca names only frames that have no line, so the perf receiver's stand-ins would keep it from trying.
	for _, l := range p.Location {
		if m := l.Mapping; m != nil && m.BuildID != "" && len(l.Line) == 1 && l.Line[0].Function.Filename == "" &&
			l.Line[0].Function.Name == fmt.Sprintf("%s+%#x", path.Base(m.File), l.Address) {
			l.Line = nil
		}
	}
	// WriteRaw accepts labels on samples, and stores none of them.
	return pprofseries.PromoteSampleLabels(s, maxLabelSets, lost)
}

// PartTime is the same for all parts, which makes them one profile to Parca.
func (*backend) PartTime(s *pprofseries.Series, _ int) int64 { return s.Profile.TimeNanos }

func (*backend) Encode(s *pprofseries.Series, gzipped []byte) []byte {
	return parca.WriteRawRequest(s, gzipped)
}
