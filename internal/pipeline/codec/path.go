package codec

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const maxPathLength = 32

// Path names a field: one name for each object on the way to it. A name such as items[0] stands for an
// array's element, unless the object has a member that is called just that.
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
	outer, inner := p.hops(), other.hops()
	return len(outer) <= len(inner) && slices.Equal(outer, inner[:len(outer)])
}

// HasIndex reports whether the path leads through an array.
func (p Path) HasIndex() bool { return len(p.hops()) > len(p) }

// hop is the way to an object's member or, if the index is not negative, to an array's element.
type hop struct {
	name  string
	index int
}

var indexedName = regexp.MustCompile(`^(.+?)((?:\[\d{1,9}\])+)$`)

func (p Path) hops() (hops []hop) {
	for _, name := range p {
		parts := indexedName.FindStringSubmatch(name)
		if parts == nil {
			hops = append(hops, hop{name: name, index: -1})
			continue
		}
		hops = append(hops, hop{name: parts[1], index: -1})
		for digits := range strings.SplitSeq(strings.Trim(parts[2], "[]"), "][") {
			index, _ := strconv.Atoi(digits) // The pattern admits only numbers.
			hops = append(hops, hop{index: index})
		}
	}
	return hops
}

// foundIn returns the path as an object has it, if some of its dots are part of names there.
func (p Path) foundIn(object []byte) Path {
	members := Members(object)
	for taken := 1; taken <= len(p); taken++ {
		name := strings.Join(p[:taken], ".")
		if member, found := members[name]; found && taken == len(p) {
			return Path{name}
		} else if found {
			if rest := p[taken:].foundIn(member); rest != nil {
				return append(Path{name}, rest...)
			}
		}
	}
	return nil
}
