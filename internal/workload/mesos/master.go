package mesos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming/apiclient"
)

// maxRedirects allows for an election between two requests.
const maxRedirects = 3

// Master finds a cluster's agents, through whichever master leads. It is not safe for concurrent use.
type Master struct {
	// URL is any master's.
	URL *url.URL
	// Connect returns a client that follows no redirect. It decides who gets credentials,
	// for it is also called with the leader's URL, which is a server's text.
	Connect func(*url.URL) *apiclient.Client

	leader *Client
	asked  *url.URL
}

// Asked is the master that Roster asked last.
func (m *Master) Asked() *url.URL { return m.asked }

// Roster is the agents that a master knows.
type Roster struct {
	Agents []Agent
	// Recovering has the ids of agents that have yet to register with a new leader. Their tasks go on.
	Recovering map[string]bool
	Faults     Faults
}

// Agent is one entry of a Roster.
type Agent struct {
	ID, PID, Hostname string
	// URL has the master's scheme.
	URL *url.URL
}

// Roster asks the last leader, and if that fails the configured master, so that either may be down.
func (m *Master) Roster(ctx context.Context) (Roster, error) {
	if m.leader != nil {
		if reply, leader, err := m.leader.agents(ctx); err == nil && leader == "" {
			return reply.roster(m.URL.Scheme), nil
		}
		m.leader = nil
	}
	at := m.URL
	for range 1 + maxRedirects {
		m.asked = at
		client := &Client{API: m.Connect(at)}
		reply, leader, err := client.agents(ctx)
		switch {
		case err != nil && at != m.URL:
			return Roster{}, fmt.Errorf("the leader, %s: %w", at.Host, err)
		case err != nil:
			return Roster{}, err
		case leader == "":
			m.leader = client
			return reply.roster(m.URL.Scheme), nil
		}
		// The scheme stays, so that no redirect leads out of TLS.
		if at = urlOf(m.URL.Scheme, leader); at == nil {
			return Roster{}, errors.New("the leader's address is not a host and port")
		}
	}
	return Roster{}, fmt.Errorf("no leader after %d redirects", maxRedirects)
}

// agents returns either the list, or the address of the master to ask instead.
func (c *Client) agents(ctx context.Context) (reply masterJSON, leader string, err error) {
	route := "/master/slaves"
	err = c.API.Get(ctx, route, maxMasterBytes, &reply)
	// The state has every task of the cluster, so it is the last resort. But an old master
	// that does not lead lists no agents instead of redirecting, and only its state says so.
	if apiclient.HasStatus(err, http.StatusNotFound) || err == nil && len(reply.Agents.items)+len(reply.Recovered.items) == 0 {
		route = "/master/state"
		if err = c.get(ctx, route, maxMasterBytes, &reply); err == nil && reply.Leader != reply.PID {
			if _, leader, _ = strings.Cut(reply.Leader, "@"); leader == "" {
				err = errors.New("no master is elected")
			}
			return reply, leader, err
		}
	}
	if status := (*apiclient.StatusError)(nil); errors.As(err, &status) && status.Code/100 == 3 {
		if to, parseErr := url.Parse(status.Location); parseErr == nil && to.Host != "" {
			return reply, to.Host, nil
		}
	}
	if err == nil && !reply.Agents.present {
		err = notMesos(route)
	}
	return reply, "", err
}

type masterJSON struct {
	PID       string          `json:"pid"`
	Leader    string          `json:"leader"`
	Agents    list[agentJSON] `json:"slaves"`
	Recovered list[agentJSON] `json:"recovered_slaves"`
}

type agentJSON struct {
	ID       string `json:"id"`
	PID      string `json:"pid"`
	Hostname string `json:"hostname"`
}

func (a agentJSON) identify() (kind, id string) { return "agent", a.ID }

func (r *masterJSON) roster(scheme string) Roster {
	roster := Roster{Recovering: map[string]bool{}, Faults: r.Agents.faults}
	for _, a := range r.Recovered.items {
		roster.Recovering[a.ID] = true
	}
	for _, a := range r.Agents.items {
		_, address, _ := strings.Cut(a.PID, "@")
		host, port, err := net.SplitHostPort(address)
		if scheme == "https" {
			// A certificate is for the name. Otherwise the address is better, as it needs no DNS.
			host = cmp.Or(a.Hostname, host)
		}
		if at := urlOf(scheme, net.JoinHostPort(host, port)); err == nil && at != nil {
			roster.Agents = append(roster.Agents, Agent{ID: a.ID, PID: cut(a.PID), Hostname: cut(a.Hostname), URL: at})
		} else {
			roster.Faults.add("agent %q: no usable address", a.ID)
		}
	}
	return roster
}

var hostAndPort = regexp.MustCompile(`^(?:[\w.-]{1,253}|\[[0-9a-fA-F:.]{2,45}\])(?::([0-9]{1,5}))?$`)

// urlOf returns nil unless a server's text is only an address, with no user or path in it.
func urlOf(scheme, address string) *url.URL {
	match := hostAndPort.FindStringSubmatch(address)
	if match == nil {
		return nil
	}
	if port, err := strconv.ParseUint(cmp.Or(match[1], "80"), 10, 16); err != nil || port == 0 {
		return nil
	}
	return &url.URL{Scheme: scheme, Host: address}
}
