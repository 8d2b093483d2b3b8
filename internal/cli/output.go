package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"golang.org/x/term"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/pb"
)

// statusLine is one line of stderr that is rewritten in place, on a terminal only.
type statusLine struct{ shown bool }

func (s *statusLine) show(text string) {
	width, _, err := term.GetSize(int(os.Stderr.Fd()))
	if err != nil {
		return
	}
	fmt.Fprint(os.Stderr, "\r", clip(text, width), "\x1b[K")
	s.shown = true
}

// clip keeps a line short of a terminal's last column.
func clip(text string, width int) string {
	if runes := []rune(text); width > 1 && len(runes) >= width {
		return string(runes[:width-1])
	}
	return text
}

func (s *statusLine) clear() {
	if s.shown {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
		s.shown = false
	}
}

// Progress returns a way to show how far a long command is, on a terminal only, and to wipe that when it is done.
func Progress() (show func(string), done func()) {
	var s statusLine
	return func(text string) { s.show("lull: " + text) }, s.clear
}

// Notice implements client.Watcher.
func (s *statusLine) Notice(line string) {
	s.clear()
	notice("%s", line)
}

// Progress implements client.Watcher.
func (s *statusLine) Progress(p *pb.Progress) {
	if p.GetDone() >= p.GetTotal() {
		s.clear()
		return
	}
	s.show(fmt.Sprintf("lull: %s %s %s of %s", p.GetDoing(), bar(p.GetDone(), p.GetTotal()), model.Bytes(p.GetDone()), model.Bytes(p.GetTotal())))
}

func bar(done, total int64) string {
	const width = 20
	full := int(min(max(done, 0), total) * width / max(total, 1))
	return "[" + strings.Repeat("=", full) + strings.Repeat(" ", width-full) + "]"
}

func printJSON[T any](value T) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printTable prints a row for each item, under a header with tabs between its columns.
func printTable[T any](header string, items []T, row func(T) []string) error {
	return writeTable(os.Stdout, header, items, row)
}

func writeTable[T any](to io.Writer, header string, items []T, row func(T) []string) error {
	w := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, header)
	for _, item := range items {
		fmt.Fprintln(w, strings.TrimRight(strings.Join(row(item), "\t"), "\t"))
	}
	return w.Flush()
}
