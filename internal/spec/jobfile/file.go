package jobfile

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/text"
)

const (
	// maxFile bounds a job file, since a script travels with its command.
	maxFile = model.MiB
	// maxGraph bounds one that may describe thousands of jobs.
	maxGraph = 16 * model.MiB
)

// MaxValues bounds the settings that a file gives one job.
const MaxValues = 10_000

// ErrValues says that there are more.
var ErrValues = errors.New("the job has more than 10,000 values, which is the limit; name a directory in place of its files, or put the data in a file")

// Read returns a job file's text, with LF line ends and no byte order mark.
func Read(from io.Reader) (string, error) { return read(from, maxFile) }

// ReadGraph is Read for a job.toml, which may be larger.
func ReadGraph(from io.Reader) (string, error) { return read(from, maxGraph) }

func read(from io.Reader, limit model.Bytes) (string, error) {
	file, err := text.Read(from, int(limit))
	switch {
	case errors.Is(err, text.ErrTooLong):
		return "", fmt.Errorf("it is over %s, the limit for a job file; put its data in another file", limit)
	case err != nil:
		return "", err
	case strings.Contains(file, "\x00"):
		return "", errors.New("it has a NUL byte, so it is not text; save it as UTF-8, or to run a program leave -f out")
	case strings.TrimSpace(file) == "":
		return "", errors.New("it is empty")
	}
	return file, nil
}

// Setting gives one of submit's flags a value.
type Setting struct {
	Flag, Value string
	Line        int    // 0 on the command line
	As          string // the key or option that was written
}

// Fault words an error in a setting.
func (s Setting) Fault(err error) error {
	if s.Line == 0 {
		return fmt.Errorf("%s: %w", s.As, err)
	}
	return fmt.Errorf("line %d: %s: %w", s.Line, s.As, err)
}

// The flags whose values add up over a file and its overrides, and those of which a job has one.
var (
	adding    = []string{"env", "in", "out", "mount", "cache", "needs", "append", "fact", "require"}
	itemFlags = []string{"array", "each-line", "each-file"}
)

// Override returns base with over in its place, flag by flag.
func Override(base, over []Setting) []Setting {
	replaced := map[string]bool{}
	for _, o := range over {
		replaced[o.Flag] = !slices.Contains(adding, o.Flag)
		if slices.Contains(itemFlags, o.Flag) {
			for _, flag := range itemFlags {
				replaced[flag] = true
			}
		}
	}
	return append(slices.DeleteFunc(slices.Clone(base), func(b Setting) bool { return replaced[b.Flag] }), over...)
}

// Names splits the value of a flag that takes names.
func Names(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
}

// Waits reports whether a setting names jobs to wait for.
func (s Setting) Waits() bool { return s.Flag == "after" || s.Flag == "after-any" }

// Refers reports whether a setting names other jobs.
func (s Setting) Refers() bool {
	return s.Waits() || s.Flag == "together-with" || s.Flag == "apart-from"
}
