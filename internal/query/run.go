package query

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/pprof/profile"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/store"
)

// Result is the answer to a query.
type Result struct {
	// Profiles has one scope. Its first profile is the selection, and a second
	// is the base, negated and labelled as pprof -diff_base does.
	Profiles pprofile.Profiles
	// Notes say what the result lacks, if anything.
	Notes []string
	// Truncated is set if some stacks were cut to keep the memory limit.
	Truncated bool
	// Averaged is set if values are means over the range, and not sums.
	Averaged bool
}

// Run answers q in about memoryLimit bytes. The error is a *NoMatchError if
// either side is empty, and a *ParameterError if the types do not fit together.
func Run(ctx context.Context, s *store.Store, q Query, memoryLimit int) (Result, error) {
	r := Result{Profiles: pprofile.NewProfiles()}
	dict := otlpprofile.NewDictionary(r.Profiles.Dictionary())
	profiles := r.Profiles.ResourceProfiles().AppendEmpty().ScopeProfiles().AppendEmpty().Profiles()
	if q.Base != nil {
		memoryLimit /= 2
	}
	add := func(side Side, prefix, name string) (pprofile.Profile, error) {
		side.MemoryLimit = memoryLimit
		p := profiles.AppendEmpty()
		selected, err := s.Select(ctx, side.Selection, dict, p)
		if mixed, ok := errors.AsType[*store.MixedUnitsError](err); ok {
			return p, &ParameterError{prefix + "type", fmt.Errorf("%w: give one of the two", mixed)}
		} else if err != nil {
			return p, err
		}
		if selected.Profiles == 0 {
			return p, &NoMatchError{name, side, selected, s.Holdings()}
		}
		r.note(name, selected)
		return p, nil
	}

	main, err := add(q.Main, "", "query")
	if err != nil || q.Base == nil {
		return r, err
	}
	base, err := add(*q.Base, basePrefix, "base")
	if err != nil {
		return r, err
	}
	tables := otlpprofile.Tables{ProfilesDictionary: r.Profiles.Dictionary()}
	if a, b := sampleType(main, tables), sampleType(base, tables); a != b {
		return r, &ParameterError{basePrefix + "type", fmt.Errorf("%q cannot be subtracted from %q", b, a)}
	}
	label := dict.StringAttribute("pprof::base", "true")
	for _, sample := range base.Samples().All() {
		sample.Values().SetAt(0, -sample.Values().At(0))
		sample.AttributeIndices().Append(label)
	}
	return r, nil
}

func sampleType(p pprofile.Profile, t otlpprofile.Tables) store.SampleType {
	return store.SampleType{Name: t.Text(p.SampleType().TypeStrindex()), Unit: t.Text(p.SampleType().UnitStrindex())}
}

func (r *Result) note(side string, s store.Selected) {
	r.Averaged = r.Averaged || s.Averaged
	if s.DamagedFiles > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("The %s skipped damaged data in %d of the store's files; the Collector's log names them.", side, s.DamagedFiles))
	}
	if s.Truncated != 0 {
		r.Truncated = true
		r.Notes = append(r.Notes, fmt.Sprintf("The %s reached its memory limit, so %.1f%% of its total is under %s, without callers. Narrow it, or raise query::memory_limit_mib.",
			side, 100*float64(s.Truncated)/float64(s.Total), store.FoldedFrame))
	}
}

// Pprof returns the result as go tool pprof should see it.
func (r Result) Pprof() *profile.Profile {
	scope := r.Profiles.ResourceProfiles().At(0).ScopeProfiles().At(0)
	p := otlpprofile.ToPprof(r.Profiles.Dictionary(), scope)
	p.Comments = r.Notes
	// A diff has the span of its selection, not one that reaches back to the base.
	main := scope.Profiles().At(0)
	p.TimeNanos, p.DurationNanos = int64(main.Time()), int64(main.DurationNano())

	// pprof heads its reports with the first mapping as "the" binary, and a
	// profile of a whole machine has none.
	if len(p.Mapping) != 1 {
		p.Mapping = slices.Insert(p.Mapping, 0, &profile.Mapping{ID: uint64(len(p.Mapping) + 1)})
	}
	// For a mapping without this flag, pprof looks for a binary that is on
	// another machine, then asks this server for symbols and gives up.
	for _, m := range p.Mapping {
		m.HasFunctions = true
	}
	return p
}
