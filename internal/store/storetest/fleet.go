package storetest

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

// The shape of a Fleet.
const (
	SamplesPerProfile = 10

	programs      = 40
	callPaths     = 500 // of each program
	leafAddresses = 4   // of each call path
)

// Fleet makes a repeatable stream of profiles from services named service-0
// and up. Each runs one of 40 programs, whose 500 call paths are 10 to 30
// frames deep, share their outer frames, and are sampled by Zipf's law.
type Fleet struct {
	random   *rand.Rand
	zipf     *rand.Zipf
	programs [programs]program
}

type program struct {
	file      string
	functions []string
	paths     [][]int // functions, root first
}

// NewFleet returns a Fleet. Equal seeds give equal streams.
func NewFleet(seed uint64) *Fleet {
	random := rand.New(rand.NewPCG(seed, 0))
	f := &Fleet{random: random, zipf: rand.NewZipf(random, 1.2, 2, callPaths-1)}
	for i := range f.programs {
		p := &f.programs[i]
		p.file = fmt.Sprintf("/usr/bin/program-%d", i)
		for range callPaths {
			depth := 10 + random.IntN(21)
			var path []int
			if len(p.paths) > 0 {
				parent := p.paths[random.IntN(len(p.paths))]
				path = append(path, parent[:min(len(parent), depth-1-random.IntN(3))]...)
			}
			for len(path) < depth {
				path = append(path, len(p.functions))
				p.functions = append(p.functions, fmt.Sprintf("example.com/program%d/pkg%d.(*Type).Method%x", i, random.IntN(30), random.Uint32()))
			}
			p.paths = append(p.paths, path)
		}
	}
	return f
}

// Message returns one interval of n services, numbered from first.
func (f *Fleet) Message(start time.Time, first, n int) pprofile.Profiles {
	pd := pprofile.NewProfiles()
	d := otlpprofile.NewDictionary(pd.Dictionary())
	frameType := []int32{d.StringAttribute("profile.frame.type", "native")}
	var stack []int32
	for service := first; service < first+n; service++ {
		prog := &f.programs[service%programs]
		var id pprofile.ProfileID
		binary.LittleEndian.PutUint64(id[:], f.random.Uint64())
		p := appendProfile(pd, d, Profile{Service: fmt.Sprint("service-", service), Start: start, ID: id})
		file := mapping(d, prog.file, true)
		for range SamplesPerProfile {
			path := prog.paths[f.zipf.Uint64()]
			stack = stack[:0]
			for i := len(path) - 1; i >= 0; i-- {
				address := 0x1000 + uint64(path[i])*256
				if len(stack) == 0 {
					address += 1 + f.random.Uint64N(leafAddresses)
				}
				name := prog.functions[path[i]]
				line := otlpprofile.Line{Function: d.Function(otlpprofile.Function{Name: name, SystemName: name})}
				stack = append(stack, d.Location(otlpprofile.Location{Mapping: file, Address: address, Lines: []otlpprofile.Line{line}, Attributes: frameType}))
			}
			s := p.Samples().AppendEmpty()
			s.SetStackIndex(d.Stack(stack))
			s.Values().Append(period)
			s.AttributeIndices().Append(
				d.IntAttribute("process.pid", int64(1000+service), ""),
				d.StringAttribute("process.executable.name", prog.file[len("/usr/bin/"):]),
				d.StringAttribute("thread.name", fmt.Sprint("worker-", len(path)%4)))
		}
	}
	return pd
}
