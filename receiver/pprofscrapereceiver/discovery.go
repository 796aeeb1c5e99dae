package pprofscrapereceiver

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/otelcol-perf/otelcol-perf/internal/scrape"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming/kubernetes"
)

// maxDiscovered is several for each pod that a node can run.
const maxDiscovered = 1024

// trustedFor is how long pods' addresses are used without the API. A deleted pod's goes to another.
const trustedFor = 2 * time.Minute

// discovery keeps the pool's targets the configured ones and those of this node's pods.
type discovery struct {
	config *Config
	logger *zap.Logger
	pool   *scrape.Pool
	static []scrape.Target
	// client has no credentials and no proxy, since tenants say what it asks for. It keeps no connection to an address that may change hands.
	client *http.Client

	warnings naming.Once
	retry    naming.Backoff
	// downSince is zero while the watch works.
	downSince time.Time
}

func (d *discovery) run(ctx context.Context) {
	d.client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	watcher := kubernetes.Watcher{Options: d.config.Kubernetes.Pods.Options(), Changed: d.sync, Warn: d.warn}
	for {
		err := watcher.Watch(ctx)
		if ctx.Err() == nil && d.downSince.IsZero() {
			d.downSince = time.Now()
			d.logger.Warn("Pods cannot be watched. Those that are known are scraped for two minutes more", zap.Error(err))
		} else if ctx.Err() == nil && time.Since(d.downSince) > trustedFor {
			d.pool.Sync(d.static)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(d.retry.Next()):
		}
	}
}

func (d *discovery) sync(pods map[string]*kubernetes.Pod) {
	if !d.downSince.IsZero() {
		d.logger.Info("Pods are being watched again")
	}
	d.downSince, d.retry = time.Time{}, naming.Backoff{}
	targets := slices.Clone(d.static)
	for _, uid := range slices.Sorted(maps.Keys(pods)) {
		found, faults := d.config.Kubernetes.targetsOf(pods[uid])
		if len(targets)+len(found) > len(d.static)+maxDiscovered {
			found, faults = nil, append(faults, fmt.Errorf("the node's pods ask for over %d targets", maxDiscovered))
		}
		for _, fault := range faults {
			d.warn(fmt.Errorf("pod %q: %w", pods[uid].Name, fault))
		}
		for _, t := range found {
			t.Client, t.Timeout = d.client, d.config.Timeout
			targets = append(targets, t)
		}
	}
	d.pool.Sync(targets)
}

func (d *discovery) warn(err error) {
	if d.warnings.First(err.Error()) {
		d.logger.Warn("A pod is not scraped as it asks", zap.Error(err))
	}
}
