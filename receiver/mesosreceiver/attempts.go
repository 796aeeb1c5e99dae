package mesosreceiver

// maxBackoff is the most intervals between two tries.
const maxBackoff = 8

// attempts spaces out one kind of request to one server while that fails.
type attempts struct {
	// backoff is zero while it works, and skip is the intervals left to sit out.
	backoff, skip int
}

func (a *attempts) failing() bool { return a.backoff > 0 }

// due is asked once in an interval.
func (a *attempts) due() bool {
	if a.skip > 0 {
		a.skip--
		return false
	}
	return true
}

// record reports whether the request has just begun or ceased to fail.
func (a *attempts) record(err error) (changed bool) {
	changed = a.failing() != (err != nil)
	if err == nil {
		*a = attempts{}
	} else {
		a.backoff = min(max(2*a.backoff, 1), maxBackoff)
		a.skip = a.backoff - 1
	}
	return changed
}
