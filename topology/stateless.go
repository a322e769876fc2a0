package topology

import (
	"slices"
	"strconv"

	"github.com/semel/semel/internal/engine/flow"
)

// siteOf names a stateless step in a message: by its label, or else by the step before it.
func siteOf(n, before *node) *flow.Site {
	if n.label != "" {
		return &flow.Site{Name: n.kind + " " + strconv.Quote(n.label)}
	}
	return &flow.Site{Name: "the " + n.kind + " after " + before.title()}
}

// Filter keeps the values for which keep is true.
func (s *Stream[T]) Filter(keep func(T) bool) *Stream[T] {
	out := s.TryFilter(func(_ Info, value T) (bool, error) { return keep(value), nil })
	s.b.require(keep != nil, out.node, "it needs a function")
	return out
}

// TryFilter is Filter with a function that can fail.
func (s *Stream[T]) TryFilter(keep func(Info, T) (bool, error)) *Stream[T] {
	out := s.passes(derive[T, T](s, "filter", ""))
	s.b.require(keep != nil, out.node, "it needs a function")
	s.consume(func(t *flow.Task, at flow.Place) flow.Receiver[T] {
		next, site := out.attach(t, at), siteOf(out.node, s.node)
		leavesStaleRows := s.hasEarly && out.node.feedsRows
		return func(e *flow.Element, value T) {
			kept := true
			err := t.Try(site, e, func() (err error) {
				if !e.Tombstone {
					kept, err = keep(infoOf(e, t.Now), value)
				}
				return err
			})
			if err != nil {
				t.Refuse(e, flow.Expression, err)
			} else if kept {
				next(e, value)
			} else if leavesStaleRows {
				leavesStaleRows = false // once is enough
				t.Warn(site.Name + " dropped a result, so its row keeps any earlier one; to delete the row, give ToResults a Codec.Deletes in place of the filter")
			}
		}
	})
	return out
}

// Map replaces each value. The record keeps its event time, Kafka key and headers.
func Map[In, Out any](s *Stream[In], convert func(In) Out) *Stream[Out] {
	out := TryMap(s, func(_ Info, value In) (Out, error) { return convert(value), nil })
	s.b.require(convert != nil, out.node, "it needs a function")
	return out
}

// TryMap is Map with a function that can fail.
func TryMap[In, Out any](s *Stream[In], convert func(Info, In) (Out, error)) *Stream[Out] {
	out := derive[In, Out](s, "map", "")
	s.b.require(convert != nil, out.node, "it needs a function")
	s.consume(func(t *flow.Task, at flow.Place) flow.Receiver[In] {
		next, site := out.attach(t, at), siteOf(out.node, s.node)
		return func(e *flow.Element, value In) {
			var converted Out
			err := t.Try(site, e, func() (err error) {
				if !e.Tombstone {
					converted, err = convert(infoOf(e, t.Now), value)
				}
				return err
			})
			if err != nil {
				t.Refuse(e, flow.Expression, err)
			} else {
				next(e, converted)
			}
		}
	})
	return out
}

// FlatMap replaces each value with any number of others.
func FlatMap[In, Out any](s *Stream[In], expand func(In) []Out) *Stream[Out] {
	out := TryFlatMap(s, func(_ Info, value In) ([]Out, error) { return expand(value), nil })
	s.b.require(expand != nil, out.node, "it needs a function")
	return out
}

// TryFlatMap is FlatMap with a function that can fail.
func TryFlatMap[In, Out any](s *Stream[In], expand func(Info, In) ([]Out, error)) *Stream[Out] {
	out := derive[In, Out](s, "flat-map", "")
	s.b.require(expand != nil, out.node, "it needs a function")
	s.consume(func(t *flow.Task, at flow.Place) flow.Receiver[In] {
		next, site := out.attach(t, at), siteOf(out.node, s.node)
		return func(e *flow.Element, value In) {
			if e.Tombstone {
				next(e, *new(Out))
				return
			}
			var items []Out
			err := t.Try(site, e, func() (err error) {
				items, err = expand(infoOf(e, t.Now), value)
				return err
			})
			if err != nil {
				t.Refuse(e, flow.Expression, err)
				return
			}
			for _, item := range items {
				next(e, item)
			}
		}
	})
	return out
}

// Branch sends each value to the stream of the first condition that it meets. It returns one stream
// more than there are conditions: the last has the rest, and may be left unused.
func (s *Stream[T]) Branch(conditions ...func(T) bool) []*Stream[T] {
	conditions = slices.Clone(conditions)
	branches := make([]*Stream[T], len(conditions)+1)
	for i, condition := range conditions {
		branches[i] = s.passes(derive[T, T](s, "branch", strconv.Itoa(i+1)))
		s.b.require(condition != nil, branches[i].node, "it needs a function")
	}
	rest := s.passes(derive[T, T](s, "branch", "rest"))
	s.b.require(len(conditions) > 0, rest.node, "Branch needs a condition")
	rest.node.mayEnd, branches[len(conditions)] = true, rest
	s.consume(func(t *flow.Task, at flow.Place) flow.Receiver[T] {
		next := make([]flow.Receiver[T], len(branches))
		for i, branch := range branches {
			next[i] = branch.attach(t, at)
		}
		site := &flow.Site{Name: "the branch after " + s.node.title()}
		return func(e *flow.Element, value T) {
			if e.Tombstone {
				for _, receive := range next {
					receive(e, value)
				}
				return
			}
			i := 0
			err := t.Try(site, e, func() error {
				for i < len(conditions) && !conditions[i](value) {
					i++
				}
				return nil
			})
			if err != nil {
				t.Refuse(e, flow.Expression, err)
			} else {
				next[i](e, value)
			}
		}
	})
	return branches
}
