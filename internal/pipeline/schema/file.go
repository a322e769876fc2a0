package schema

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

func readSource(path string) (*source, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxSchemaSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxSchemaSize {
		return nil, fmt.Errorf("%s is larger than %d MiB, the limit for a schema", path, maxSchemaSize>>20)
	}
	return &source{text: string(text)}, nil
}
