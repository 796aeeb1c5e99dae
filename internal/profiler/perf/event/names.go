package event

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

const cpuClock, taskClock = 0, 1

// Each list is in the order of linux/perf_event.h. An entry's first word is its name, and the rest are aliases.
var (
	hardwareNames = []string{
		"cycles cpu-cycles", "instructions", "cache-references", "cache-misses", "branches branch-instructions", "branch-misses", "bus-cycles",
		"stalled-cycles-frontend idle-cycles-frontend", "stalled-cycles-backend idle-cycles-backend", "ref-cycles",
	}
	softwareNames = []string{
		"cpu-clock", "task-clock", "page-faults faults", "context-switches cs", "cpu-migrations migrations", "minor-faults", "major-faults",
		"alignment-faults", "emulation-faults", "", "", "cgroup-switches",
	}
	cacheNames = []string{
		"L1-dcache l1-d l1d l1-data", "L1-icache l1-i l1i l1-instruction", "LLC l2", "dTLB d-tlb data-tlb", "iTLB i-tlb instruction-tlb",
		"branch bpu btb bpc", "node",
	}
	operationNames = []string{"loads load read", "stores store write", "prefetches prefetch speculative-read speculative-load"}
)

// The operations that each cache has, as bits: only data is written, and nothing prefetches into the iTLB or the branch predictor.
var cacheOperations = []int{0b111, 0b101, 0b111, 0b111, 0b001, 0b001, 0b111}

const (
	operationShift = 8
	cacheMiss      = 1 << 16
)

// fold makes Mesos's spelling, and any letter case, the same as perf's.
func fold(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "-") }

var byFoldedName = sync.OnceValue(func() map[string]Event {
	events := map[string]Event{OffCPU.Name: OffCPU, "offcpu": OffCPU}
	for kind, list := range map[Kind][]string{Hardware: hardwareNames, Software: softwareNames} {
		for config, entry := range list {
			names := strings.Fields(entry)
			for _, name := range names {
				events[name] = Event{Name: names[0], Kind: kind, Config: uint64(config)}
			}
		}
	}
	for cache, entry := range cacheNames {
		for operation := range operationNames {
			if cacheOperations[cache]&(1<<operation) != 0 {
				addCacheEvents(events, strings.Fields(entry), strings.Fields(operationNames[operation]), uint64(cache|operation<<operationShift))
			}
		}
	}
	return events
})

func addCacheEvents(events map[string]Event, caches, operations []string, config uint64) {
	access := Event{Name: caches[0] + "-" + operations[0], Kind: Cache, Config: config}
	miss := Event{Name: caches[0] + "-" + operations[1] + "-misses", Kind: Cache, Config: config | cacheMiss}
	for _, cache := range caches {
		for _, operation := range operations {
			stem := fold(cache + "-" + operation)
			events[stem], events[stem+"-refs"], events[stem+"-misses"], events[stem+"-miss"] = access, access, miss, miss
		}
	}
}

// nearest returns perf's spelling of the event that is the fewest edits from a folded name.
func nearest(name string) string {
	const longestCompared = 64
	name = name[:min(len(name), longestCompared)]
	var best string
	least := -1
	for _, known := range slices.Sorted(maps.Keys(byFoldedName())) {
		// Against the length, or two letters would be near to every short name.
		if d := 1000 * editDistance(name, known) / (len(name) + len(known)); least < 0 || d < least {
			best, least = byFoldedName()[known].Name, d
		}
	}
	return best
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
