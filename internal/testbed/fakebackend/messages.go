package fakebackend

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/google/pprof/profile"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/store/storetest"
)

// Stacks returns a CPU profile with n different stacks, and their values by folded stack.
func Stacks(service string, start time.Time, n int) (pprofile.Profiles, map[string]int64) {
	random := rand.New(rand.NewPCG(uint64(n), 1))
	p, values := storetest.Profile{Service: service, Start: start}, map[string]int64{}
	for len(values) < n {
		names := []string{"main"}
		for depth := range 11 {
			names = append(names, fmt.Sprintf("level%d.f%d", depth, random.IntN(200)))
		}
		if stack := strings.Join(names, ";"); values[stack] == 0 {
			values[stack] = 1 + random.Int64N(1e9)
			p.Samples = append(p.Samples, storetest.Sample{Stack: stack, Value: values[stack]})
		}
	}
	return storetest.Message(p), values
}

// UnnamedFrame returns a profile of now, with one frame at an offset in a file, as the perf receiver sends one that it could not name.
func UnnamedFrame(service, file string, ids objfile.BuildIDs, pid int, offset uint64) pprofile.Profiles {
	pd := pprofile.NewProfiles()
	d := otlpprofile.NewDictionary(pd.Dictionary())
	resource := pd.ResourceProfiles().AppendEmpty()
	resource.Resource().Attributes().PutStr("service.name", service)
	p := resource.ScopeProfiles().AppendEmpty().Profiles().AppendEmpty()
	p.SampleType().SetTypeStrindex(d.String("cpu"))
	p.SampleType().SetUnitStrindex(d.String("nanoseconds"))
	p.SetDurationNano(uint64(time.Second))
	mapping := otlpprofile.Mapping{File: file, Limit: 1 << 48}
	for kind, id := range map[string]string{"gnu": ids.GNU, "go": ids.Go, "htlhash": ids.HeadTailLength} {
		mapping.Attributes = append(mapping.Attributes, d.StringAttribute("process.executable.build_id."+kind, id))
	}
	standIn := d.Function(otlpprofile.Function{Name: fmt.Sprintf("%s+%#x", path.Base(file), offset)})
	s := p.Samples().AppendEmpty()
	s.SetStackIndex(d.Stack([]int32{d.Location(otlpprofile.Location{Mapping: d.Mapping(mapping), Address: offset, Lines: []otlpprofile.Line{{Function: standIn}}})}))
	s.Values().Append(1000)
	s.AttributeIndices().Append(d.IntAttribute("process.pid", int64(pid), ""))
	return pd
}

// Fold adds a profile's first column to sums, by stack: function names from the root, joined by semicolons.
func Fold(sums map[string]int64, p *profile.Profile) map[string]int64 {
	for _, s := range p.Sample {
		var names []string
		for _, l := range slices.Backward(s.Location) {
			for _, line := range slices.Backward(l.Line) {
				names = append(names, line.Function.Name)
			}
		}
		if s.Value[0] != 0 {
			sums[strings.Join(names, ";")] += s.Value[0]
		}
	}
	return sums
}

// Folded is Fold over all that has been stored.
func (s *Server) Folded() map[string]int64 {
	sums := map[string]int64{}
	for _, p := range s.Profiles() {
		Fold(sums, p.Profile)
	}
	return sums
}
