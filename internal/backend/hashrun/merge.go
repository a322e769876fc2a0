package hashrun

import (
	"bufio"
	"bytes"
	"io"
	"slices"
)

// Visit is given entries in the order of a run. They are valid during the call.
type Visit func(hash uint64, key, value []byte) error

// cursor reads a run from start to end.
type cursor struct {
	shape           Shape
	directory, data *bufio.Reader
	// next is the bucket after the one that buffer holds, and rest the entries that are left of that.
	next         int64
	slot         [slotSize]byte
	buffer, rest []byte

	hash       uint64
	key, value []byte
}

func newCursor(r *Run) *cursor {
	section := func(from, size int64) *bufio.Reader {
		return bufio.NewReaderSize(io.NewSectionReader(r.source, from, size), int(min(size/8, bufferSize/8)))
	}
	return &cursor{shape: r.Shape, directory: section(0, r.DirectorySize()), data: section(r.DirectorySize(), r.Size-r.DirectorySize())}
}

// advance reports false at the end.
func (c *cursor) advance() (bool, error) {
	for ; len(c.rest) == 0; c.next++ {
		if c.next == c.shape.Buckets {
			return false, nil
		}
		if err := c.readBucket(); err != nil {
			return false, err
		}
	}
	c.key, c.value, c.rest = cutEntry(c.rest)
	c.hash = Hash(c.key)
	return true, nil
}

func (c *cursor) readBucket() (err error) {
	if _, err = io.ReadFull(c.directory, c.slot[:]); err != nil {
		return err
	}
	if _, err = c.shape.checked(c.next, c.slot[:]); err != nil {
		return err
	}
	c.buffer = resized(c.buffer, slot(c.slot[:]).size())
	if _, err = io.ReadFull(c.data, c.buffer); err == nil {
		c.rest, err = c.shape.checked(c.next, c.buffer)
	}
	return err
}

// Merge visits each key of some runs once, with its value in the last of them that has it.
func Merge(runs []*Run, visit Visit) error {
	var cursors []*cursor
	for _, r := range slices.Backward(runs) {
		c := newCursor(r)
		if more, err := c.advance(); err != nil {
			return err
		} else if more {
			cursors = append(cursors, c)
		}
	}
	for len(cursors) > 0 {
		first, tied := firstOf(cursors)
		winner := cursors[first]
		if err := visit(winner.hash, winner.key, winner.value); err != nil {
			return err
		}
		last := first
		if tied {
			last = len(cursors) - 1
		}
		// The winner moves last, since the others are compared with its key.
		for i := last; i >= first; i-- {
			if c := cursors[i]; i > first && (c.hash != winner.hash || !bytes.Equal(c.key, winner.key)) {
				continue
			}
			if more, err := cursors[i].advance(); err != nil {
				return err
			} else if !more {
				cursors = slices.Delete(cursors, i, i+1)
			}
		}
	}
	return nil
}

// firstOf picks the earliest cursor that is at the least key. Only if tied may others be there too.
func firstOf(cursors []*cursor) (first int, tied bool) {
	least := cursors[0].hash
	for i, c := range cursors[1:] {
		if c.hash == least {
			if tied = true; bytes.Compare(c.key, cursors[first].key) < 0 {
				first = i + 1
			}
		}
		if c.hash < least {
			first, least = i+1, c.hash
		}
	}
	return first, tied
}
