// Package cache holds everything that the profiler has read and can read
// again: symbols, unwind rules and the runtimes' names. Dropping an entry
// changes the cost of a profile, and never its content.
//
// All tenants share one limit of bytes. A tenant holds an entry from the time
// that it puts or gets it, and an entry's size is split evenly among its
// holders. So libc costs each of its users little, whoever came first, and it
// stays for as long as any of them holds it.
//
// When the cache is full, the tenant that holds the most lets go of something:
// first of its indexes, and then of its other entries, each in the order of
// their last use. A tenant therefore never loses an entry to one that holds
// more, and a small tenant loses entries only by leaving them idle.
package cache
