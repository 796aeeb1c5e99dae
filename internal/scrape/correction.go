package scrape

import "fmt"

// Reason is a kind of change to an answer.
type Reason string

// The reasons.
const (
	LabelRenamed    Reason = "label_renamed"
	LabelDropped    Reason = "label_dropped"
	TypeRenamed     Reason = "type_renamed"
	TypeDropped     Reason = "type_dropped"
	NegativeDropped Reason = "negative_dropped"
	CommentDropped  Reason = "comment_dropped"
	DurationCut     Reason = "duration_cut"
)

// Correction is all the changes of one kind to one answer. Detail describes the first, as a clause.
type Correction struct {
	Reason Reason
	Count  int
	Detail string
}

func (m *message) correct(reason Reason, count int, format string, arguments ...any) {
	m.hasUnused = true
	for i := range m.corrections {
		if m.corrections[i].Reason == reason {
			m.corrections[i].Count += count
			return
		}
	}
	m.corrections = append(m.corrections, Correction{reason, count, fmt.Sprintf(format, arguments...)})
}
