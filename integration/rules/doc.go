// Package rules shows that the simulation can fail: it breaks each rule of the protocol in a copy
// of the source, which only the compiler sees, and expects a wrong run.
package rules
