package pprofexporter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/otel/attribute"
	"go.uber.org/zap"

	"github.com/otelcol-perf/otelcol-perf/internal/query"
)

const usage = `Profiles are served at /pprof. For example:

  go tool pprof -tags -tagshow=service.name %[1]s/pprof
  go tool pprof -http=: -tagroot=service.name '%[1]s/pprof?from=-1h'
  go tool pprof -top '%[1]s/pprof?service.name=api*'
`

// serve starts the query server. Its queries are canceled when lifetime ends.
func (e *pprofExporter) serve(ctx, lifetime context.Context, host component.Host) error {
	config := e.config.Server
	listener, err := config.ToListener(ctx)
	if err != nil {
		return fmt.Errorf("cannot listen on endpoint %s: %w", config.NetAddr.Endpoint, err)
	}
	if e.server, err = config.ToServer(ctx, host.GetExtensions(), e.settings, e.routes()); err != nil {
		return errors.Join(err, listener.Close())
	}
	e.server.BaseContext = func(net.Listener) context.Context { return lifetime }
	if addr, ok := listener.Addr().(*net.TCPAddr); ok && addr.IP.IsLoopback() {
		e.server.Handler = localHostsOnly(e.server.Handler, hostname(config.NetAddr.Endpoint))
	} else if ok && !config.Auth.HasValue() {
		e.settings.Logger.Warn("Profiles are served beyond this machine with no authenticator; set auth, or a loopback endpoint", zap.Stringer("address", addr))
	}
	e.settings.Logger.Info("Serving profiles at /pprof", zap.Stringer("address", listener.Addr()), zap.String("directory", e.config.Directory))
	e.running.Go(func() {
		if err := e.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			componentstatus.ReportStatus(host, componentstatus.NewFatalErrorEvent(err))
		}
	})
	return nil
}

func (e *pprofExporter) routes() http.Handler {
	options := query.Options{
		Timeout:     e.config.Query.Timeout,
		MemoryLimit: e.config.Query.MemoryLimitMiB * mib,
		OnDone: func(outcome query.Outcome) {
			count(e.telemetry.ExporterPprofQueries, 1, attribute.String("outcome", string(outcome)))
		},
	}
	if auth := e.config.Server.Auth.Get(); auth != nil {
		options.Ignore = auth.RequestParameters
	}
	mux := http.NewServeMux()
	mux.Handle("GET /pprof", query.NewHandler(e.store, options))
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		origin := url.URL{Scheme: "http", Host: r.Host}
		if r.TLS != nil {
			origin.Scheme = "https"
		}
		text := fmt.Sprintf(usage, &origin)
		// go tool pprof turns a URL without a path into /debug/pprof/profile.
		if r.URL.Path != "/" {
			query.Error(w, http.StatusNotFound, text)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, text)
	})
	return mux
}

// localHostsOnly stops a web page from reading a loopback server by pointing
// its own name at 127.0.0.1, after which the browser sends that name as Host.
func localHostsOnly(next http.Handler, configured string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name := hostname(r.Host); name != "localhost" && name != configured && !net.ParseIP(name).IsLoopback() {
			query.Error(w, http.StatusForbidden, fmt.Sprintf("this server listens on loopback and refuses the Host %.100q: use localhost", r.Host))
			return
		}
		next.ServeHTTP(w, r)
	})
}

func hostname(hostPort string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: hostPort}).Hostname()), ".")
}
