//go:build !crashpoints

package crashpoint

// Reach does nothing in this build.
func Reach(Point) {}
