//go:build !linux

package join

import "net/netip"

func findListener(string, netip.AddrPort, Layout) listener { return listener{} }
