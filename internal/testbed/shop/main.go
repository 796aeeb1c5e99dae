// Command shop is a small service with the faults that the walk-throughs find.
//
//	shop ROLE ADDRESS
//
// It serves /debug/pprof at the address, and handles requests of its own making at a steady rate.
package main

import (
	"compress/flate"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	_ "net/http/pprof"
	"os"
	"regexp"
	"runtime"
	"slices"
	"time"
)

type item struct {
	Code  string
	Cents int
}

var (
	codePattern = regexp.MustCompile(`^[A-Z]{3}-\d{1,6}$`)
	basket      []byte
	validate    = codePattern.MatchString
)

// validateAfresh is the regression.
func validateAfresh(code string) bool {
	return regexp.MustCompile(codePattern.String()).MatchString(code)
}

//go:noinline
func decodeBasket() (items []item) {
	if err := json.Unmarshal(basket, &items); err != nil {
		log.Fatal(err)
	}
	return items
}

//go:noinline
func checkOut() {
	items := slices.DeleteFunc(decodeBasket(), func(i item) bool { return !validate(i.Code) })
	_ = json.NewEncoder(io.Discard).Encode(items)
}

//go:noinline
func search() {
	slices.SortFunc(decodeBasket(), func(a, b item) int { return a.Cents - b.Cents })
}

var compressor, _ = flate.NewWriter(io.Discard, flate.BestCompression)

//go:noinline
func renderThumbnails() {
	for range 20 {
		_, _ = compressor.Write(basket)
	}
}

var updates = make(chan []byte)

// subscribe is the leak: nobody ever takes the update.
//
//go:noinline
func subscribe() {
	go notify(make([]byte, 16<<10))
	if runtime.NumGoroutine()%50 == 0 {
		runtime.GC() // the heap profile is as of the last collection
	}
}

//go:noinline
func notify(update []byte) { updates <- update }

func main() {
	var items []item
	for i := range 400 {
		items = append(items, item{fmt.Sprintf("SKU-%d", i), i * 7919 % 1000})
	}
	basket, _ = json.Marshal(items)
	handle := map[string]func(){"checkout-v1": checkOut, "checkout-v2": checkOut, "search": search, "thumbnails": renderThumbnails, "notifier": subscribe}[os.Args[1]]
	if os.Args[1] == "checkout-v2" {
		validate = validateAfresh
	}
	go func() { log.Fatal(http.ListenAndServe(os.Args[2], nil)) }()
	for range time.Tick(13 * time.Millisecond) {
		handle()
	}
}
