package report

import (
	"cmp"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/symbolize"
	"github.com/otelcol-perf/otelcol-perf/internal/target"
)

// MaxMessageBytes is where a message is ended. With the sample that crosses it,
// a message stays under the 4 MiB that gRPC servers accept by default.
const MaxMessageBytes = 2 << 20

// Reporter makes messages.
type Reporter struct {
	Symbolizer *symbolize.Symbolizer
	// Samplers are those that the tables' tasks refer to.
	Samplers  []perf.Sampler
	KernelIDs objfile.BuildIDs
	// Scope and Version name the producer.
	Scope, Version string
}

// Message is one valid OTLP message.
type Message struct {
	Profiles pprofile.Profiles
	// Parts has one entry for each resource. A large target is split over several messages.
	Parts []Part
}

// Part is one target's share of a message.
type Part struct {
	Target *target.Target
	// Complete is how many of the Samples have stacks that reach their entry point.
	Samples, Complete uint64
	// Err is nil if every file in the target's stacks could be read.
	Err error
}

// Report passes a table's messages to send, one at a time, and returns the files that could not be read.
func (r *Reporter) Report(table *aggregate.Table, start, end time.Time, send func(Message)) []*FileError {
	names := r.name(table)
	var w *writer
	for _, stacks := range byTarget(table) {
		t := table.Tasks.Items[stacks[0].Task].Target
		if t.Excluded() { // which was not known when these were taken
			continue
		}
		err := names.firstError(table, stacks)
		for i, stack := range stacks {
			if w == nil {
				w = newWriter(r, table, names, start, end)
			}
			if i == 0 || len(w.message.Parts) == 0 {
				w.startTarget(t, err)
			}
			if sampler := table.Tasks.Items[stack.Task].Sampler; w.sampler != &r.Samplers[sampler] {
				w.startProfile(&r.Samplers[sampler])
			}
			if w.addStack(stack); w.size() >= MaxMessageBytes {
				send(w.message)
				w = nil
			}
		}
	}
	if w != nil {
		send(w.message)
	}
	return slices.DeleteFunc(names.errors, func(err *FileError) bool { return err == nil })
}

// byTarget groups the stacks, in the order of the targets' paths, and within a target in that of the samplers.
func byTarget(table *aggregate.Table) [][]aggregate.Stack {
	var targets aggregate.Set[*target.Target]
	var groups [][]aggregate.Stack
	for _, stack := range table.Stacks {
		i := targets.Index(table.Tasks.Items[stack.Task].Target)
		if int(i) == len(groups) {
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], stack)
	}
	for _, stacks := range groups {
		slices.SortStableFunc(stacks, func(a, b aggregate.Stack) int {
			return cmp.Compare(table.Tasks.Items[a.Task].Sampler, table.Tasks.Items[b.Task].Sampler)
		})
	}
	pathOf := func(stacks []aggregate.Stack) string { return table.Tasks.Items[stacks[0].Task].Target.Path() }
	slices.SortStableFunc(groups, func(a, b []aggregate.Stack) int { return cmp.Compare(pathOf(a), pathOf(b)) })
	return groups
}

func (n naming) firstError(table *aggregate.Table, stacks []aggregate.Stack) error {
	for _, stack := range stacks {
		for _, frame := range table.FramesOf(stack) {
			if err := n.errors[table.Frames.Items[frame].Module]; err != nil {
				return err
			}
		}
	}
	return nil
}
