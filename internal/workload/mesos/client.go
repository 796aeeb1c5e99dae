package mesos

import (
	"context"
	"fmt"
	"net/http"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming/apiclient"
)

// Limits on replies. An old master lists its agents only together with every task.
const (
	maxStatisticsBytes = 16 << 20
	maxStateBytes      = 32 << 20
	maxMasterBytes     = 128 << 20
)

// Client asks one agent or master, and remembers which routes that has. It is not safe for concurrent use.
type Client struct {
	API *apiclient.Client
	// suffixed is set for a server that last answered with .json. Before 0.25 every route has that, and from 1.8 none.
	suffixed bool
}

// get tries the other spelling after a 404, since a server can be upgraded in place.
func (c *Client) get(ctx context.Context, route string, limit int64, into any) (err error) {
	for range 2 {
		path := route
		if c.suffixed {
			path += ".json"
		}
		if err = c.API.Get(ctx, path, limit, into); !apiclient.HasStatus(err, http.StatusNotFound) {
			break
		}
		c.suffixed = !c.suffixed
	}
	return err
}

func notMesos(route string) error {
	return fmt.Errorf("GET %s: the reply is JSON, but not what Mesos gives there", route)
}
