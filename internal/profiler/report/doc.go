// Package report turns an interval's table into OTLP profiles: it names each
// distinct frame once, and writes one resource per target, in messages of bounded size.
package report
