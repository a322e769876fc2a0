// Package chaos runs the real binary on real servers, does harm to both, and has the oracle check
// all that comes out. docs/testing.md says how to run it.
package chaos
