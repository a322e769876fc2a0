package codec

import "slices"

// Shape writes JSON objects that have fixed fields, nested as their paths say.
type Shape struct {
	// cells is the object's text, cut where the values go.
	cells []cell
	end   []byte
}

type cell struct {
	before []byte
	value  int
}

// NewShape takes paths of which none covers another. Fields keep their order, except that those of
// one nested object are brought together.
func NewShape(paths []Path) *Shape {
	values := make([]int, len(paths))
	for i := range values {
		values[i] = i
	}
	s := new(Shape)
	s.addObject(paths, values, 0)
	return s
}

func (s *Shape) addObject(paths []Path, values []int, depth int) {
	s.end = append(s.end, '{')
	for len(values) > 0 {
		first := paths[values[0]]
		named := func(value int) bool { return paths[value][depth] == first[depth] }
		s.end = append(AppendString(s.end, []byte(first[depth])), ':')
		if len(first) == depth+1 {
			s.cells, s.end = append(s.cells, cell{s.end, values[0]}), nil
		} else {
			s.addObject(paths, slices.DeleteFunc(slices.Clone(values), func(value int) bool { return !named(value) }), depth+1)
		}
		if values = slices.DeleteFunc(values, named); len(values) > 0 {
			s.end = append(s.end, ',')
		}
	}
	s.end = append(s.end, '}')
}

// Append adds an object to dst. The function adds the JSON value of the path with the given index.
func (s *Shape) Append(dst []byte, value func(dst []byte, index int) []byte) []byte {
	for _, c := range s.cells {
		dst = value(append(dst, c.before...), c.value)
	}
	return append(dst, s.end...)
}
