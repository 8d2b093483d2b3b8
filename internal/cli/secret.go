package cli

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// readToken takes a token from the flag or the environment, or from the file that either names.
func readToken(token string) (string, error) {
	if token == "" {
		token = os.Getenv("LULL_JOIN")
	}
	if info, err := os.Stat(token); token == "-" || err == nil && !info.IsDir() {
		text, err := readSecret(token)
		if err == nil && len(text) == 0 {
			err = fmt.Errorf("%s is empty; put in it what `lull invite` prints", token)
		}
		return string(text), err
	} else if strings.ContainsRune(token, '/') {
		return "", fmt.Errorf("%s is neither a token nor a file that holds one; give what `lull invite` prints", token)
	}
	return strings.ToValidUTF8(token, "?"), nil
}

// readSecret reads a token or a key from a file, or with - from stdin.
func readSecret(path string) ([]byte, error) {
	f := os.Stdin
	if path != "-" {
		var err error
		if f, err = os.Open(path); err != nil {
			return nil, err
		}
		defer f.Close()
	}
	const longest = 64 << 10
	return io.ReadAll(transform.NewReader(io.LimitReader(f, longest), unicode.BOMOverride(unicode.UTF8.NewDecoder())))
}
