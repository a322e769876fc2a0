// Package topology describes what a stream processor does with its records. Package processor runs
// the description on Kafka, and a [Driver] runs it with no server.
//
//	b := topology.New("traffic")
//	passes := topology.From(b, "checkpoints", topology.JSON[Pass]()).EventTime(Pass.At)
//	topology.KeyBy(passes, Pass.Area).
//		Window(topology.Tumbling(10*time.Minute).Grace(5*time.Second)).
//		CountDistinct("cars", Pass.Plate).
//		To("area_counts", topology.JSON[topology.WindowCount]())
//	t, err := b.Build()
//
// The functions given to a topology are called from many goroutines, and again for the same record
// after a crash, so they should have no effects. An error from one makes the record a dead letter.
//
// The package does no I/O, reads no clock and starts no goroutine. Times are kept to the millisecond.
package topology
