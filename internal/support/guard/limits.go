package guard

import (
	"maps"
	"slices"
	"time"
)

// A stuck call holds a thread, so a Guard refuses calls once too many are stuck:
// one for a resource, and these many for one tenant's group and for a tenant.
const (
	maxStuckPerGroup  = 4
	maxStuckPerTenant = 64
)

// As the stuck calls of all tenants add up, those that have the most are refused first.
const (
	// A tenant with assuredStuck calls or more is refused once crowdedStuck are stuck in all.
	assuredStuck = 8
	crowdedStuck = 256
	// The calls from reservedStuck to maxStuck are for tenants that have none stuck.
	reservedStuck = 896
	maxStuck      = 1024
)

// Each moment of waiting is paid off in this many.
const (
	groupRest  = 4
	tenantRest = 2
	// maxDebts is how many groups' and tenants' debts are remembered.
	maxDebts = 8192
)

// debtor is one tenant's group, or the tenant as a whole.
type debtor struct {
	tenant, group uint64
	whole         bool
}

func debtorsOf(r Resource) (group, tenant debtor) {
	return debtor{tenant: r.Tenant, group: r.Group}, debtor{tenant: r.Tenant, whole: true}
}

// Admits reports whether a call for a resource would be made now.
func (g *Guard) Admits(resource Resource) bool { return g.admit(resource, time.Hour, time.Now()) > 0 }

// admit returns how long a call may be waited for, or zero if it may not be made.
func (g *Guard) admit(resource Resource, timeout time.Duration, now time.Time) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.tooManyStuck(resource) {
		return 0
	}
	if g.Patience == 0 {
		return timeout
	}
	group, tenant := debtorsOf(resource)
	left := min(g.Patience-g.debt(group, now)/groupRest, 2*g.Patience-g.debt(tenant, now)/tenantRest)
	if left < g.Patience/4 { // too little for a call to stand a fair chance
		return 0
	}
	return min(timeout, left)
}

func (g *Guard) tooManyStuck(resource Resource) bool {
	own := g.stuck[resource.Tenant]
	inGroup := 0
	for _, stuck := range own {
		if stuck.Group == resource.Group {
			inGroup++
		}
	}
	switch {
	case len(own) >= maxStuckPerTenant || inGroup >= maxStuckPerGroup || slices.Contains(own, resource):
		return true
	case len(own) >= assuredStuck:
		return g.allStuck >= crowdedStuck
	case len(own) > 0:
		return g.allStuck >= reservedStuck
	default:
		return g.allStuck >= maxStuck
	}
}

// debt is how long it takes until a debtor has its full patience again.
func (g *Guard) debt(d debtor, now time.Time) time.Duration { return max(g.rested[d].Sub(now), 0) }

// spendPatience records the wait for a call that began at start.
func (g *Guard) spendPatience(resource Resource, start time.Time) {
	if g.Patience == 0 {
		return
	}
	waited := time.Since(start)
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.rested) >= maxDebts {
		maps.DeleteFunc(g.rested, func(_ debtor, rested time.Time) bool { return rested.Before(start) })
		if len(g.rested) >= maxDebts/2 {
			clear(g.rested)
		}
	}
	if g.rested == nil {
		g.rested = map[debtor]time.Time{}
	}
	group, tenant := debtorsOf(resource)
	g.rested[group] = start.Add(g.debt(group, start) + groupRest*waited)
	g.rested[tenant] = start.Add(g.debt(tenant, start) + tenantRest*waited)
}

func (g *Guard) hold(resource Resource) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stuck == nil {
		g.stuck = map[uint64][]Resource{}
	}
	g.stuck[resource.Tenant] = append(g.stuck[resource.Tenant], resource)
	g.allStuck++
}

func (g *Guard) release(resource Resource) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.allStuck--
	own := g.stuck[resource.Tenant]
	if len(own) == 1 {
		delete(g.stuck, resource.Tenant)
		return
	}
	i := slices.Index(own, resource)
	g.stuck[resource.Tenant] = slices.Delete(own, i, i+1)
}
