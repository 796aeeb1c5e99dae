//go:build !linux

package join

import "net/netip"

func findProcess(string, netip.AddrPort, Layout) process { return process{} }
