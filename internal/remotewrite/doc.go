// Package remotewrite is what the pyroscope and parca exporters have in common.
//
// It converts a message as it arrives, and puts finished requests in
// exporterhelper's queue, one by one. A backend stores a request whole or not at
// all, so no retry repeats a part that got through, even after a restart. The
// queue's size in bytes is then also what it holds in memory.
package remotewrite
