// Package pclntab reads the table of functions that every Go program carries,
// stripped or not. It holds only an index, and reads the rest from the file.
// debug/gosym holds the whole table and an object for each function.
package pclntab
