// Command work sorts and hashes twenty calls deep, and writes a byte for each unit of work.
package main

import (
	"crypto/sha256"
	"os"
	"slices"
)

var data [4096]byte

func work() {
	for range 100 {
		for i := range data {
			data[i] += byte(i * 37)
		}
		slices.Sort(data[:])
		data[0] = sha256.Sum256(data[:])[0]
	}
}

//go:noinline
func descend(depth int) {
	if depth > 0 {
		descend(depth - 1)
	} else {
		work()
	}
}

func main() {
	for err := error(nil); err == nil; _, err = os.Stdout.WriteString(".") {
		descend(14)
	}
}
