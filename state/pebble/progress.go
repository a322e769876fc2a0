package pebble

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

// Progress returns the changelog offset that a partition has reached. It needs no Open, so it works
// while another process holds the directory. The figure is for display: a crash can leave it off.
func (s *Store) Progress(partition int32) (int64, error) {
	text, err := os.ReadFile(s.progressFile(partition))
	if err != nil {
		return 0, s.named(err)
	}
	offset, err := strconv.ParseInt(string(text), 10, 64)
	return offset, s.named(err)
}

// Exists reports whether the store has been opened on this disk before.
func (s *Store) Exists() bool {
	_, err := os.Stat(s.dir)
	return err == nil
}

// publishProgress overwrites in place, at one width, so that a reader never finds the file short.
func (s *Store) publishProgress(partition int32, offset int64) {
	if file, err := os.OpenFile(s.progressFile(partition), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_, _ = fmt.Fprintf(file, "%019d", offset)
		_ = file.Close()
	}
}

func (s *Store) progressFile(partition int32) string {
	return filepath.Join(s.dir, fmt.Sprint("progress-", partition))
}
