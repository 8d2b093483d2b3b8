package slurm

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/rule"
	"github.com/lullpool/lull/internal/spec/jobfile"
)

// Script is a batch script, and what its directives ask for.
type Script struct {
	Text        string
	Interpreter []string
	Settings    []jobfile.Setting // all that submit has a flag for
	Warnings    []string
	Wraps       string            // the shell line that it was made of, if any
	Options     map[string]string // the last value of each of sbatch's, by its long name

	Surroundings
	Warning    model.Warning
	Dependency Dependency // less what is in Settings

	wants   wants
	warned  map[string]bool
	decided map[string]bool // the flags that a directive has spoken of, also with no setting
}

// maxDirectives bounds a script's #SBATCH and #LULL lines.
const maxDirectives = 5000

// Flags reads the words of a #LULL line.
type Flags func(words []string) ([]jobfile.Setting, error)

// Is reports whether a file's text is meant as a script.
func Is(text string) bool {
	return strings.HasPrefix(strings.TrimSpace(text), "#!") || strings.Contains("\n"+text, "\n#SBATCH") || strings.Contains("\n"+text, "\n#LULL ")
}

// Wrapped returns the script that sbatch makes of a --wrap among the options of its command line.
func Wrapped(typed []string) (text string, ok bool) {
	options, _, _ := getopt(typed, table(sbatchOptions)) // Parse tells of any error
	for _, o := range options {
		if o.name == "wrap" {
			text, ok = "#!/bin/sh\n"+o.value+"\n", true
		}
	}
	return text, ok
}

// Parse reads a script as jobfile.Read returns it. typed are sbatch's options from the command line.
func Parse(text string, flags Flags, typed ...string) (*Script, error) {
	first, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	s := &Script{Text: text, Options: map[string]string{}, warned: map[string]bool{}, decided: map[string]bool{}}
	// As for the kernel, all that follows the program is one argument.
	program, argument, _ := strings.Cut(strings.Join(strings.Fields(strings.TrimPrefix(first, "#!")), " "), " ")
	if !strings.HasPrefix(first, "#!") || program == "" {
		return nil, errors.New("line 1: a script must begin with #! and its interpreter, as in #!/bin/bash")
	}
	s.Interpreter = []string{program}
	if argument != "" {
		s.Interpreter = append(s.Interpreter, argument)
	}
	var own []jobfile.Setting
	known, begun, directives := table(sbatchOptions), 0, 0
	for i, line := range strings.Split(text, "\n") {
		number, trimmed := i+1, strings.TrimSpace(line)
		sbatch, isSbatch := strings.CutPrefix(trimmed, "#SBATCH")
		lull, isLull := strings.CutPrefix(trimmed, "#LULL")
		isLull = isLull && strings.IndexFunc(lull, unicode.IsSpace) == 0
		if (isSbatch || isLull) && begun == 0 {
			directives++
		}
		switch {
		case directives > maxDirectives:
			return nil, fmt.Errorf("line %d: the script has more than 5,000 directives, which is the limit; set variables with export in its body", number)
		case !isSbatch && !isLull:
			if begun == 0 && trimmed != "" && trimmed[0] != '#' {
				begun = number
			} else if begun == 0 && (strings.HasPrefix(line, "#PBS") || strings.HasPrefix(line, "#BSUB")) {
				s.warn("other", number, "#PBS and #BSUB lines are ignored; write them as #SBATCH")
			} else if word := misspelt(line); begun == 0 && word != "" {
				s.warn(word, number, word+" is only a comment; did you mean #SBATCH?")
			}
		case begun > 0:
			s.warn("late", number, fmt.Sprintf("directives after the first command, in line %d, are ignored, as by sbatch", begun))
		case line[0] != '#':
			s.warn("indented", number, "an indented directive is ignored, as by sbatch")
		case isSbatch:
			words, err := split(sbatch)
			if err == nil {
				err = s.directive(words, number, known)
			}
			if err != nil {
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
	if err := s.directive(typed, 0, known); err != nil {
		return nil, err
	}
	if len(s.Settings)+len(s.Export.Named)+len(s.Dependency.Conditions) > jobfile.MaxValues {
		return nil, jobfile.ErrValues
	}
	s.countSockets()
	if d := s.Dependency; d.corresponds {
		s.warn("aftercorr", d.Given.Line, "aftercorr is taken as afterok, so no task starts until the whole of the other array has succeeded")
	}
	return s, nil
}

// misspelt returns the first word of a line such as #SBTACH -n 2. One that is commented out, as ##SBATCH is, is meant so.
func misspelt(line string) string {
	words := strings.Fields(line)
	if len(words) < 2 || words[1][0] != '-' || words[0][0] != '#' || strings.IndexFunc(words[0], unicode.IsLetter) != 1 || rule.Nearest(words[0][1:], []string{"SBATCH"}) == "" {
		return ""
	}
	return words[0]
}

// Over returns the script's settings, after those defaults that it says nothing of.
func (s *Script) Over(defaults []jobfile.Setting) []jobfile.Setting {
	exported := map[string]bool{}
	for _, word := range s.Export.Named {
		if name, _, hasValue := strings.Cut(word, "="); hasValue {
			exported[name] = true
		}
	}
	return jobfile.Override(slices.DeleteFunc(slices.Clone(defaults), func(d jobfile.Setting) bool {
		name, _, _ := strings.Cut(d.Value, "=")
		return s.decided[d.Flag] || d.Flag == "env" && exported[name]
	}), s.Settings)
}

// warn says a thing once.
func (s *Script) warn(topic string, line int, text string) {
	if line > 0 {
		text = fmt.Sprintf("line %d: %s", line, text)
	}
	if !s.warned[topic] {
		s.warned[topic], s.Warnings = true, append(s.Warnings, text)
	}
}

func (s *Script) directive(words []string, line int, known []option) error {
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
		s.Options[o.name] = o.value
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
			word.Reset()
			if r == '#' {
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
