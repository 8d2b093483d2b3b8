package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/lullpool/lull/internal/attach"
	"github.com/lullpool/lull/internal/attach/translate"
	"github.com/lullpool/lull/internal/wire/pb"
)

// statusLine is a client.Watcher.
type statusLine struct{ attach.StatusLine }

// Progress implements client.Watcher.
func (s *statusLine) Progress(p *pb.Progress) { s.Show(translate.ProgressLine(p)) }

// Progress returns a way to show how far a long command is, on a terminal only, and to wipe that when it is done.
func Progress() (show func(string), done func()) {
	var s statusLine
	return func(text string) { s.Show("lull: " + text) }, s.Clear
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
