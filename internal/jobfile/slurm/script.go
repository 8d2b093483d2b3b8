package slurm

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/lullpool/lull/internal/jobfile"
)

// Script is a batch script, and what its directives ask for.
type Script struct {
	Text        string
	Interpreter []string
	Settings    []jobfile.Setting // all that submit has a flag for
	Warnings    []string

	Stdin, Stdout, Stderr string // patterns; "" where none was given
	Append                bool
	Export                Export

	wants  wants
	warned map[string]bool
}

// Flags reads the words of a #LULL line.
type Flags func(words []string) ([]jobfile.Setting, error)

// Is reports whether a file's text is meant as a script.
func Is(text string) bool {
	return strings.HasPrefix(strings.TrimSpace(text), "#!") || strings.Contains("\n"+text, "\n#SBATCH") || strings.Contains("\n"+text, "\n#LULL ")
}

// Parse reads a script as jobfile.Read returns it.
func Parse(text string, flags Flags) (*Script, error) {
	first, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	s := &Script{Text: text, warned: map[string]bool{}}
	// As for the kernel, all that follows the program is one argument.
	program, argument, _ := strings.Cut(strings.Join(strings.Fields(strings.TrimPrefix(first, "#!")), " "), " ")
	if !strings.HasPrefix(first, "#!") || program == "" {
		return nil, errors.New("line 1: a script must begin with #! and its interpreter, as in #!/bin/bash")
	}
	if s.Interpreter = []string{program}; argument != "" {
		s.Interpreter = append(s.Interpreter, argument)
	}
	var own []jobfile.Setting
	known, begun := table(sbatchOptions), 0
	for i, line := range strings.Split(text, "\n") {
		number, trimmed := i+1, strings.TrimSpace(line)
		sbatch, isSbatch := strings.CutPrefix(trimmed, "#SBATCH")
		lull, isLull := strings.CutPrefix(trimmed, "#LULL")
		isLull = isLull && strings.IndexFunc(lull, unicode.IsSpace) == 0
		switch {
		case !isSbatch && !isLull:
			if begun == 0 && trimmed != "" && trimmed[0] != '#' {
				begun = number
			} else if begun == 0 && (strings.HasPrefix(line, "#PBS") || strings.HasPrefix(line, "#BSUB")) {
				s.warn("other", number, "#PBS and #BSUB lines are ignored; write them as #SBATCH")
			}
		case begun > 0:
			s.warn("late", number, fmt.Sprintf("directives after the first command, in line %d, are ignored, as by sbatch", begun))
		case line[0] != '#':
			s.warn("indented", number, "an indented directive is ignored, as by sbatch")
		case isSbatch:
			if err := s.directive(sbatch, number, known); err != nil {
				return nil, fmt.Errorf("line %d: %w", number, err)
			}
		default:
			words, err := split(lull)
			var settings []jobfile.Setting
			if err == nil {
				settings, err = flags(words)
			}
			if err != nil {
				return nil, fmt.Errorf("line %d: #LULL: %w", number, err)
			}
			for _, setting := range settings {
				setting.Line = number
				own = append(own, setting)
			}
		}
	}
	s.Settings = jobfile.Override(s.Settings, own)
	return s, nil
}

// warn says a thing once.
func (s *Script) warn(topic string, line int, text string) {
	if !s.warned[topic] {
		s.warned[topic], s.Warnings = true, append(s.Warnings, fmt.Sprintf("line %d: %s", line, text))
	}
}

func (s *Script) directive(text string, line int, known []option) error {
	words, err := split(text)
	if err != nil {
		return err
	}
	options, rest, err := getopt(words, known)
	switch {
	case err != nil:
		return err
	case len(rest) == 0:
	case slices.Contains([]string{"hetjob", "packjob", ":"}, strings.ToLower(rest[0])):
		return fmt.Errorf("%s: %w", rest[0], unsupported("submit each part as a job"))
	case strings.ContainsAny(rest[0], "–—"):
		return fmt.Errorf("%q has a typographic dash; type plain ones", rest[0])
	default:
		return fmt.Errorf("%q is not an option; write --NAME=VALUE with no spaces, quote a value that has some, and put # before a comment", rest[0])
	}
	for _, o := range options {
		if err := s.take(o, line); err != nil {
			return fmt.Errorf("%s: %w", o.as, err)
		}
	}
	return nil
}

// split makes words of a directive as sbatch does: it expands nothing, and any # outside quotes begins a comment.
func split(text string) (words []string, err error) {
	var word strings.Builder
	var quote rune
	var escaped, begun bool
	for _, r := range text + "\n" {
		switch {
		case escaped && r != '\n':
			escaped = false
			word.WriteRune(r)
		case r == '\\':
			escaped, begun = true, true
		case quote != 0 && r == quote:
			quote = 0
		case quote != 0:
			word.WriteRune(r)
		case r == '"' || r == '\'':
			quote, begun = r, true
		case strings.ContainsRune("“”‘’", r):
			return nil, errors.New("it has curly quotes; type straight ones")
		case r == '#' || unicode.IsSpace(r):
			if begun {
				words = append(words, word.String())
			}
			if word.Reset(); r == '#' {
				return words, nil
			}
			begun = false
		default:
			begun = true
			word.WriteRune(r)
		}
	}
	if quote != 0 {
		return nil, fmt.Errorf("a %c is not closed", quote)
	}
	return words, nil
}
