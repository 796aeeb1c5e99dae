package symbolize

import (
	"math/bits"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

const (
	// A bucket of the index has from this many functions to twice as many, on average.
	bucketFunctions = 6
	// A block is at least minBlock entries, and enough for a table to have at most maxIndexBlocks.
	minBlock       = 8
	maxIndexBlocks = 1 << 16
	// maxSpread is how many buckets a function may lie in, on average. Only overlapping ones come near it.
	maxSpread = 4
	// readCost is how many entries take as long to read through as one more read takes.
	readCost = 100
)

// extent sums up a table's functions. A pass over the table finds it.
type extent struct {
	functions int
	low, high uint64
}

func (x *extent) add(fn function) {
	if x.functions == 0 {
		x.low = fn.address
	}
	x.functions++
	x.low = min(x.low, fn.address)
	x.high = max(x.high, fn.last())
}

// indexBytes is at least the size of the index of a table whose functions do not overlap.
func (x extent) indexBytes() int { return 3*x.functions + 64 }

// symbolIndex says which blocks of a symbol table to read for an address. It
// cuts the code into equal buckets, and lists for each the blocks that have a
// function in it. That takes under 3 bytes for a function, where the sorted
// functions would take 16. The zero value is for a table that cannot be indexed.
type symbolIndex struct {
	extent
	shift     int
	blockSize int
	// The blocks of bucket i are blocks[starts[i]:starts[i+1]].
	starts []uint32
	blocks []uint16
}

func (x *symbolIndex) Bytes() int { return entryOverhead + 4*cap(x.starts) + 2*cap(x.blocks) }

func (x *symbolIndex) bucketOf(address uint64) int { return int((address - x.low) >> x.shift) }

// buildIndex is a counting sort, in two passes over the table.
func buildIndex(t *symtab, functions extent) (*symbolIndex, error) {
	x := &symbolIndex{extent: functions, blockSize: max(minBlock, (t.count+maxIndexBlocks-1)/maxIndexBlocks)}
	x.shift = bits.Len64((x.high - x.low) / uint64(x.functions/bucketFunctions+1))
	buckets := x.bucketOf(x.high) + 1

	// Each element becomes its bucket's end, and the second pass counts it down to the start.
	x.starts = make([]uint32, buckets+1)
	whole, err := x.eachListing(t, func(bucket int, _ uint16) { x.starts[bucket]++ })
	if err != nil || !whole {
		return &symbolIndex{}, err
	}
	for bucket := range buckets {
		x.starts[bucket+1] += x.starts[bucket]
	}
	x.blocks = make([]uint16, x.starts[buckets])
	listed := 0
	whole, err = x.eachListing(t, func(bucket int, block uint16) {
		listed++
		if x.starts[bucket] > 0 {
			x.starts[bucket]--
			x.blocks[x.starts[bucket]] = block
		}
	})
	if err == nil && (!whole || listed != len(x.blocks)) {
		err = objfile.ErrChanged
	}
	return x, err
}

// eachListing visits each bucket of each function, and reports whether they were within the index's limits.
func (x *symbolIndex) eachListing(t *symtab, visit func(bucket int, block uint16)) (bool, error) {
	left := maxSpread * x.functions
	lastBucket, lastBlock := -1, -1
	err := t.each(0, t.count, func(entry int, fn function) {
		if left < 0 || fn.address < x.low || fn.last() > x.high {
			left = -1
			return
		}
		block := int(uint32(entry) / uint32(x.blockSize))
		for bucket := x.bucketOf(fn.address); bucket <= x.bucketOf(fn.last()); bucket++ {
			left--
			if bucket != lastBucket || block != lastBlock { // they repeat where the table is in order
				visit(bucket, uint16(block))
			}
			lastBucket, lastBlock = bucket, block
		}
	})
	return left >= 0, err
}

// entryRange is a run of a table's entries.
type entryRange struct{ from, to int }

// rangesFor returns the parts of a table that may have functions around some addresses, which are in order.
func (x *symbolIndex) rangesFor(t *symtab, addresses []uint64) []entryRange {
	marked := make([]uint64, t.count/x.blockSize/64+1)
	last := -1
	for _, address := range addresses {
		if address < x.low || address > x.high || x.bucketOf(address) == last {
			continue
		}
		last = x.bucketOf(address)
		for _, block := range x.blocks[x.starts[last]:max(x.starts[last], x.starts[last+1])] {
			marked[block/64] |= 1 << (block % 64)
		}
	}
	var ranges []entryRange
	for i, word := range marked {
		for ; word != 0; word &= word - 1 {
			from := (64*i + bits.TrailingZeros64(word)) * x.blockSize
			to := min(from+x.blockSize, t.count)
			if n := len(ranges); n > 0 && from-ranges[n-1].to < readCost {
				ranges[n-1].to = to
			} else {
				ranges = append(ranges, entryRange{from, to})
			}
		}
	}
	return ranges
}
