//go:build !linux

package testbed

func confined() bool { return false }
