// Package stacks turns samples into stacks without keeping the reader waiting.
//
// A sample whose files, rules and names are known is walked where it lies in the
// ring. Any other is copied to its tenant's backlog, and is delivered once what
// it needs has been read, or with marks if its tenant keeps it waiting too long.
// Either way it goes into the [Batch] that it was given with.
package stacks
