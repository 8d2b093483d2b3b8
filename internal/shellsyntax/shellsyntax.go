// Package shellsyntax parses users' shell text in bounded memory.
package shellsyntax

import (
	"errors"
	"io"
	"runtime"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// MaxLine is the longest argument that Linux takes.
	MaxLine    = 128 << 10
	maxNesting = 5000 // of the parser's calls, and of what it gives
)

// ErrTooDeep says that a text is past the limit on nesting.
var ErrTooDeep = errors.New("it is nested hundreds of levels deep")

// Parse reads a line or a script.
func Parse(text string) (*syntax.File, error) {
	return syntax.NewParser().Parse(shallowReader{strings.NewReader(text)}, "")
}

// shallowReader fails when it is called from too deep a stack. The parser has no
// limit on nesting of its own, but it reads a kilobyte at a time.
type shallowReader struct{ io.Reader }

func (r shallowReader) Read(b []byte) (int, error) {
	if runtime.Callers(maxNesting, make([]uintptr, 1)) > 0 {
		return 0, ErrTooDeep
	}
	return r.Reader.Read(b)
}

// Walk is syntax.Walk, but it leaves out the nodes that lie too deep, and reports whether there were none.
func Walk(root syntax.Node, visit func(syntax.Node) bool) (whole bool) {
	depth, whole := 0, true
	syntax.Walk(root, func(node syntax.Node) bool {
		switch {
		case node == nil: // the end of the children
			depth--
		case depth >= maxNesting:
			whole = false
			return false
		case visit(node):
			depth++
		default:
			return false
		}
		return true
	})
	return whole
}

// Literal returns a word's text up to its first expansion.
func Literal(parts []syntax.WordPart) (text string, whole bool) {
	for _, part := range parts {
		switch p := part.(type) {
		case *syntax.Lit:
			text += p.Value
		case *syntax.SglQuoted:
			text += p.Value
		case *syntax.DblQuoted:
			inner, whole := Literal(p.Parts)
			text += inner
			if !whole {
				return text, false
			}
		default:
			return text, false
		}
	}
	return text, true
}

// Line joins words for people to read or paste, quoting those that a shell would take apart.
func Line(words []string) string {
	words = slices.Clone(words)
	for i, word := range words {
		if quoted, err := syntax.Quote(word, syntax.LangPOSIX); err == nil && strings.ContainsAny(word, " '\"$;|&<>()*?`\\") {
			words[i] = quoted
		}
	}
	return strings.Join(words, " ")
}

// Exact is Line for a shell to run: it gives the same words back, whatever they contain.
func Exact(words []string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:,+=@%"
	words = slices.Clone(words)
	for i, word := range words {
		if word == "" || strings.Trim(word, plain) != "" {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
