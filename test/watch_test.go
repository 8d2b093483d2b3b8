//go:build linux

package test

import (
	"encoding/json"
	"strings"
	"syscall"
	"testing"
)

func TestWatch(t *testing.T) {
	t.Parallel()
	ada := newNode(t, "ada").up(dedicated...)
	lines, tables := ada.start("jobs", "--watch", "--json").await("[]\n"), ada.start("nodes", "--watch").await("available")
	first := ada.lull("submit", "--hold", "true").ok()
	lines.await(first)
	ada.lull("down").ok()
	lines.await("lull up")
	ada.up().lull("pause").ok()
	tables.await("paused")
	ada.lull("cancel", first).ok()
	lines.await(`"cancelled",`).signal(syscall.SIGINT)
	previous := ""
	for line := range strings.Lines(lines.wait().exits(0).stdout) {
		if !json.Valid([]byte(line)) || line == previous {
			t.Errorf("%q is no change, or no JSON", line)
		}
		previous = line
	}
	tables.signal(syscall.SIGTERM)
	equal(t, "escapes in a pipe", strings.Contains(tables.wait().ok(), "\x1b"), false)

	const enter, leave = "\x1b[?1049h", "\x1b[?25h\x1b[?1049l"
	term := ada.terminal()
	term.press("lull jobs --watch\n", enter, first)
	var last string
	for range 4 {
		last = ada.lull("submit", "--hold", "true").ok()
	}
	term.resize(4, 40)
	term.await("(3 older)")
	term.press("\x1a", leave, "Stopped")
	term.press("fg\n", enter, last)
	term.press("\x03", leave, "<0>")
	screen := term.stdout.String()
	frame, _, _ := strings.Cut(screen[strings.LastIndex(screen, "\x1b[H")+3:], "\x1b[J")
	rows := strings.Split(frame, "\x1b[K")
	equal(t, "rows", len(rows), 4)
	for _, row := range rows {
		equal(t, row+" fits", len(strings.TrimLeft(row, "\r\n")) < 40, true)
	}
}
