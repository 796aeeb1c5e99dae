// Command golibrary works under a pprof label, as a program, a plugin or a library for C. It builds with any Go from 1.21.
//
// Work's shapes are "go", "c", "nested", "signal" and "threads". Given another library's Work, it calls that through C.
package main

/*
#cgo CFLAGS: -O2 -fomit-frame-pointer
#include <stdlib.h>
void c_spin(void);
void c_relay(int depth);
void c_signal(int milliseconds);
void c_forward(void *work, int milliseconds);
*/
import "C"

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"syscall"
	"time"
	"unsafe"
)

var (
	sink int
	end  time.Duration
)

func cpuTime() time.Duration {
	const processClock = 2
	var now syscall.Timespec
	_, _, _ = syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, processClock, uintptr(unsafe.Pointer(&now)), 0)
	return time.Duration(now.Nano())
}

//go:noinline
func leaf() {
	for i := 0; i < 200000; i++ {
		sink += i
	}
}

// grow makes the runtime move the goroutine's stack, so that what C has saved of it is stale.
//
//go:noinline
func grow(depth int) byte {
	var room [1024]byte
	if depth > 0 {
		room[depth] = grow(depth - 1)
	}
	return room[sink&1]
}

// Callback is called by c_relay. The innermost works in Go and in C by turns.
//
//export Callback
func Callback(depth C.int) {
	grow(64 / int(depth+1))
	if depth > 0 {
		C.c_relay(depth - 1)
		return
	}
	for cpuTime() < end {
		leaf()
		C.c_spin()
	}
}

// keepThreadsBusy wakes the scheduler and the monitor as often as it can.
func keepThreadsBusy() {
	for cpuTime() < end {
		time.Sleep(20 * time.Microsecond)
		runtime.Gosched()
		C.c_spin()
	}
}

//go:noinline
func work(shape string, next unsafe.Pointer, milliseconds C.int) {
	switch {
	case next != nil:
		C.c_forward(next, milliseconds)
	case shape == "nested":
		C.c_relay(2)
	case shape == "signal":
		C.c_signal(milliseconds)
	case shape == "threads":
		keepThreadsBusy()
	default:
		for cpuTime() < end {
			if shape == "c" {
				C.c_spin()
			} else {
				leaf()
			}
		}
	}
}

// Work uses so much CPU time, with its shape as the label "shape".
//
//export Work
func Work(shape *C.char, milliseconds C.int, next unsafe.Pointer) {
	name := C.GoString(shape)
	end = cpuTime() + time.Duration(milliseconds)*time.Millisecond
	pprof.Do(context.Background(), pprof.Labels("shape", name), func(context.Context) { work(name, next, milliseconds) })
}

// Main takes a shape and milliseconds from the command line.
func Main() {
	milliseconds, _ := strconv.Atoi(os.Args[2])
	Work(C.CString(os.Args[1]), C.int(milliseconds), nil)
}

func main() { Main() }
