// Package release checks that each way of installing the distribution profiles the machine.
package release
