//go:build linux

package test

import (
	"slices"
	"strings"
	"testing"
)

// tab returns what bash, with the real script, offers at the end of a line.
func (n *node) tab(line string) string {
	n.t.Helper()
	n.env = append(n.env, "COMP_LINE="+line)
	offered := strings.Fields(n.sh(`. /usr/share/bash-completion/bash_completion; . <(lull completion bash)
		read -ra COMP_WORDS <<<"$COMP_LINE"; [[ $COMP_LINE == *' ' ]] && COMP_WORDS+=('')
		COMP_POINT=${#COMP_LINE} COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) COMP_TYPE=37
		__start_lull 2>/dev/null; echo "${COMPREPLY[*]}"`).ok())
	slices.Sort(offered)
	return strings.Join(offered, " ")
}

func TestCompletion(t *testing.T) {
	t.Parallel()
	if !exists("/usr/share/bash-completion/bash_completion") {
		lacking(t, "bash-completion")
	}
	ada, _ := newPool(t, "bob", "bea")
	first := ada.lull("submit", "--hold", "--name", "nightly", "true").ok()
	second := ada.lull("submit", "--hold", "--name", "$(touch pwned)", "true").ok()
	ada.lull("service", "add", "/lab/wiki", "--", "true").ok()
	sorted := func(words ...string) string { return strings.Join(slices.Sorted(slices.Values(words)), " ") }
	for line, want := range map[string]string{
		"lull sub":                  "submit",
		"lull run --not-o":          "--not-on",
		"lull run --on b":           "bea bob",
		"lull run --on bob,":        `bob\,ada bob\,bea`,
		"lull revoke a":             "ada",
		"lull revoke ada ":          "",
		"lull rsh bo":               "bob",
		"lull logs ":                sorted(first, second, "nightly"),
		"lull cancel nightly ":      sorted(first, second),
		"lull submit --after night": "nightly",
		"lull retry ":               "",
		"lull run nsente":           "nsenter",
		"lull tasks x --state f":    "failed",
		"lull connect ":             "/lab/wiki",
		"lull up --lend ":           "always idle never spare",
	} {
		equal(t, line, ada.tab(line), want)
	}
	equal(t, "files", ada.list(), "")

	stranger := newNode(t, "stranger")
	equal(t, "with no node", stranger.tab("lull logs "), "")
	equal(t, "its pid", stranger.pid(), 0)
}
