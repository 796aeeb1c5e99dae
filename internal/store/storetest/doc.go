// Package storetest makes OTLP messages for the tests and benchmarks of the
// store and of what is built on it.
package storetest
