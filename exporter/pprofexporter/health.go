package pprofexporter

import (
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
)

// health tells the Collector when writes begin to fail, and when they work again.
type health struct {
	host component.Host

	mu      sync.Mutex
	failing bool
}

// report takes the result of a write.
func (h *health) report(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.failing == (err != nil) {
		return
	}
	if h.failing = err != nil; h.failing {
		componentstatus.ReportStatus(h.host, componentstatus.NewRecoverableErrorEvent(err))
	} else {
		componentstatus.ReportStatus(h.host, componentstatus.NewEvent(componentstatus.StatusOK))
	}
}
