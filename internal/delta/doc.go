// Package delta turns cumulative OTLP profiles into deltas. For each series it
// remembers one hash and one value per sample, and no stack: a cumulative
// profile repeats every stack that it has ever had, so the next one supplies them.
package delta
