// Command pprofserver serves the runtime's profiles and godeltaprof's, and
// makes known allocations and contention on request. It prints its address.
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	_ "net/http/pprof"
	"os"
	"runtime"
	"strconv"
	"sync"
	"time"

	_ "github.com/grafana/pyroscope-go/godeltaprof/http/pprof"
)

var sink *[4096]byte

//go:noinline
func allocate(times int) {
	for range times {
		sink = new([4096]byte)
	}
}

// contend blocks on a mutex once.
//
//go:noinline
func contend() {
	var mu sync.Mutex
	mu.Lock()
	time.AfterFunc(2*time.Millisecond, mu.Unlock)
	mu.Lock()
	defer mu.Unlock()
}

func work(_ http.ResponseWriter, r *http.Request) {
	times, _ := strconv.Atoi(r.FormValue("times"))
	allocate(times)
	contend()
	runtime.GC() // which publishes the allocations
}

//go:noinline
func spin() {
	for {
		runtime.Gosched()
	}
}

func main() {
	runtime.MemProfileRate = 1
	runtime.SetBlockProfileRate(1)
	runtime.SetMutexProfileFraction(1)
	http.HandleFunc("/work", work)
	http.HandleFunc("/spin", func(http.ResponseWriter, *http.Request) { go spin() })
	listener, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(listener.Addr())
	log.Fatal(http.Serve(listener, nil))
}
