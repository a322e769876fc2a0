// Package crashpoint lets tests kill the process at a chosen step of a commit. It does nothing
// unless the binary is built with the tag "crashpoints".
package crashpoint

// Point is a step of a commit.
type Point string

// The points, in the order that a change passes them.
const (
	// BeforeCommit: all records and offsets are sent, and the transaction is still open.
	BeforeCommit Point = "before-commit"
	// AfterCommit: Kafka has committed, and no store has heard of it.
	AfterCommit Point = "after-commit"
	// BeforeCheckpoint: HBase holds the entries, and not the checkpoint that covers them.
	BeforeCheckpoint Point = "before-checkpoint"
	// AfterCheckpoint: a store holds both.
	AfterCheckpoint Point = "after-checkpoint"
	// BeforeRepair: a stranded transaction has been found, and is still open on at least one partition.
	BeforeRepair Point = "before-repair"
)
