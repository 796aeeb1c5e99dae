// Package parca is a client of Parca's profile store and debuginfo services.
package parca
