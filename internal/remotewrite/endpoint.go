package remotewrite

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"go.opentelemetry.io/collector/config/configtls"
)

// ParseEndpoint reads an endpoint as people type it. Without a scheme it is
// https, unless tls says insecure, or the host is this machine and tls names no certificate.
func ParseEndpoint(endpoint string, tls *configtls.ClientConfig, example string) (*url.URL, error) {
	endpoint = strings.TrimSpace(endpoint)
	if endpoint == "" {
		return nil, fmt.Errorf("endpoint: must be set, such as %s", example)
	}
	hasScheme := strings.Contains(endpoint, "://")
	if !hasScheme {
		endpoint = "https://" + endpoint
	}
	u, err := url.Parse(endpoint)
	if err != nil {
		// The error itself quotes the URL, with any password.
		return nil, fmt.Errorf("endpoint: must be a URL, such as %s: %w", example, errors.Unwrap(err))
	}
	port, portErr := strconv.ParseUint(u.Port(), 10, 16)
	switch {
	case u.Scheme != "http" && u.Scheme != "https":
		return nil, fmt.Errorf("endpoint: the scheme must be http or https, as in %s; got %q", example, u.Scheme)
	case u.Hostname() == "":
		return nil, fmt.Errorf("endpoint: must have a host, as in %s", example)
	case u.Port() != "" && (portErr != nil || port == 0):
		return nil, fmt.Errorf("endpoint: the port must be from 1 to 65535; got %s", u.Port())
	case u.RawQuery != "" || u.Fragment != "":
		return nil, fmt.Errorf("endpoint: must have nothing after ? or #, as in %s", example)
	}
	if !hasScheme && (tls.Insecure || isLoopback(u.Hostname()) && !namesCertificates(tls)) {
		u.Scheme = "http"
	}
	u.Path, u.RawPath = strings.TrimRight(u.Path, "/"), ""
	return u, nil
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

func namesCertificates(tls *configtls.ClientConfig) bool {
	return tls.CAFile != "" || tls.CAPem != "" || tls.CertFile != "" || tls.CertPem != "" || tls.InsecureSkipVerify || tls.ServerName != ""
}

// explain adds the cure to the errors of Go's HTTP and gRPC clients that mean a wrong scheme. Neither has a type.
func explain(err error) error {
	switch text := err.Error(); {
	case strings.Contains(text, "HTTP response to HTTPS client"), strings.Contains(text, "does not look like a TLS handshake"):
		return fmt.Errorf("the server does not use TLS, so begin the endpoint with http://: %w", err)
	case strings.Contains(text, "HTTP request to an HTTPS server"):
		return fmt.Errorf("the server uses TLS, so begin the endpoint with https://: %w", err)
	case strings.Contains(text, "error reading server preface"):
		return fmt.Errorf("the server did not answer as gRPC does; if it uses TLS, begin the endpoint with https://: %w", err)
	}
	return err
}
