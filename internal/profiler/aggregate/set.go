package aggregate

// Set numbers distinct values in the order that they are first seen.
type Set[T comparable] struct {
	Items   []T
	indices map[T]uint32
}

// Index returns a value's place in Items, and adds it if it is new.
func (s *Set[T]) Index(value T) uint32 {
	index, ok := s.indices[value]
	if !ok {
		if s.indices == nil {
			s.indices = map[T]uint32{}
		}
		index = uint32(len(s.Items))
		s.indices[value] = index
		s.Items = append(s.Items, value)
	}
	return index
}

func (s *Set[T]) reset() {
	clear(s.Items) // or it would keep files and targets alive
	s.Items = s.Items[:0]
	clear(s.indices)
}
