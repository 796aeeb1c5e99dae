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

// add takes in the symbols that are final.
func (m *memo) add(addresses []uint64, symbols []Symbol, final []bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, address := range addresses {
		if final[i] {
			m.insert(address, symbols[i])
		}
	}
	m.err = cmp.Or(m.err, err)
}

func (m *memo) insert(address uint64, symbol Symbol) {
	m.symbols[address] = symbol
	m.bytes += symbolBytes(symbol)
	for _, line := range symbol.Lines {
		f := line.Function
		key := functionKey{cmp.Or(f.SystemName, f.Name), f.File}
		if m.functions[key] == nil {
			m.functions[key] = f
			m.bytes += f.bytes()
		}
	}
}

// shrinkTo forgets all but some addresses, if that halves the memo at least.
func (m *memo) shrinkTo(addresses []uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.symbols) < 2*len(addresses) {
		return
	}
	old := m.symbols
	m.symbols = map[uint64]Symbol{}
	m.functions = map[functionKey]*Function{}
	m.bytes = memoBytes
	for _, address := range addresses {
		if symbol, ok := old[address]; ok {
			m.insert(address, symbol)
		}
	}
}

func symbolBytes(s Symbol) int { return addressBytes + lineBytes*cap(s.Lines) }

func (f *Function) bytes() int { return functionBytes + len(f.Name) + len(f.SystemName) + len(f.File) }
