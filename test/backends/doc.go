// Package backends tests what the pyroscope and parca exporters promise alike, against stand-ins for their servers.
package backends
