package viewer

import (
	"context"
	"encoding/json"
	"io"
	"strconv"

	"github.com/otelcol-perf/otelcol-perf/internal/query"
)

// stacksFormat is static/api.js's Stacks.
var stacksFormat = query.Format{Header: jsonHeader, Parameters: []string{splitParameter, foldParameter}, Render: func(ctx context.Context, r query.Request, w io.Writer) (bool, error) {
	s, err := selectStacks(ctx, r)
	if err != nil {
		return false, err
	}
	sampleType := s.tables.ValueType(s.sides()[0].SampleType())
	head, err := json.Marshal(map[string]any{
		"type": sampleType.Type, "unit": sampleType.Unit, "averaged": s.Averaged, "seconds": s.Seconds, "notes": append([]string{}, s.Notes...), "frames": s.frames,
	})
	if err != nil {
		return false, err
	}
	// The rows are millions of numbers, so they are written as they are made.
	out := append(head[:len(head)-1], `,"rows":[`...)
	var previous []int64
	for stack, values := range s.all() {
		if _, err := w.Write(out); err != nil {
			return false, err
		}
		if out = out[:0]; previous != nil {
			out = append(out, ',')
		}
		shared := 0
		for shared < min(len(stack), len(previous)) && stack[shared] == previous[shared] {
			shared++
		}
		out = strconv.AppendInt(out, values[0], 10)
		for _, numbers := range [][]int64{{values[1], int64(shared), int64(len(stack))}, stack[shared:]} {
			for _, n := range numbers {
				out = strconv.AppendInt(append(out, ','), n, 10)
			}
		}
		previous = append(previous[:0], stack...)
	}
	_, err = w.Write(append(out, "]}"...))
	return s.Truncated, err
}}
