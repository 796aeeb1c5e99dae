package otlpprofile

import (
	"fmt"
	"maps"
	"slices"

	"github.com/google/pprof/profile"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"
)

// ToPprof converts the profiles of one scope into one pprof profile, with a
// column of values per sample type. The message must have passed Validate.
//
// Samples with the same stack and attributes become one. Timestamps, and the
// attributes of mappings, locations and profiles that pprof has no field for,
// are left out. Samples share their label maps, so copy one before changing it.
func ToPprof(dict pprofile.ProfilesDictionary, src pprofile.ScopeProfiles) *profile.Profile {
	c := newConverter(dict)
	if v, ok := src.Scope().Attributes().Get(keyDefaultSampleType); ok {
		c.out.DefaultSampleType = v.Str()
	}
	profiles := make([]pprofile.Profile, src.Profiles().Len())
	for i := range profiles {
		profiles[i] = src.Profiles().At(i)
	}
	return c.convert(profiles, recordedOrder(src))
}

// ToPprofRelabelled is ToPprof for some of a message's profiles. relabel gets each
// distinct set of sample labels, and samples that it makes alike become one.
func ToPprofRelabelled(dict pprofile.ProfilesDictionary, profiles []pprofile.Profile, relabel func([]Label) []Label) *profile.Profile {
	c := newConverter(dict)
	c.relabel, c.relabelled = relabel, map[string]*profile.Sample{}
	return c.convert(profiles, nil)
}

func newConverter(dict pprofile.ProfilesDictionary) *converter {
	return &converter{
		tables:    Tables{dict},
		out:       &profile.Profile{},
		mappings:  map[int32]*profile.Mapping{},
		functions: map[int32]*profile.Function{},
		locations: map[int32]*profile.Location{},
		labelSets: map[string]*profile.Sample{},
		samples:   map[sampleKey]*profile.Sample{},
	}
}

func (c *converter) convert(profiles []pprofile.Profile, order []int) *profile.Profile {
	columns := c.columns(profiles, order)
	for i, p := range profiles {
		c.describe(p, i == 0)
		for _, s := range p.Samples().All() {
			c.sample(s).Value[columns[i]] += SampleValue(s)
		}
	}
	// Table order keeps the main binary first.
	for _, i := range slices.Sorted(maps.Keys(c.mappings)) {
		c.out.Mapping = append(c.out.Mapping, c.mappings[i])
		c.mappings[i].ID = uint64(len(c.out.Mapping))
	}
	return c.out
}

type converter struct {
	tables    Tables
	out       *profile.Profile
	mappings  map[int32]*profile.Mapping
	functions map[int32]*profile.Function
	locations map[int32]*profile.Location
	labelSets map[string]*profile.Sample // samples that hold only labels
	samples   map[sampleKey]*profile.Sample
	key       []byte
	labels    []Label

	relabel    func([]Label) []Label
	relabelled map[string]*profile.Sample
}

type sampleKey struct {
	stack  int32
	labels *profile.Sample
}

func (c *converter) valueType(t pprofile.ValueType) *profile.ValueType {
	return &profile.ValueType{Type: c.tables.Text(t.TypeStrindex()), Unit: c.tables.Text(t.UnitStrindex())}
}

// columns sets the sample types, and returns the column of each profile.
func (c *converter) columns(profiles []pprofile.Profile, order []int) []int {
	if order != nil {
		c.out.SampleType = make([]*profile.ValueType, len(order))
		for i, p := range profiles {
			c.out.SampleType[order[i]] = c.valueType(p.SampleType())
		}
		return order
	}
	var columns []int
	for _, p := range profiles {
		t := c.valueType(p.SampleType())
		i := slices.IndexFunc(c.out.SampleType, func(o *profile.ValueType) bool { return *o == *t })
		if i < 0 {
			i = len(c.out.SampleType)
			c.out.SampleType = append(c.out.SampleType, t)
		}
		columns = append(columns, i)
	}
	return columns
}

// recordedOrder returns the scope's order of sample types, or nil if it has
// none or it no longer fits, as happens when a pipeline drops or splits profiles.
func recordedOrder(src pprofile.ScopeProfiles) []int {
	n := src.Profiles().Len()
	v, ok := src.Scope().Attributes().Get(keySampleTypeOrder)
	if !ok || v.Type() != pcommon.ValueTypeSlice || v.Slice().Len() != n {
		return nil
	}
	order, taken := make([]int, n), make([]bool, n)
	for i, item := range v.Slice().All() {
		at := item.Int()
		if at < 0 || at >= int64(n) || taken[at] {
			return nil
		}
		order[i], taken[at] = int(at), true
	}
	return order
}

