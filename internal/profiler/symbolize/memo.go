package symbolize

import (
	"cmp"
	"sync"
)

// What an entry of a memo takes besides its text, with its share of the map.
const (
	addressBytes  = 80
	lineBytes     = 16
	functionBytes = 192
	memoBytes     = 512
)

// memo holds the names of one file's sampled addresses. A call that was given
// up on may still be adding to it.
type memo struct {
	mu      sync.Mutex
	symbols map[uint64]Symbol
	// functions are by their names as the file has them.
	functions map[functionKey]*Function
	bytes     int
	// err is why some of the symbols are not whole.
	err error
}

type functionKey struct{ name, file string }

func newMemo() *memo {
	return &memo{symbols: map[uint64]Symbol{}, functions: map[functionKey]*Function{}, bytes: memoBytes}
}

func (m *memo) Bytes() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.bytes
}

// recall fills in the symbols that it knows, and returns the indices of the rest.
func (m *memo) recall(addresses []uint64, symbols []Symbol) (missing []int, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, address := range addresses {
		var ok bool
		if symbols[i], ok = m.symbols[address]; !ok {
			missing = append(missing, i)
		}
	}
	return missing, m.err
}

func (m *memo) function(key functionKey) *Function {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.functions[key]
}

// add takes in new symbols, with the functions that only they have and the size of both.
func (m *memo) add(addresses []uint64, symbols []Symbol, functions map[functionKey]*Function, bytes int, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, address := range addresses {
		m.symbols[address] = symbols[i]
	}
	for key, function := range functions {
		m.functions[key] = function
	}
	m.bytes, m.err = m.bytes+bytes, cmp.Or(m.err, err)
}
