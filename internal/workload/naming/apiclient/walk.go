package apiclient

import (
	"encoding/json"
	"errors"
	"fmt"
)

// Fields calls visit with each key of the next value, which is an object. visit must read that key's value.
func (s *Stream) Fields(visit func(key string) error) error {
	return s.within('{', func() error {
		key, err := s.token()
		if err != nil {
			return err
		}
		return visit(fmt.Sprint(key))
	})
}

// Items passes each item of the next value, which is an array. The limit is then for one item, and no more is held.
func (s *Stream) Items(visit func(item []byte) error) error {
	var item json.RawMessage
	return s.within('[', func() error {
		if err := s.Next(&item); err != nil {
			return err
		}
		return visit(item)
	})
}

var errShape = errors.New("the reply has another shape than this API's")

func (s *Stream) within(opening json.Delim, each func() error) error {
	if first, err := s.token(); err != nil || first == nil {
		return err
	} else if first != opening {
		return fmt.Errorf("GET %s: %w", s.path, errShape)
	}
	for s.left = s.limit; s.decoder.More(); s.left = s.limit {
		if err := each(); err != nil {
			return err
		}
	}
	_, err := s.token()
	return err
}

func (s *Stream) token() (json.Token, error) {
	s.left = s.limit
	token, err := s.decoder.Token()
	if err != nil {
		return nil, fmt.Errorf("GET %s: %w", s.path, withoutText(err))
	}
	return token, nil
}
