//go:build linux && (amd64 || arm64)

package unwind

import (
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/process"
)

// maxKnownMappings bounds the memo of which module each mapping is.
const maxKnownMappings = 4096

// Table is an interval's table, with what walks have found out about its modules and frames.
type Table struct {
	*aggregate.Table
	kernel uint64
	known  map[*process.Mapping]module
	// ruleOf holds the rules of the table's frames, so that a frame costs one look-up.
	ruleOf []Stepper
}

// NewTable returns an empty table.
func NewTable(limits aggregate.Limits) *Table {
	t := &Table{Table: aggregate.NewTable(limits), known: map[*process.Mapping]module{}}
	t.Reset()
	return t
}

// Reset empties the table and keeps its memory.
func (t *Table) Reset() {
	t.Table.Reset()
	t.kernel = uint64(t.Modules.Index(aggregate.Module{Kind: aggregate.Kernel}))
	clear(t.known)
	clear(t.ruleOf)
	t.ruleOf = t.ruleOf[:0]
}
