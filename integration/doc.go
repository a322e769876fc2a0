// Package integration tests the real binary on real servers. docs/testing.md says how to run it.
package integration
