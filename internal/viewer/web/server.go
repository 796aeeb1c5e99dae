// Package web serves the agent's pages: who may read them, and how they look.
package web

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/config/confignet"
)

// Listener is where pages are served, and to whom.
type Listener struct {
	Server confighttp.ServerConfig
	// AllowUnauthenticated serves anyone, also beyond loopback.
	AllowUnauthenticated bool
}

// Validate accepts an empty endpoint, which means no server.
func (l Listener) Validate() error {
	addr := l.Server.NetAddr
	if addr.Endpoint == "" || addr.Transport == confignet.TransportTypeUnix {
		return nil
	}
	host, port, _ := net.SplitHostPort(addr.Endpoint)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return fmt.Errorf("endpoint: must be host:port, such as localhost:4319, or left out; got %q", addr.Endpoint)
	}
	// A name is judged once it has been resolved.
	if ip := net.ParseIP(host); host == "" || ip != nil && !ip.IsLoopback() {
		return l.checkExposed()
	}
	return nil
}

func (l Listener) checkExposed() error {
	if tls := l.Server.TLS.Get(); l.AllowUnauthenticated || l.Server.Auth.HasValue() || tls != nil && tls.ClientCAFile != "" {
		return nil
	}
	return fmt.Errorf("endpoint: anyone who can reach %q could read it: use localhost, set auth or tls::client_ca_file, or set allow_unauthenticated: true", l.Server.NetAddr.Endpoint)
}

// Server is a running server. A nil one is none.
type Server struct {
	Address net.Addr

	server *http.Server
	cancel context.CancelFunc
	done   chan struct{}
}

// Serve returns nil if there is no endpoint.
func (l Listener) Serve(ctx context.Context, host component.Host, settings component.TelemetrySettings, handler http.Handler) (*Server, error) {
	endpoint := l.Server.NetAddr.Endpoint
	if endpoint == "" {
		return nil, nil
	}
	listener, err := l.Server.ToListener(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on endpoint %s: %w", endpoint, err)
	}
	s := &Server{Address: listener.Addr(), done: make(chan struct{})}
	s.server, err = l.Server.ToServer(ctx, host.GetExtensions(), settings, confined(handler))
	if addr, isTCP := s.Address.(*net.TCPAddr); err == nil && isTCP && addr.IP.IsLoopback() {
		s.server.Handler = localHostsOnly(s.server.Handler, hostname(endpoint))
	} else if err == nil && isTCP {
		err = l.checkExposed()
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	lifetime, cancel := context.WithCancel(context.Background())
	s.cancel, s.server.BaseContext = cancel, func(net.Listener) context.Context { return lifetime }
	go func() {
		defer close(s.done)
		if err := s.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			componentstatus.ReportStatus(host, componentstatus.NewFatalErrorEvent(err))
		}
	}()
	return s, nil
}

// Close cancels the requests under way. It does not wait for a client that has stopped reading.
func (s *Server) Close() error {
	if s == nil {
		return nil
	}
	s.cancel()
	err := s.server.Close()
	<-s.done
	return err
}

// confined tells browsers to load nothing from elsewhere and to run no inline script, should a workload's text ever get into a page as markup.
func confined(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-cache")
		next.ServeHTTP(w, r)
	})
}

// localHostsOnly stops a web page from reading a loopback server by pointing
// its own name at 127.0.0.1, after which the browser sends that name as Host.
func localHostsOnly(next http.Handler, configured string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name := hostname(r.Host); name != "localhost" && name != configured && !net.ParseIP(name).IsLoopback() {
			Error(w, http.StatusForbidden, fmt.Sprintf("this server listens on loopback and refuses the Host %.100q: use localhost", r.Host))
			return
		}
		next.ServeHTTP(w, r)
	})
}

func hostname(hostPort string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: hostPort}).Hostname()), ".")
}

// Error replies with plain text, and the header without which go tool pprof would not show it.
func Error(w http.ResponseWriter, status int, text string) {
	w.Header().Set("X-Go-Pprof", "1")
	http.Error(w, text, status)
}
