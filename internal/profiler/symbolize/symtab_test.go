//go:build linux

package symbolize

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/budget"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/cache"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

// withSymbols returns an ELF file that has only a symbol table. A function is named "f" and the number in its field name.
func withSymbols(functions []function) []byte {
	encode := func(to []byte, value any) []byte {
		to, _ = binary.Append(to, binary.LittleEndian, value) // every value has a fixed size
		return to
	}
	names := []byte{0}
	entries := make([]elf.Sym64, len(functions))
	for i, fn := range functions {
		entries[i] = elf.Sym64{Name: uint32(len(names)), Info: byte(elf.STT_FUNC), Shndx: 1, Value: fn.address, Size: uint64(fn.size)}
		names = fmt.Appendf(names, "f%d\x00", fn.name)
	}
	const start = 64 + 3*64
	table := encode(nil, entries)
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64), Version: 1, Shoff: 64, Ehsize: 64, Phentsize: 56, Shentsize: 64, Shnum: 3, Shstrndx: 2}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	sections := []elf.Section64{
		{},
		{Type: uint32(elf.SHT_SYMTAB), Off: start, Size: uint64(len(table)), Link: 2, Entsize: largestEntry},
		{Type: uint32(elf.SHT_STRTAB), Off: start + uint64(len(table)), Size: uint64(len(names))},
	}
	return slices.Concat(encode(encode(nil, header), sections), table, names)
}

// fleet is copies of a program whose function i has the 48 bytes from 64*i. As from a linker, its symbols are in no order.
type fleet struct {
	functions int
	requests  []Request
	reads     []*countingReader
	random    *rand.Rand
}

func newFleet(t testing.TB, programs, tenants, functions int) *fleet {
	f := &fleet{functions: functions, random: rand.New(rand.NewPCG(1, 2))}
	var all []function
	for _, i := range f.random.Perm(functions) {
		all = append(all, function{address: 64 * uint64(i), size: 48, name: uint32(i)})
	}
	data := withSymbols(all)
	for i := range programs {
		file := open(t, data)
		file.ID.Inode = uint64(i)
		file.Resource.Item = uint64(i)
		f.requests = append(f.requests, Request{File: file, Tenants: []uint64{1 + uint64(i%tenants)}})
		f.reads = append(f.reads, count(file))
	}
	return f
}

// interval names some new addresses of each program. It returns each one's error, and the bytes read from all.
func (f *fleet) interval(t testing.TB, s *Symbolizer, addresses int) (errs []error, read int) {
	for i := range f.requests {
		r := &f.requests[i]
		r.Addresses = nil
		for range addresses {
			r.Addresses = append(r.Addresses, 64*f.random.Uint64N(uint64(f.functions))+f.random.Uint64N(48))
		}
		slices.Sort(r.Addresses)
		f.reads[i].bytes = 0
	}
	for i, result := range s.Files(f.requests) {
		errs = append(errs, result.Err)
		read += f.reads[i].bytes
		for j, address := range f.requests[i].Addresses {
			if got := outermost(result.Symbols[j]); result.Err == nil && got != fmt.Sprint("f", address/64) {
				t.Fatalf("%#x is named %q", address, got)
			}
		}
	}
	return errs, read
}

func TestManyLargeProgramsAreAllNamedAndNotIndexedAgain(t *testing.T) {
	const programs, functions = 24, 70000
	const table = functions * largestEntry
	for _, tenants := range []int{1, programs} {
		for name, c := range map[string]struct{ bytesPerFunction, mostRead int }{
			"every index fits": {5, programs * table / 20},
			"a quarter fit":    {1, programs * table * 9 / 10},
		} {
			t.Run(fmt.Sprint(name, "/", tenants), func(t *testing.T) {
				f := newFleet(t, programs, tenants, functions)
				s := New("", cache.New(cache.Within(programs*functions*c.bytesPerFunction)))
				if tenants == programs && c.bytesPerFunction == 1 {
					c.mostRead = programs * table * 101 / 100 // an equal share may fit no index
				}
				for i := range 8 {
					errs, read := f.interval(t, s, 10)
					require.Equal(t, make([]error, programs), errs)
					if i >= 2 {
						require.Less(t, read, c.mostRead)
					}
				}
			})
		}
	}
}

