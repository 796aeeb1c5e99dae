// Package sampler is the pool: it samples all targets with one set of per-CPU
// events, keeps the kernel's filter in step with discovery, and hands over what
// it has counted once per interval. A target costs it no descriptor and no goroutine.
package sampler
