// Package fetch lets the walk of a sample use a tenant's files, /proc entries and
// memory without ever waiting for them.
//
// Code that needs such a read asks for it with [Get], and is written as if that
// were an ordinary call. The first time, Get only notes the request and returns
// [ErrPending]. The caller gives up at once, and changes nothing. The sample
// then joins its tenant's queue in a [Backlog], whose goroutine makes the read
// and runs the walk again from its start. This time Get returns the result.
//
// So walks run one at a time under one lock, and need no locks of their own,
// while reads run outside it, and a read that hangs delays only its own tenant.
package fetch
