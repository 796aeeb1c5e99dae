package store

import (
	"cmp"
	"maps"
	"slices"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

// ownLabelCost is that of one of a sample's own labels, less its text, by the time that it has been written as pprof.
const ownLabelCost = 220

// labelAllowance keeps one service's labels from taking the memory of a
// result, which would cost the other services their stacks.
type labelAllowance struct {
	limit, spent int
	services     map[string]*labelAccount
}

type labelAccount struct {
	spent int
	// overdrawn is the series that first passed the allowance.
	overdrawn *series
}

// take reports whether a new set of labels may be kept. One service may have a quarter of the memory
// limit. Once all have half of it, only those that have had little get more.
func (a *labelAllowance) take(of *series, own []otlpprofile.Label) bool {
	cost := 0
	for _, l := range own {
		cost += ownLabelCost + textCopies*(len(l.Key)+len(l.Str)+len(l.Unit))
	}
	service := of.value(keyService)
	account := a.services[service]
	if account == nil {
		account = new(labelAccount)
		a.services[service] = account
	}
	if own := account.spent + cost; own > a.limit/4 || own > a.limit/64 && a.spent > a.limit/2 {
		account.overdrawn = cmp.Or(account.overdrawn, of)
		return false
	}
	account.spent += cost
	a.spent += cost
	return true
}

// overdrawn returns a series of each service that lost labels, in the order of their names.
func (a *labelAllowance) overdrawn() (all []*series) {
	for _, service := range slices.Sorted(maps.Keys(a.services)) {
		if s := a.services[service].overdrawn; s != nil {
			all = append(all, s)
		}
	}
	return all
}
