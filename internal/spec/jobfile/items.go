// Package jobfile reads what people write about a job: lists, globs, command templates,
// grants, and the settings that a job file gives submit's flags.
package jobfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/text"
)

// Items is a job's list, as its home stores it: each item followed by a NUL.
type Items struct {
	// Blocks hold whole items. One growing slice would take several times the list's size.
	Blocks [][]byte
	Count  int
	// Padded is the number of the first line that starts or ends with a space, which is hard to see and seldom meant.
	Padded int
	size   int
}

const blockSize = 1 << 20

// Add appends an item, unless the list would then be past its limits.
func (l *Items) Add(item []byte) error {
	size := len(item) + 1
	switch {
	case l.Count == model.MaxTasks:
		return errors.New("it has more than 10 million items, the limit for one job; split it")
	case l.size+size > int(model.MaxItems):
		return fmt.Errorf("it is longer than %s, the limit for one job; split it", model.MaxItems)
	case l.Count == 0:
		l.Blocks = [][]byte{nil} // most lists are short, so the first block grows as needed
	case len(l.Blocks[len(l.Blocks)-1])+size > blockSize:
		l.Blocks = append(l.Blocks, make([]byte, 0, blockSize))
	}
	last := &l.Blocks[len(l.Blocks)-1]
	*last = append(append(*last, item...), 0)
	l.Count++
	l.size += size
	return nil
}

// All yields the items in order.
func (l *Items) All() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, block := range l.Blocks {
			for item := range bytes.SplitSeq(block[:len(block)-1], []byte{0}) {
				if !yield(string(item)) {
					return
				}
			}
		}
	}
}

// maxBlank ends an endless list of blank lines, and lets the longest list be double-spaced.
const maxBlank = 16 * model.MiB

// Lines returns an item for each line that isn't blank. Without a byte order
// mark the bytes stay as they are, since file names need not be UTF-8.
func Lines(r io.Reader) (Items, error) {
	var items Items
	lines := bufio.NewScanner(text.NewReader(r))
	lines.Buffer(nil, int(model.MaxItem)+len("\r\n"))
	lines.Split(anyLineEnd)
	number, blank := 1, 0
	for ; lines.Scan() && len(lines.Bytes()) <= int(model.MaxItem); number++ {
		line := lines.Bytes()
		if bytes.IndexByte(line, 0) >= 0 {
			return items, fmt.Errorf("line %d has a NUL byte, so this is not a list of lines; save it as UTF-8 text, one item a line", number)
		}
		if len(bytes.TrimSpace(line)) == 0 {
			blank += len(line) + 1
			if blank > int(maxBlank) {
				return items, fmt.Errorf("it has over %s of blank lines, which is the limit; give one item a line", maxBlank)
			}
			continue
		}
		if err := items.Add(line); err != nil {
			return items, err
		}
		if items.Padded == 0 && (line[0] == ' ' || line[len(line)-1] == ' ') {
			items.Padded = number
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong) || len(lines.Bytes()) > int(model.MaxItem):
		return items, fmt.Errorf("line %d is longer than %s, the limit for an item; put its data in a file, and list the file", number, model.MaxItem)
	case err == nil && items.Count == 0:
		return items, noItems("it has no lines but blank ones; give one item a line")
	default:
		return items, err
	}
}

// anyLineEnd splits at LF, CRLF or CR.
func anyLineEnd(data []byte, atEOF bool) (advance int, line []byte, err error) {
	i := bytes.IndexAny(data, "\r\n")
	switch {
	case i < 0 && atEOF && len(data) > 0:
		return len(data), data, nil
	case i < 0 || i == len(data)-1 && data[i] == '\r' && !atEOF:
		return 0, nil, nil
	case bytes.HasPrefix(data[i:], []byte("\r\n")):
		return i + 2, data[:i], nil
	}
	return i + 1, data[:i], nil
}

const maxBraces = 12

func matchesNothing(pattern string) error {
	return noItems(fmt.Sprintf("%q matches nothing; check it with ls, from this directory", pattern))
}

func checkBraces(pattern string) error {
	if strings.Count(pattern, "{") > maxBraces {
		return fmt.Errorf("the glob has more than %d braces, each of which multiplies the search; list the files, and use --each-line", maxBraces)
	}
	return nil
}

// Files returns an item for each path that a pattern matches, sorted within each
// pattern. As in a shell, * skips hidden names; ** crosses directories. If one matches nothing, the others' items come with ErrNoItems.
func Files(patterns []string) (items Items, unmatched error) {
	seen := map[string]bool{}
	for _, pattern := range patterns {
		if err := checkBraces(pattern); err != nil {
			return items, err
		}
		paths, err := doublestar.FilepathGlob(pattern, doublestar.WithNoHidden(), doublestar.WithNoFollow())
		if _, statErr := os.Lstat(pattern); statErr == nil && len(paths) == 0 {
			paths, err = []string{pattern}, nil // a plain name, with brackets or the like in it
		}
		if err != nil {
			return items, fmt.Errorf("%q is not a glob: %w; check its brackets and braces", pattern, err)
		}
		if len(paths) == 0 && unmatched == nil {
			unmatched = matchesNothing(pattern)
		}
		slices.Sort(paths)
		for _, path := range paths {
			if !seen[path] {
				if err := items.Add([]byte(path)); err != nil {
					return items, err
				}
			}
			seen[path] = true
		}
	}
	return items, unmatched
}
