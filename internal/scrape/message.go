package scrape

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/target/resource"
)

// decode returns an answer as a message, with the memory that it takes.
func (j *job) decode(a *answer) (pd pprofile.Profiles, size int, err error) {
	options := &j.pool.options
	pd = pprofile.NewProfiles()
	d := otlpprofile.NewDictionary(pd.Dictionary())
	profiles := pd.ResourceProfiles().AppendEmpty()
	scope := profiles.ScopeProfiles().AppendEmpty()

	data, err := otlpprofile.Inflate(a.body, options.MaxBytes)
	if err == nil {
		size, err = otlpprofile.FromPprof(data, decodedShare*options.MaxBytes, d, scope)
	}
	switch {
	case errors.Is(err, otlpprofile.ErrTooLarge) || errors.Is(err, otlpprofile.ErrInflatesTooFar):
		return pd, 0, fail(TooLarge, "the profile is %w", err)
	case err != nil && len(data) > 0 && strings.HasPrefix(http.DetectContentType(data), "text/"):
		return pd, 0, fail(Invalid, "the answer is %s, not a pprof profile", http.DetectContentType(data))
	case err != nil:
		return pd, 0, fail(Invalid, "%w", err)
	}

	resource.Put(profiles.Resource().Attributes(), j.target.Attributes)
	scope.Scope().SetName(options.ScopeName)
	tables := otlpprofile.Tables{ProfilesDictionary: pd.Dictionary()}
	types := scope.Profiles().Len()
	scope.Profiles().RemoveIf(func(p pprofile.Profile) bool {
		return !j.mark(p, tables.ValueType(p.SampleType()), d, a.at)
	})
	if scope.Profiles().Len() != types {
		otlpprofile.ForgetOrder(scope)
		otlpprofile.Compact(pd)
	}
	j.lastAnswer = a.at
	return pd, size, nil
}

// mark gives a profile its name, temporality and times, and reports whether it
// is to be kept. Times are the agent's, since a target's clock may be anywhere.
func (j *job) mark(p pprofile.Profile, t otlpprofile.ValueType, d *otlpprofile.Dictionary, end time.Time) bool {
	duration := time.Duration(p.DurationNano())
	if duration == 0 {
		duration = j.window
	}
	temporality := j.profile.temporality(t, duration > 0)
	switch {
	case temporality == otlpprofile.Cumulative:
		duration = 0
	case temporality == otlpprofile.Delta && duration == 0:
		// It is the change since the last request, so the first could cover any time at all.
		if j.lastAnswer.IsZero() {
			return false
		}
		duration = end.Sub(j.lastAnswer)
	}
	duration = min(duration, time.Duration(end.UnixNano()))
	p.SetTime(pcommon.NewTimestampFromTime(end.Add(-duration)))
	p.SetDurationNano(uint64(duration))
	p.AttributeIndices().Append(d.StringAttribute(otlpprofile.KeyName, j.profile.Name))
	if temporality != "" {
		p.AttributeIndices().Append(d.StringAttribute(otlpprofile.KeyTemporality, temporality))
	}
	return true
}
