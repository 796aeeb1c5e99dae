package viewer

import (
	"context"
	"encoding/binary"
	"iter"
	"maps"
	"slices"

	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/analysis/query"
	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

// splitParameter names an attribute whose value becomes each stack's outermost frame.
const splitParameter = "view.split"

// pair has the selection's value and the base's.
type pair = [2]int64

// result is a query's samples, with their locations resolved to functions.
type result struct {
	query.Result
	*symbolTable
	folder *folder
	split  string
	frames []frame
	// numbers has each symbol's index in frames.
	numbers []int
}

// sample is one of a result's. Its stack has indices of locations, outermost first, and is valid until the next.
type sample struct {
	pprofile.Sample
	side  int
	value int64
	stack []int32
}

func runQuery(ctx context.Context, request query.Request) (*result, error) {
	r := &result{split: request.Values.Get(splitParameter)}
	request.Main.Keep = func(key string) bool { return key == r.split }
	if request.Base != nil {
		request.Base.Keep = request.Main.Keep
	}
	var err error
	if r.Result, err = query.Run(ctx, request.Store, request.Query, request.MemoryLimit); err != nil {
		return nil, err
	}
	r.symbolTable = newSymbolTable(otlpprofile.Tables{ProfilesDictionary: r.Profiles.Dictionary()})
	r.folder = newFolder(request.Values.Get(foldParameter), r.symbolTable)
	for s := range r.samples() {
		for _, index := range s.stack {
			r.locations[index].sides |= inSelection << s.side
		}
	}
	sides := make([]uint8, len(r.symbols))
	for _, l := range r.locations {
		for _, at := range l.positions {
			sides[at.symbol] |= l.sides
		}
	}
	r.frames, r.numbers = groupSymbols(r.symbols, sides)
	return r, ctx.Err()
}

func (r *result) samples() iter.Seq[sample] {
	return func(yield func(sample) bool) {
		var stack []int32
		for side, p := range slices.Collect(otlpprofile.All(r.Profiles)) {
			for _, s := range p.Samples().All() {
				value := otlpprofile.SampleValue(s) * int64(1-2*side) // the base comes negated
				stack = stack[:0]
				for from, i := r.tables.Stack(s.StackIndex()), 1; i <= from.Len(); i++ {
					stack = append(stack, from.At(from.Len()-i))
				}
				if value != 0 && !yield(sample{s, side, value, r.folder.apply(stack)}) {
					return
				}
			}
		}
	}
}

// mergeNamesakes makes all functions of one name one.
func (r *result) mergeNamesakes() {
	firsts := map[string]int{}
	for i, f := range slices.Backward(r.frames) {
		firsts[f.Name], r.frames[i].Qualifier = i, ""
	}
	for i, s := range r.symbols {
		r.numbers[i] = firsts[s.name]
	}
}

// stacks has values by frame numbers as varints, outermost first.
type stacks map[string]pair

// sumStacks sums by function, with no addresses or attributes. It adds to r.frames those that are no code.
func (r *result) sumStacks() stacks {
	added := map[frame]int{}
	appendFrame := func(key []byte, f frame) []byte {
		number, known := added[f]
		if !known {
			number = len(r.frames)
			added[f], r.frames = number, append(r.frames, f)
		}
		return binary.AppendUvarint(key, uint64(number))
	}
	sums := make(stacks, r.Profiles.SampleCount())
	var key []byte
	for s := range r.samples() {
		key = key[:0]
		if r.split != "" {
			key = appendFrame(key, r.splitFrame(s))
		}
		if len(s.stack) == 0 {
			key = appendFrame(key, frame{Name: "[no stack]", Kind: kindOther})
		}
		for _, index := range s.stack {
			for _, at := range r.locations[index].positions {
				key = binary.AppendUvarint(key, uint64(r.numbers[at.symbol]))
			}
		}
		values := sums[string(key)]
		values[s.side] += s.value
		sums[string(key)] = values
	}
	return sums
}

func (r *result) splitFrame(s sample) frame {
	f := frame{Name: "[no " + r.split + "]", Kind: kindAbsent}
	for _, label := range r.tables.AppendLink(r.tables.AppendAttributes(nil, s.AttributeIndices()), s.LinkIndex()) {
		if label.Key == r.split {
			f = frame{Name: label.Text(), Kind: kindAttribute}
		}
	}
	return f
}

// all yields each stack with its values, next to those that begin like it. A stack is valid until the next.
func (s stacks) all() iter.Seq2[[]int64, pair] {
	return func(yield func([]int64, pair) bool) {
		var stack []int64
		for _, key := range slices.Sorted(maps.Keys(s)) {
			stack = stack[:0]
			for rest := []byte(key); len(rest) > 0; {
				number, size := binary.Uvarint(rest)
				stack, rest = append(stack, int64(number)), rest[size:]
			}
			if values := s[key]; values != (pair{}) && !yield(stack, values) {
				return
			}
		}
	}
}
