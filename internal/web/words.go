package web

import (
	"errors"
	"strings"
	"unicode"
)

// splitWords takes a line apart at spaces, with a shell's quotes and backslashes. It expands nothing.
func splitWords(line string) (words []string, err error) {
	var (
		word           strings.Builder
		quote          rune
		begun, escaped bool
	)
	for _, r := range line {
		switch {
		case r == 0:
			return nil, errors.New("a flag can't contain a NUL character")
		case escaped:
			if quote == '"' && !strings.ContainsRune("\"\\$`", r) {
				word.WriteByte('\\')
			}
			word.WriteRune(r)
			escaped = false
		case r == '\\' && quote != '\'':
			begun, escaped = true, true
		case r == quote:
			quote = 0
		case quote == 0 && (r == '\'' || r == '"'):
			begun, quote = true, r
		case quote != 0 || !unicode.IsSpace(r):
			begun = true
			word.WriteRune(r)
		case begun:
			words, begun = append(words, word.String()), false
			word.Reset()
		}
	}
	if quote != 0 || escaped {
		return nil, errors.New("the flags end inside a quote, or with a backslash")
	}
	if begun {
		words = append(words, word.String())
	}
	return words, nil
}
