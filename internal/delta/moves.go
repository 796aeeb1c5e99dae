package delta

import (
	"cmp"
	"slices"
)

// kin is what stays the same when Go writes one stack in another way.
type kin struct {
	// family covers a sample's innermost frame and its labels.
	family hash
	// inlined is set if a location of its stack has several lines.
	inlined bool
}

// followMoves finds totals that have moved from one sample to another, and moves them in before too.
//
// Go can fold a recursion through inlined calls into one location, and then
// writes every stack through that address in the way of the newest. So an old
// total falls under one key and turns up under another, where it would be a spike.
func followMoves(r reading, before []int64) {
	type family struct {
		fell, rose []int
		inlined    bool
	}
	families := map[hash]*family{}
	change := func(at int) int64 { return max(r.counts[at].value, 0) - before[at] }
	for at := range before {
		if change(at) < 0 {
			k := r.kin(at)
			f := cmp.Or(families[k.family], &family{})
			f.fell, f.inlined, families[k.family] = append(f.fell, at), f.inlined || k.inlined, f
		}
	}
	for at := range before {
		if change(at) <= 0 {
			continue
		}
		k := r.kin(at)
		if f := families[k.family]; f != nil {
			f.rose, f.inlined = append(f.rose, at), f.inlined || k.inlined
		}
	}
	for _, f := range families {
		slices.SortFunc(f.rose, func(a, b int) int { return cmp.Compare(change(b), change(a)) })
		for f.inlined && len(f.fell) > 0 && len(f.rose) > 0 {
			from, to := f.fell[0], f.rose[0]
			moved := min(-change(from), change(to))
			before[from], before[to] = before[from]-moved, before[to]+moved
			if change(from) == 0 {
				f.fell = f.fell[1:]
			}
			if change(to) == 0 {
				f.rose = f.rose[1:]
			}
		}
	}
}
