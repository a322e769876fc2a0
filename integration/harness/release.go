package harness

import (
	"os/exec"
	"path/filepath"
	"slices"
)

// BinaryAt builds semel as it was at an earlier commit, which the repository must have.
func BinaryAt(t T, commit string) string {
	t.Helper()
	dir := t.TempDir()
	archive, path := filepath.Join(dir, "source.tar"), filepath.Join(dir, "semel-"+commit)
	for _, call := range [][]string{
		{"git", "-C", Root(t), "archive", "-o", archive, commit},
		{"tar", "-xf", archive},
		// The dependencies come from the build cache. Not optimizing the rest saves most of the time.
		slices.Concat([]string{"go", "build", "-gcflags=" + module + "/...=-N -l"}, buildArguments("", path)),
	} {
		cmd := exec.Command(call[0], call[1:]...)
		cmd.Dir = dir
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("building semel at %s, which needs a clone with its history: %v: %v\n%s", commit, call, err, output)
		}
	}
	return path
}
