package machine

import (
	"errors"
	"fmt"
	"strings"
)

// Finding is one thing that the profiler needs or can use.
type Finding struct {
	Subject string
	// Detail says what was found, or what is missing and how to supply it.
	Detail string
	// Cost is what the lack costs. It is empty if nothing is lacking.
	Cost string
}

// noProfiles is the cost of a lack that stops the receiver.
const noProfiles = "no profiles"

// Fatal reports whether the receiver cannot start.
func (f Finding) Fatal() bool { return f.Cost == noProfiles }

func (f Finding) String() string {
	if f.Cost == "" || f.Fatal() {
		return f.Subject + ": " + f.Detail
	}
	return fmt.Sprintf("%s: %s. Until then, %s", f.Subject, f.Detail, f.Cost)
}

// Findings is a machine's list of them.
type Findings []Finding

// Err names every fatal lack in one message, or is nil.
func (fs Findings) Err() error {
	var fatal []string
	for _, f := range fs {
		if f.Fatal() {
			fatal = append(fatal, f.String())
		}
	}
	if len(fatal) == 0 {
		return nil
	}
	return errors.New("cannot profile this machine: " + strings.Join(fatal, "; "))
}

func (fs *Findings) add(subject, found string, lack error, cost string) {
	if lack == nil {
		*fs = append(*fs, Finding{Subject: subject, Detail: found})
	} else {
		*fs = append(*fs, Finding{Subject: subject, Detail: lack.Error(), Cost: cost})
	}
}
