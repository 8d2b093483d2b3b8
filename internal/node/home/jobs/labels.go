package jobs

import (
	"bufio"
	"bytes"
)

// labeller puts a label, if it has one, before each line.
type labeller struct {
	*bufio.Writer
	label string
	open  bool // the last line has no end yet
}

// Write leaves errors to Flush, or to the next call.
func (l *labeller) Write(data []byte) (n int, err error) {
	if l.label == "" {
		return l.Writer.Write(data)
	}
	for line := range bytes.Lines(data) {
		if !l.open {
			_, _ = l.WriteString(l.label)
		}
		_, err = l.Writer.Write(line)
		l.open = line[len(line)-1] != '\n'
	}
	return len(data), err
}

// endLine keeps one task's last line apart from the next one's first.
func (l *labeller) endLine() {
	if l.open {
		_, _ = l.Write([]byte{'\n'}) // Flush reports it
	}
}
