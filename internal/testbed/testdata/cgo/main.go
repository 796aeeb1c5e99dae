// Command cgo spends MS milliseconds in C that has no frame pointers, called from a goroutine.
package main

/*
#cgo CFLAGS: -O2 -fomit-frame-pointer
#include <stdlib.h>
#include <time.h>

// Thread-local data of its own moves Go's.
static __thread volatile long calls = 1, spare[5];

static int compare(const void *a, const void *b) { return *(int *)a - *(int *)b; }

void sort_numbers(long milliseconds) {
	int numbers[4096];
	for (clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end; spare[1] = calls++) {
		for (int i = 0; i < 4096; i++)
			numbers[i] = i * 7919 % 4096;
		qsort(numbers, 4096, sizeof(int), compare);
	}
}
*/
import "C"

import (
	"os"
	"strconv"
)

//go:noinline
func callC(milliseconds int) { C.sort_numbers(C.long(milliseconds)) }

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	done := make(chan bool)
	go func() {
		callC(milliseconds)
		done <- true
	}()
	<-done
}
