package target

import (
	"net/netip"
	"strings"
)

// Reaching returns the machine that h reaches by a URL's host name: itself, for loopback.
func (h Host) Reaching(name string) Host {
	if address, err := netip.ParseAddr(name); strings.EqualFold(name, "localhost") || err == nil && address.IsLoopback() {
		return h
	}
	return Host{Name: name}
}
