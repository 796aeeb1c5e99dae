package viewer

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"slices"

	"github.com/otelcol-perf/otelcol-perf/internal/analysis/query"
)

const (
	// functionParameter is the label of the function whose lines are wanted.
	functionParameter = "view.function"
	mostLines         = 500
)

// linesReply is static/replies.js's Lines.
type linesReply struct {
	// Lines are the heaviest, and Omitted is how many others there are.
	Lines   []*sourceLine `json:"lines"`
	Omitted int           `json:"omitted"`
}

// sourceLine is static/replies.js's SourceLine.
type sourceLine struct {
	linePlace
	Self pair `json:"self"`
	// Total includes what the line calls. A stack that passes it twice counts once.
	Total pair `json:"total"`
	// Callee is the label of the function that it spends most in, if that is over a third of Total.
	Callee string `json:"callee,omitempty"`

	callees map[int]int64
	// lastSample is the number of the last sample that was counted in Total.
	lastSample int
}

// linePlace is a line, or without debug info an instruction. For code that has neither, it is empty.
type linePlace struct {
	File    string `json:"file,omitempty"`
	Line    int64  `json:"line,omitempty"`
	Address string `json:"address,omitempty"`
}

var linesFormat = query.Format{Header: jsonHeader, Parameters: []string{functionParameter, foldParameter}, Render: renderLines}

func renderLines(ctx context.Context, request query.Request, w io.Writer) (truncated bool, err error) {
	r, err := runQuery(ctx, request)
	if err != nil {
		return false, err
	}
	label := request.Values.Get(functionParameter)
	lines := r.sumLines(slices.IndexFunc(r.frames, func(f frame) bool { return f.label() == label }))
	slices.SortFunc(lines, func(a, b *sourceLine) int {
		return cmp.Or(cmp.Compare(b.weight(), a.weight()), cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Address, b.Address))
	})
	shown := min(len(lines), mostLines)
	return r.Truncated, json.NewEncoder(w).Encode(linesReply{lines[:shown], len(lines) - shown})
}

func (l *sourceLine) weight() int64 { return abs(l.Total[0]) + abs(l.Total[1]) }

func abs(value int64) int64 { return max(value, -value) }

// sumLines sums the samples of one of r.frames by line.
func (r *result) sumLines(function int) []*sourceLine {
	lines, byPlace := []*sourceLine{}, map[linePlace]*sourceLine{}
	var positions []position
	count := 0
	for s := range r.samples() {
		count++
		positions = positions[:0]
		for _, index := range s.stack {
			positions = append(positions, r.locations[index].positions...)
		}
		for i, at := range positions {
			if r.numbers[at.symbol] != function {
				continue
			}
			place := r.placeOf(at)
			line := byPlace[place]
			if line == nil {
				line = &sourceLine{linePlace: place, callees: map[int]int64{}}
				byPlace[place], lines = line, append(lines, line)
			}
			if i+1 == len(positions) {
				line.Self[s.side] += s.value
			} else if line.lastSample != count {
				line.callees[r.numbers[positions[i+1].symbol]] += abs(s.value)
			}
			if line.lastSample != count {
				line.Total[s.side] += s.value
				line.lastSample = count
			}
		}
	}
	for _, line := range lines {
		most := line.weight() / 3
		for _, callee := range slices.Sorted(maps.Keys(line.callees)) {
			if line.callees[callee] > most {
				line.Callee, most = r.frames[callee].label(), line.callees[callee]
			}
		}
	}
	return lines
}

func (r *result) placeOf(at position) linePlace {
	s := r.symbols[at.symbol]
	if at.offset != 0 {
		return linePlace{Address: offsetName(s.binary, at.offset)}
	}
	return linePlace{File: s.file, Line: at.line}
}
