// Package operations tests what an operator does with the real binary on real servers: moving a job
// onto semel, watching it, and putting it right.
package operations
