package codec

import (
	"errors"
	"slices"
	"strings"
)

const maxPathLength = 32

// Path names a field: one name for each object on the way to it.
type Path []string

// ParsePath splits a dotted path. A backslash makes the dot after it part of a name.
func ParsePath(dotted string) (Path, error) {
	var path Path
	continued := false
	for name := range strings.SplitSeq(dotted, ".") {
		if continued {
			last := &path[len(path)-1]
			*last = strings.TrimSuffix(*last, `\`) + "." + name
		} else {
			path = append(path, name)
		}
		continued = strings.HasSuffix(name, `\`)
	}
	if slices.Contains(path, "") {
		return nil, errors.New("it has an empty name")
	}
	if len(path) > maxPathLength {
		return nil, errors.New("it is more than 32 names long")
	}
	return path, nil
}

func (p Path) String() string {
	names := make([]string, len(p))
	for i, name := range p {
		names[i] = strings.ReplaceAll(name, ".", `\.`)
	}
	return strings.Join(names, ".")
}

// Covers reports whether other is this field, or lies inside it.
func (p Path) Covers(other Path) bool {
	return len(p) <= len(other) && slices.Equal(p, other[:len(p)])
}
