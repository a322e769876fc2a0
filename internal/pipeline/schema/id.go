package schema

import (
	"encoding/binary"
	"fmt"
	"strconv"
)

// schemaID names a schema in a registry, by its number or its GUID.
type schemaID struct {
	number int32
	guid   [16]byte
	isGUID bool
}

// cutID reads a zero byte and a number, or a one and a GUID.
func cutID(data []byte) (id schemaID, rest []byte, ok bool) {
	switch {
	case len(data) > 4 && data[0] == 0:
		// A registry answers an id past 31 bits as it does a wrong URL, which would stall the task.
		id.number = int32(binary.BigEndian.Uint32(data[1:]))
		return id, data[5:], id.number >= 0
	case len(data) > len(id.guid) && data[0] == 1:
		return schemaID{guid: [16]byte(data[1:]), isGUID: true}, data[1+len(id.guid):], true
	}
	return id, nil, false
}

func (id schemaID) String() string {
	if g := id.guid; id.isGUID {
		return fmt.Sprintf("%x-%x-%x-%x-%x", g[:4], g[4:6], g[6:8], g[8:10], g[10:])
	}
	return strconv.Itoa(int(id.number))
}
