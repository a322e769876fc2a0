package admin

import "time"

// Query names a key of a stateful step.
type Query struct {
	Step string
	Key  []string
	At   time.Time
}

// KeyState is what a step knows of a key.
type KeyState struct {
	Step string   `json:"step"`
	Key  []string `json:"key"`
}
