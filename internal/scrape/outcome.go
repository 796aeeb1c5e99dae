package scrape

import (
	"errors"
	"fmt"
)

// Outcome is how a scrape ended.
type Outcome string

// The outcomes. Overloaded and ExportFailed are no fault of the target.
const (
	OK           Outcome = "ok"
	Unreachable  Outcome = "unreachable"
	TimedOut     Outcome = "timeout"
	BadStatus    Outcome = "bad_status"
	Redirected   Outcome = "redirected"
	TooLarge     Outcome = "too_large"
	Invalid      Outcome = "invalid"
	Overloaded   Outcome = "overloaded"
	ExportFailed Outcome = "export_failed"
)

type failure struct {
	error
	outcome Outcome
}

func fail(outcome Outcome, format string, arguments ...any) error {
	return failure{fmt.Errorf(format, arguments...), outcome}
}

func outcomeOf(err error) Outcome {
	if f, ok := errors.AsType[failure](err); ok {
		return f.outcome
	}
	return OK
}
