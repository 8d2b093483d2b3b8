package web

import (
	"slices"
	"testing"
)

func TestSplitWords(t *testing.T) {
	for line, want := range map[string][]string{
		" ":                    nil,
		"--memory  8G\n":       {"--memory", "8G"},
		`--env A='b c' ''`:     {"--env", "A=b c", ""},
		`a\ b "c\"\d" 'e\'`:    {"a b", `c"\d`, `e\`},
		"$HOME; `id` $(id) *>": {"$HOME;", "`id`", "$(id)", "*>"},
	} {
		if got, err := splitWords(line); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gives %q, %v; want %q", line, got, err, want)
		}
	}
	for _, line := range []string{`'a`, `"a`, `a\`, "a\x00"} {
		if got, err := splitWords(line); err == nil {
			t.Errorf("%q gives %q, and no error", line, got)
		}
	}
}