// describe widens the time span to cover p, and takes the other fields that
// pprof has only once from the first profile.
func (c *converter) describe(p pprofile.Profile, isFirst bool) {
	out := c.out
	start, end := int64(p.Time()), int64(p.Time())+int64(p.DurationNano())
	if !isFirst {
		end = max(end, out.TimeNanos+out.DurationNanos)
		start = min(start, out.TimeNanos)
	}
	out.TimeNanos, out.DurationNanos = start, end-start
	if !isFirst {
		return
	}
	out.PeriodType, out.Period = c.valueType(p.PeriodType()), p.Period()
	for _, l := range c.tables.AppendAttributes(nil, p.AttributeIndices()) {
		switch l.Key {
		case keyComment:
			out.Comments = append(out.Comments, l.Str)
		case keyDocURL:
			out.DocURL = l.Str
		case keyDropFrames:
			out.DropFrames = l.Str
		case keyKeepFrames:
			out.KeepFrames = l.Str
		}
	}
}

func (c *converter) sample(s pprofile.Sample) *profile.Sample {
	key := sampleKey{s.StackIndex(), c.labelSet(s)}
	if out, ok := c.samples[key]; ok {
		return out
	}
	stack := c.tables.Stack(key.stack)
	out := &profile.Sample{
		Location: make([]*profile.Location, stack.Len()),
		Value:    make([]int64, len(c.out.SampleType)),
		Label:    key.labels.Label,
		NumLabel: key.labels.NumLabel,
		NumUnit:  key.labels.NumUnit,
	}
	for i := range out.Location {
		out.Location[i] = c.location(stack.At(i))
	}
	c.samples[key] = out
	c.out.Sample = append(c.out.Sample, out)
	return out
}

func (c *converter) labelSet(s pprofile.Sample) *profile.Sample {
	c.key = appendIndices(c.key[:0], s.LinkIndex())
	for _, i := range s.AttributeIndices().All() {
		c.key = appendIndices(c.key, i)
	}
	if set, ok := c.labelSets[string(c.key)]; ok {
		return set
	}
	set := &profile.Sample{}
	c.labels = c.tables.AppendLink(c.tables.AppendAttributes(c.labels[:0], s.AttributeIndices()), s.LinkIndex())
	if c.relabel != nil {
		c.labels = c.relabel(c.labels)
		text := fmt.Sprintf("%#v", c.labels)
		if same, ok := c.relabelled[text]; ok {
			c.labelSets[string(c.key)] = same
			return same
		}
		c.relabelled[text] = set
	}
	for _, l := range c.labels {
		if l.IsNum {
			addValue(&set.NumLabel, l.Key, l.Num)
			addValue(&set.NumUnit, l.Key, l.Unit)
		} else {
			addValue(&set.Label, l.Key, l.Str)
		}
	}
	c.labelSets[string(c.key)] = set
	return set
}

func addValue[V any](m *map[string][]V, key string, value V) {
	if *m == nil {
		*m = map[string][]V{}
	}
	(*m)[key] = append((*m)[key], value)
}

func (c *converter) location(i int32) *profile.Location {
	if out, ok := c.locations[i]; ok {
		return out
	}
	l := c.tables.Location(i)
	c.labels = c.tables.AppendAttributes(c.labels[:0], l.AttributeIndices())
	out := &profile.Location{
		ID:       uint64(len(c.out.Location) + 1),
		Mapping:  c.mapping(l.MappingIndex()),
		Address:  l.Address(),
		IsFolded: IsFolded(c.labels),
	}
	for _, line := range l.Lines().All() {
		out.Line = append(out.Line, profile.Line{Function: c.function(line.FunctionIndex()), Line: line.Line(), Column: line.Column()})
	}
	c.locations[i] = out
	c.out.Location = append(c.out.Location, out)
	return out
}

func (c *converter) mapping(i int32) *profile.Mapping {
	if out, ok := c.mappings[i]; ok || i == 0 {
		return out
	}
	m := c.tables.PprofMapping(i)
	c.mappings[i] = &m
	return &m
}

func (c *converter) function(i int32) *profile.Function {
	if out, ok := c.functions[i]; ok {
		return out
	}
	f := c.tables.Function(i)
	out := &profile.Function{ID: uint64(len(c.out.Function) + 1), Name: f.Name, SystemName: f.SystemName, Filename: f.File, StartLine: f.StartLine}
	c.functions[i] = out
	c.out.Function = append(c.out.Function, out)
	return out
}
