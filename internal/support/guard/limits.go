package guard

import "slices"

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

// Admits reports whether a call for a resource would be made now.
func (g *Guard) Admits(resource Resource) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return !g.tooManyStuck(resource)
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
