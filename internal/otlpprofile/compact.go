package otlpprofile

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"
)

// Compact removes the dictionary entries that nothing uses, and keeps the rest
// in order. The message must have passed Validate and Resolve.
func Compact(pd pprofile.Profiles) { compact(pd, false) }

// CompactKeepingMappings also keeps the mappings that no sample is in, which show a restart.
func CompactKeepingMappings(pd pprofile.Profiles) { compact(pd, true) }

func compact(pd pprofile.Profiles, keepMappings bool) {
	d := pd.Dictionary()
	c := compaction{
		strings:    newRenumbering(d.StringTable().Len()),
		attributes: newRenumbering(d.AttributeTable().Len()),
		mappings:   newRenumbering(d.MappingTable().Len()),
		functions:  newRenumbering(d.FunctionTable().Len()),
		locations:  newRenumbering(d.LocationTable().Len()),
		stacks:     newRenumbering(d.StackTable().Len()),
		links:      newRenumbering(d.LinkTable().Len()),
	}
	// Each table is reduced once all that refer to it have been walked.
	c.walkProfiles(pd)
	reduce(c.stacks, d.StackTable())
	reduce(c.links, d.LinkTable())
	c.walkStacks(d)
	reduce(c.locations, d.LocationTable())
	c.walkLocations(d)
	if keepMappings {
		for i := range d.MappingTable().Len() {
			c.mappings.visit(int32(i))
		}
	}
	reduce(c.mappings, d.MappingTable())
	reduce(c.functions, d.FunctionTable())
	c.walkMappingsAndFunctions(d)
	reduce(c.attributes, d.AttributeTable())
	c.walkAttributes(d)
	reduce(c.strings, d.StringTable())

	// The same walks now write the new indices.
	c.walkProfiles(pd)
	if c.locations.changed {
		c.walkStacks(d)
	}
	c.walkLocations(d)
	c.walkMappingsAndFunctions(d)
	c.walkAttributes(d)
}

type compaction struct {
	strings, attributes, mappings, functions, locations, stacks, links *renumbering
}

// renumbering first notes which entries of a table are used, and then gives their new indices.
type renumbering struct {
	to               []int32
	reduced, changed bool
}

func newRenumbering(size int) *renumbering { return &renumbering{to: make([]int32, max(size, 1))} }

func (r *renumbering) visit(i int32) int32 {
	if r.reduced {
		return r.to[i]
	}
	r.to[i] = 1
	return i
}

func (r *renumbering) visitAll(indices pcommon.Int32Slice) {
	if !r.reduced {
		for j := range indices.Len() {
			r.to[indices.At(j)] = 1
		}
	} else if r.changed {
		for j := range indices.Len() {
			indices.SetAt(j, r.to[indices.At(j)])
		}
	}
}

func reduce[Entry any](r *renumbering, table interface{ RemoveIf(func(Entry) bool) }) {
	var old, kept int32
	table.RemoveIf(func(Entry) bool {
		unused := old > 0 && r.to[old] == 0
		if !unused {
			r.to[old] = kept
			kept++
		}
		old++
		return unused
	})
	r.to[0], r.reduced, r.changed = 0, true, kept != old
}

func (c *compaction) walkProfiles(pd pprofile.Profiles) {
	samples := !c.stacks.reduced || c.stacks.changed || c.links.changed || c.attributes.changed
	for p := range All(pd) {
		for _, t := range []pprofile.ValueType{p.SampleType(), p.PeriodType()} {
			t.SetTypeStrindex(c.strings.visit(t.TypeStrindex()))
			t.SetUnitStrindex(c.strings.visit(t.UnitStrindex()))
		}
		c.attributes.visitAll(p.AttributeIndices())
		if samples {
			c.walkSamples(p.Samples())
		}
	}
}

func (c *compaction) walkSamples(samples pprofile.SampleSlice) {
	for i := range samples.Len() {
		s := samples.At(i)
		s.SetStackIndex(c.stacks.visit(s.StackIndex()))
		s.SetLinkIndex(c.links.visit(s.LinkIndex()))
		c.attributes.visitAll(s.AttributeIndices())
	}
}

func (c *compaction) walkStacks(d pprofile.ProfilesDictionary) {
	for _, s := range d.StackTable().All() {
		c.locations.visitAll(s.LocationIndices())
	}
}

func (c *compaction) walkLocations(d pprofile.ProfilesDictionary) {
	for _, l := range d.LocationTable().All() {
		l.SetMappingIndex(c.mappings.visit(l.MappingIndex()))
		c.attributes.visitAll(l.AttributeIndices())
		for _, line := range l.Lines().All() {
			line.SetFunctionIndex(c.functions.visit(line.FunctionIndex()))
		}
	}
}

func (c *compaction) walkMappingsAndFunctions(d pprofile.ProfilesDictionary) {
	for _, m := range d.MappingTable().All() {
		m.SetFilenameStrindex(c.strings.visit(m.FilenameStrindex()))
		c.attributes.visitAll(m.AttributeIndices())
	}
	for _, f := range d.FunctionTable().All() {
		f.SetNameStrindex(c.strings.visit(f.NameStrindex()))
		f.SetSystemNameStrindex(c.strings.visit(f.SystemNameStrindex()))
		f.SetFilenameStrindex(c.strings.visit(f.FilenameStrindex()))
	}
}

func (c *compaction) walkAttributes(d pprofile.ProfilesDictionary) {
	for _, a := range d.AttributeTable().All() {
		a.SetKeyStrindex(c.strings.visit(a.KeyStrindex()))
		a.SetUnitStrindex(c.strings.visit(a.UnitStrindex()))
	}
}
