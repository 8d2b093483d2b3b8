package condor

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/lullpool/lull/internal/core/rule"
)

// Limits on macros, since a few short ones can stand for any amount of text.
const (
	maxValue = 1 << 20
	// maxSteps bounds the macros in one value, and maxWork those in all that is submitted, with a step for each 64 bytes of text.
	maxSteps = 100_000
	maxWork  = 50_000_000
)

// place is where something was written. Its file is "" for the one that was submitted.
type place struct {
	file string
	line int
}

// about returns the place and a name, as messages begin.
func (p place) about(name string) string {
	if p.line > 0 {
		name = fmt.Sprintf("line %d: %s", p.line, name)
	}
	if p.file != "" {
		name = p.file + ": " + name
	}
	return name
}

func (p place) errorf(format string, args ...any) error {
	return errors.New(p.about(fmt.Sprintf(format, args...)))
}

// A macro is a line NAME = VALUE. Commands are macros that submission looks up.
type macro struct {
	place
	name, value string
	used        bool
	literal     bool // its value is not expanded
}

func (m *macro) fault(err error) error { return m.errorf("%s: %v", m.name, err) }

// macros are those of one submit description.
type macros struct {
	*reader
	defined map[string]*macro // by their keys
	live    map[string]*macro // a queue statement's variables, and the numbers of its job
	random  *rand.Rand
	depth   int
	steps   int
}

// keyOf makes one name of the spellings +Name, MY.Name and my.name.
func keyOf(name string) string {
	if rest, ok := strings.CutPrefix(name, "+"); ok {
		name = "my." + rest
	}
	return strings.ToLower(name)
}

func isName(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return !isLetter(r) && r != '.' && (r < '0' || r > '9') })
}

func isLetter(r rune) bool { return r == '_' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' }

// define sets a macro. Where it names itself it means its old value; all others are looked up when it is used.
func (m *macros) define(at place, name, value string) error {
	key, old := keyOf(name), ""
	if before := m.defined[key]; before != nil {
		old = before.value
	}
	var text strings.Builder
	for rest := value; ; {
		before, after, found := strings.Cut(rest, "$(")
		text.WriteString(before)
		if !found {
			break
		}
		end := closing(after)
		self, fallback, _ := strings.Cut(after[:max(end, 0)], ":")
		switch {
		case end < 0 || !strings.EqualFold(self, key):
			text.WriteString("$(")
			rest = after
		case old == "":
			rest = after[end+1:]
			text.WriteString(fallback)
		default:
			rest = after[end+1:]
			text.WriteString(old)
		}
		if err := m.spend(1 + max(end, len(old))/64); err != nil || text.Len() > maxValue {
			return at.errorf("%s: %v", name, errTooMuch)
		}
	}
	m.defined[key] = &macro{place: at, name: name, value: text.String()}
	return nil
}

// closing returns the index of the bracket that closes one just before text, or -1.
func closing(text string) int {
	depth := 0
	for i := range min(len(text), maxExpression) {
		switch text[i] {
		case '(':
			depth++
		case ')':
			depth--
		}
		if depth < 0 {
			return i
		}
	}
	return -1
}

var errTooMuch = errors.New("its macros stand for too much; the limits are 1 MiB and 100,000 macros in a value, and 50 million in all")

func (m *macros) find(name string) *macro {
	key := strings.ToLower(name)
	if found := m.live[key]; found != nil {
		return found
	}
	return m.defined[key]
}

// value returns a macro's, expanded. One that isn't defined is empty.
func (m *macros) value(name string) (string, error) {
	found := m.find(name)
	if found == nil {
		return "", nil
	}
	if found.used = true; found.literal {
		return found.value, nil
	}
	return m.expand(found.value)
}

// expand replaces the macros in a text. What only looks like one, such as a shell's $(ls -l), stays.
func (m *macros) expand(text string) (string, error) {
	if !strings.Contains(text, "$") {
		return text, nil
	}
	switch m.depth {
	case 0:
		m.steps = 0
	case maxNesting:
		return "", fmt.Errorf("its macros are nested more than %d deep; does one lead back to itself?", maxNesting)
	}
	m.depth++
	defer func() { m.depth-- }()
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "$")
		out.WriteString(before)
		if !found {
			return out.String(), nil
		}
		value, length, err := m.reference(after)
		if err != nil {
			return "", err
		}
		out.WriteString(value)
		text = after[length:]
		if m.steps++; m.spend(1+len(value)/64) != nil || m.steps > maxSteps || out.Len() > maxValue {
			return "", errTooMuch
		}
	}
}

// reference returns what a $ stands for, and how much of the text after it belongs to it.
func (m *macros) reference(text string) (value string, length int, err error) {
	open := strings.IndexFunc(text, func(r rune) bool { return !isLetter(r) })
	if strings.HasPrefix(text, "$(") {
		open = 1
	}
	if open < 0 || text[open] != '(' {
		return "$", 0, nil
	}
	end := closing(text[open+1:])
	if end < 0 {
		return "$", 0, m.spend(maxExpression / 64)
	}
	function, body := text[:open], text[open+1:open+1+end]
	var known bool
	if function == "" {
		value, known, err = m.plain(body)
	} else {
		value, known, err = m.call(function, body)
	}
	if !known && err == nil {
		return "$", 0, m.spend(end / 64)
	}
	return value, open + end + 2, err
}

// suspect warns of a macro that is not defined, if it looks like a slip for a variable of the queue statement.
func (m *macros) suspect(name string) {
	if m.suspected[name] || len(m.live) == 0 || m.spend(1000*len(m.live)) != nil {
		return
	}
	m.suspected[name] = true
	var names []string
	for key, variable := range m.live {
		names = append(names, cmp.Or(variable.name, key))
	}
	if near := rule.Nearest(name, names); near != "" {
		m.warn(m.find(near).place, fmt.Sprintf("$(%s) is not defined, so it is empty; did you mean $(%s)?", name, near))
	}
}

// plain expands the NAME or NAME:DEFAULT in a $().
func (m *macros) plain(body string) (value string, known bool, err error) {
	name, fallback, _ := strings.Cut(body, ":")
	if name, err = m.expand(name); err != nil || name != "" && !isName(name) {
		return "", false, err
	} else if strings.EqualFold(name, "dollar") {
		return "$", true, nil
	}
	if name == body && m.find(name) == nil {
		m.suspect(name)
	}
	if value, err = m.value(name); value == "" && err == nil {
		value, err = m.expand(fallback)
	}
	return value, true, err
}