func TestOldNamesDoNotCrowdOutIndexes(t *testing.T) {
	const programs, functions = 4, 70000
	f, s := newFleet(t, programs, 1, functions), New("", cache.New(cache.Within(2<<20)))
	for range 100 {
		f.interval(t, s, 50)
	}
	assert.Zero(t, s.cache.Evictions()[cache.Symbols])
}

func TestPassesAreCountedAndPutOffOnlyForTheTenantThatOwes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var meter budget.Meter
		f, s := newFleet(t, 2, 2, 70000), New("", roomy())
		s.SetBudget(0.1, &meter)
		s.symbolTime.Spend(1, 3*time.Second)
		errs, _ := f.interval(t, s, 10)
		assert.ErrorIs(t, errs[0], ErrPutOff)
		assert.NoError(t, errs[1])
		direct := meter.Take()
		assert.Positive(t, direct)
		assert.Less(t, direct, time.Second, "a debt is not charged at once")

		time.Sleep(2 * time.Minute)
		s.Files(nil)
		assert.Greater(t, meter.Take(), 3*time.Second, "the debt, and the other tenant's pass")
		errs, _ = f.interval(t, s, 10)
		assert.NoError(t, errs[0])
	})
}

func TestASearchFindsWhatCoversTheAddressesWithOrWithoutTheIndex(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base := rapid.SampledFrom([]uint64{0, 1 << 40, 1<<64 - 1<<20}).Draw(t, "base")
		address := rapid.Map(rapid.OneOf(rapid.Uint64Range(0, 1<<16), rapid.Uint64()), func(a uint64) uint64 { return base + a })
		if rapid.Bool().Draw(t, "dense") {
			address = rapid.Uint64Range(base, base+1<<16)
		}
		all := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) function {
			return function{address: address.Draw(t, "address"), size: rapid.Uint32Range(0, 1<<12).Draw(t, "size")}
		}), 0, 600).Draw(t, "functions")
		wanted := slices.Sorted(slices.Values(rapid.SliceOfN(address, 1, 20).Draw(t, "wanted")))
		var want []uint64
		for _, fn := range all {
			if fn.address+uint64(fn.size) > fn.address && slices.ContainsFunc(wanted, func(a uint64) bool { return a-fn.address < uint64(fn.size) }) {
				want = append(want, fn.address)
			}
		}

		data := withSymbols(all)
		e, err := objfile.ReadELF(bytes.NewReader(data), uint64(len(data)))
		require.NoError(t, err)
		table, err := openSymtab(e)
		require.NoError(t, err)
		search := func(ranges ...entryRange) (got []uint64) {
			set := newAddressSet(wanted)
			for _, r := range ranges {
				require.NoError(t, table.each(r.from, r.to, func(_ int, fn function) {
					if set.anyIn(fn) {
						got = append(got, fn.address)
					}
				}))
			}
			return got
		}
		require.Equal(t, want, search(entryRange{0, table.count}))

		var functions extent
		require.NoError(t, table.each(0, table.count, func(_ int, fn function) { functions.add(fn) }))
		index, err := buildIndex(table, functions)
		require.NoError(t, err)
		if index.starts != nil {
			require.Equal(t, want, search(index.rangesFor(table, wanted)...))
		}
	})
}

// BenchmarkLargePrograms names 4,000 new addresses in each interval, in programs of 300,000 functions, at the default budget.
func BenchmarkLargePrograms(b *testing.B) {
	plan, err := budget.Divide(200, budget.Needs{CPUs: 2, Frequency: 19, Metrics: true})
	require.NoError(b, err)
	for _, programs := range []int{24, 100} {
		b.Run(fmt.Sprint(programs), func(b *testing.B) {
			var meter budget.Meter
			f, s := newFleet(b, programs, programs, 300000), New("", cache.New(cache.Within(plan.Cache)))
			s.SetBudget(0, &meter)
			interval := func() float64 {
				f.interval(b, s, 4000/programs)
				return 1000 * meter.Take().Seconds()
			}
			first, second, later := interval(), interval(), 0.0
			for b.Loop() {
				later += interval()
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(first, "CPU-ms-first")
			b.ReportMetric(second, "CPU-ms-second")
			b.ReportMetric(later/float64(b.N), "CPU-ms-later")
			b.ReportMetric(float64(s.cache.Trim(time.Now())[cache.Symbols])/(1<<20), "MiB-held")
		})
	}
}
