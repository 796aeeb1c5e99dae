//go:build linux && (amd64 || arm64)

package bpf

import (
	"runtime"
	"sync"
	"weak"

	"github.com/cilium/ebpf/btf"
)

// sharedTypes is weak, since the kernel's BTF takes megabytes and is needed only while programs are loaded.
var sharedTypes struct {
	sync.Mutex
	cache weak.Pointer[btf.Cache]
}

func kernelTypes() *btf.Cache {
	sharedTypes.Lock()
	defer sharedTypes.Unlock()
	cache := sharedTypes.cache.Value()
	if cache == nil {
		cache = btf.NewCache()
		sharedTypes.cache = weak.Make(cache)
	}
	return cache
}

// KeepKernelTypes makes all that is loaded until release is called share one reading of the kernel's BTF.
func KeepKernelTypes() (release func()) {
	cache := kernelTypes()
	return func() { runtime.KeepAlive(cache) }
}
