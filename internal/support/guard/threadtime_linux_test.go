package guard

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestACallThatEndsLateIsCharged(t *testing.T) {
	const work = 5 * time.Millisecond
	release, charged := make(chan struct{}), make(chan time.Duration)
	g := Guard{Charge: func(cost time.Duration) { charged <- cost }}
	_, err := Call(&g, Resource{}, 10*work, func() (any, error) {
		<-release
		for start := ThreadTime(); ThreadTime()-start < work; {
			continue
		}
		return nil, nil
	}, nil)
	assert.ErrorIs(t, err, ErrStuck)
	close(release)
	cost := <-charged
	assert.GreaterOrEqual(t, cost, work)
	assert.Less(t, cost, 10*work, "waiting is free")
}
