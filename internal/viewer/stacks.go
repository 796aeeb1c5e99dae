package viewer

import (
	"cmp"
	"context"
	"encoding/binary"
	"iter"
	"maps"
	"path"
	"slices"
	"strconv"

	"go.opentelemetry.io/collector/pdata/pprofile"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/query"
)

const (
	// splitParameter names an attribute whose value becomes each stack's outermost frame.
	splitParameter = "view.split"
	// foldParameter leaves out the native frames that have an interpreted one below them.
	foldParameter = "view.fold"
)

// The kinds of frame.
const (
	kindNative      = "native"
	kindKernel      = "kernel"
	kindInterpreted = "interpreted"
	// kindOther is no code: an attribute's value, or a mark such as [truncated].
	kindOther = "other"
)

// frame is a function. Those of one name and kind are one, so that two builds of a program compare.
type frame struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	// File is the source file, or else the binary, of the first that was seen.
	File string `json:"file,omitempty"`
}

// stacks is a query's result by function, with no addresses or attributes.
type stacks struct {
	query.Result
	tables otlpprofile.Tables
	frames []frame
	// values has the selection's and the base's, by frame numbers as varints, outermost first.
	values map[string][2]int64

	numbers   map[frame]uint64
	locations [][]byte
	fold      bool
}

func selectStacks(ctx context.Context, r query.Request) (*stacks, error) {
	split := r.Values.Get(splitParameter)
	if r.Main.Keep = func(key string) bool { return key == split }; r.Base != nil {
		r.Base.Keep = r.Main.Keep
	}
	result, err := query.Run(ctx, r.Store, r.Query, r.MemoryLimit)
	if err != nil {
		return nil, err
	}
	s := &stacks{
		Result: result, tables: otlpprofile.Tables{ProfilesDictionary: result.Profiles.Dictionary()},
		frames: []frame{}, values: make(map[string][2]int64, result.Profiles.SampleCount()), numbers: map[frame]uint64{}, locations: make([][]byte, result.Profiles.Dictionary().LocationTable().Len()),
		fold: r.Values.Get(foldParameter) != "",
	}
	var key []byte
	for side, p := range s.sides() {
		for _, sample := range p.Samples().All() {
			key = s.appendStack(key[:0], sample, split)
			values := s.values[string(key)]
			values[side] += otlpprofile.SampleValue(sample) * int64(1-2*side) // the base comes negated
			s.values[string(key)] = values
		}
	}
	return s, ctx.Err()
}

func (s *stacks) sides() []pprofile.Profile { return slices.Collect(otlpprofile.All(s.Profiles)) }

func (s *stacks) appendStack(key []byte, sample pprofile.Sample, split string) []byte {
	if split != "" {
		name := "[no " + split + "]"
		for _, label := range s.tables.AppendLink(s.tables.AppendAttributes(nil, sample.AttributeIndices()), sample.LinkIndex()) {
			if label.Key == split {
				name = label.Text()
			}
		}
		key = s.appendFrame(key, frame{Name: name, Kind: kindOther})
	}
	stack := s.tables.Stack(sample.StackIndex())
	if stack.Len() == 0 {
		return s.appendFrame(key, frame{Name: "[no stack]", Kind: kindOther})
	}
	foldFrom := stack.Len()
	for i := 0; s.fold && i < foldFrom; i++ {
		if s.kindAt(stack.At(i)) == kindInterpreted {
			foldFrom = i
		}
	}
	for i := stack.Len() - 1; i >= 0; i-- {
		if i < foldFrom || s.kindAt(stack.At(i)) != kindNative {
			key = append(key, s.location(stack.At(i))...)
		}
	}
	return key
}

// location gives the numbers of a location's frames, as varints.
func (s *stacks) location(index int32) []byte {
	key := s.locations[index]
	if key == nil {
		key = s.framesOf(s.tables.Location(index))
		s.locations[index] = key
	}
	return key
}

func (s *stacks) kindAt(index int32) string {
	number, _ := binary.Uvarint(s.location(index))
	return s.frames[number].Kind
}

func (s *stacks) framesOf(location pprofile.Location) (key []byte) {
	binaryFile := s.tables.PprofMapping(location.MappingIndex()).File
	frameType := s.tables.AttributeText(location.AttributeIndices(), string(semconv.ProfileFrameTypeKey))
	add := func(f otlpprofile.Function) {
		name := cmp.Or(f.Name, f.SystemName)
		if name == "" {
			name = path.Base(cmp.Or(binaryFile, "unknown")) + "+0x" + strconv.FormatUint(location.Address(), 16)
		}
		key = s.appendFrame(key, frame{name, kindOf(frameType, name), cmp.Or(f.File, binaryFile)})
	}
	for i := location.Lines().Len() - 1; i >= 0; i-- {
		add(s.tables.Function(location.Lines().At(i).FunctionIndex()))
	}
	if key == nil {
		add(otlpprofile.Function{})
	}
	return key
}

func kindOf(frameType, name string) string {
	switch {
	case frameType == "kernel":
		return kindKernel
	case !slices.Contains([]string{"", "native", "go", "rust"}, frameType):
		return kindInterpreted
	case name[0] == '[' && name[len(name)-1] == ']':
		return kindOther
	}
	return kindNative
}

func (s *stacks) appendFrame(key []byte, f frame) []byte {
	identity := frame{Name: f.Name, Kind: f.Kind}
	number, known := s.numbers[identity]
	if !known {
		number = uint64(len(s.frames))
		s.numbers[identity], s.frames = number, append(s.frames, f)
	}
	return binary.AppendUvarint(key, number)
}

// all yields each stack with its values, next to those that begin like it. A stack is valid until the next.
func (s *stacks) all() iter.Seq2[[]int64, [2]int64] {
	return func(yield func([]int64, [2]int64) bool) {
		var stack []int64
		for _, key := range slices.Sorted(maps.Keys(s.values)) {
			stack = stack[:0]
			for rest := []byte(key); len(rest) > 0; {
				number, size := binary.Uvarint(rest)
				stack, rest = append(stack, int64(number)), rest[size:]
			}
			if values := s.values[key]; values != [2]int64{} && !yield(stack, values) {
				return
			}
		}
	}
}
