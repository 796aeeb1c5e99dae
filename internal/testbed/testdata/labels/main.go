// Command labels works under pprof labels, and builds with any Go from 1.21. It prints "waiting", and reads a byte first.
package main

import (
	"context"
	"fmt"
	"math/rand"
	"os"
	"runtime/pprof"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"
)

var sink int

func cpuTime() time.Duration {
	const processClock = 2
	var now syscall.Timespec
	_, _, _ = syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, processClock, uintptr(unsafe.Pointer(&now)), 0)
	return time.Duration(now.Nano())
}

// due is the CPU time at which the last spin was to end. The next makes up for its being late, so the split is exact.
var due time.Duration

// unit changes with each round, so that no sampling rate keeps step with them.
var unit time.Duration

//go:noinline
func spin(units time.Duration) {
	for due += units * unit; cpuTime() < due; {
		for i := 0; i < 10000; i++ {
			sink += i
		}
	}
}

func under(work func(), labels ...string) {
	pprof.Do(context.Background(), pprof.Labels(labels...), func(context.Context) { work() })
}

//go:noinline
func split() {
	under(func() { spin(15) }, "tenant", "large", "route", "/cart")
	under(func() { spin(5) }, "tenant", "small", "route", "/cart")
}

//go:noinline
func unlabelled() { spin(1) }

//go:noinline
func traced() {
	under(func() { spin(1) }, "trace_id", "0123456789abcdef0123456789abcdef", "span_id", "00f067aa0ba902b7")
}

//go:noinline
func awkward(round int) {
	under(func() { spin(5) }, "request", strconv.Itoa(round), "service.name", "other", "long", strings.Repeat("x", 1000), strings.Repeat("k", 65), "v",
		"a", "1", "b", "2", "c", "3", "d", "4", "e", "5")
}

// crowd works under a thousand labels, for ever.
func crowd() {
	var labels []string
	for i := 0; i < 1000; i++ {
		labels = append(labels, fmt.Sprintf("many%03d", i), "x")
	}
	unit = time.Hour
	under(func() { spin(1000) }, labels...)
}

func main() {
	fmt.Println("waiting")
	_, _ = os.Stdin.Read(make([]byte, 1))
	if os.Args[1] == "crowd" {
		crowd()
	}
	rounds, _ := strconv.Atoi(os.Args[1])
	due = cpuTime()
	for round := 0; round < rounds; round++ {
		unit = 150*time.Microsecond + time.Duration(rand.Intn(300000))
		split()
		unlabelled()
		traced()
		awkward(round)
	}
}
