package unwind

import (
	"slices"
	"sync"
)

// stepSet lets one file's rows share steps, since most functions begin alike.
// A read that was given up on may still be adding to it.
type stepSet struct {
	mu    sync.Mutex
	steps map[string]*step
	key   []byte
	bytes int
}

// shared returns a step that equals s, and keeps nothing of s itself.
func (set *stepSet) shared(s *step) *step {
	const stepBytes, recipeBytes = 160, 32
	set.mu.Lock()
	defer set.mu.Unlock()
	set.key = s.appendKey(set.key[:0])
	found := set.steps[string(set.key)]
	if found == nil {
		if set.steps == nil {
			set.steps = map[string]*step{}
		}
		found = new(*s)
		found.saved = slices.Clone(s.saved)
		set.steps[string(set.key)] = found
		set.bytes += stepBytes + 2*len(set.key) + recipeBytes*cap(found.saved)
	}
	return found
}

func (set *stepSet) size() int {
	set.mu.Lock()
	defer set.mu.Unlock()
	return set.bytes
}
