// Package detach copies a user's values, so that they stay as they are while they wait in a batch.
package detach

import (
	"reflect"
	"sync"
	"unsafe"
)

// maxDepth ends the copy of a map or slice that contains itself. What lies deeper is shared.
const maxDepth = 100

// Copier returns a function that gives a value its own slices and maps, at any depth. If T is a
// pointer, its target is copied too. Other pointers stay as they are, since a program may compare
// them, and so does a struct that has a lock.
func Copier[T any]() func(T) T {
	t := reflect.TypeFor[T]()
	switch {
	case t.Kind() == reflect.Pointer && !hasLock(t.Elem()):
		return func(value T) T {
			if pointer := reflect.ValueOf(&value).Elem(); !pointer.IsNil() {
				pointer.Set(detached(pointer.Elem(), 0).Addr())
			}
			return value
		}
	case shares(t):
		return func(value T) T {
			detach(reflect.ValueOf(&value).Elem(), 0)
			return value
		}
	}
	return func(value T) T { return value }
}

var sharing sync.Map

// shares reports whether a plain copy of the type leaves something to detach.
func shares(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Slice, reflect.Map, reflect.Interface:
		return true
	case reflect.Array:
		return shares(t.Elem())
	case reflect.Struct:
		if known, ok := sharing.Load(t); ok {
			return known == true
		}
		found := false
		for field := range t.Fields() {
			found = found || shares(field.Type)
		}
		found = found && !hasLock(t)
		sharing.Store(t, found)
		return found
	}
	return false
}

// hasLock finds a struct that guards its contents, with a lock or a pointer to one.
func hasLock(t reflect.Type) bool {
	locker := reflect.TypeFor[sync.Locker]()
	if t.Implements(locker) || reflect.PointerTo(t).Implements(locker) {
		return true
	}
	if t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			if hasLock(field.Type) {
				return true
			}
		}
	}
	return false
}

func detached(v reflect.Value, depth int) reflect.Value {
	own := reflect.New(v.Type()).Elem()
	own.Set(v)
	detach(own, depth)
	return own
}

// detach replaces the slices and maps in an addressable value with copies.
func detach(v reflect.Value, depth int) {
	if depth++; depth > maxDepth || !shares(v.Type()) || v.IsZero() {
		return
	}
	switch v.Kind() {
	case reflect.Slice:
		own := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
		reflect.Copy(own, v)
		v.Set(own)
		fallthrough
	case reflect.Array:
		if shares(v.Type().Elem()) {
			for i := range v.Len() {
				detach(v.Index(i), depth)
			}
		}
	case reflect.Map:
		own := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, item := range v.Seq2() {
			own.SetMapIndex(key, detached(item, depth))
		}
		v.Set(own)
	case reflect.Interface:
		if shares(v.Elem().Type()) {
			v.Set(detached(v.Elem(), depth))
		}
	case reflect.Struct:
		for _, field := range v.Fields() {
			// Reflection sets an unexported field only through its address.
			detach(reflect.NewAt(field.Type(), unsafe.Pointer(field.UnsafeAddr())).Elem(), depth)
		}
	}
}
