package attach

import "os"

// StatusLine is one line of stderr that is rewritten in place, on a terminal only.
type StatusLine struct{ shown bool }

// Show replaces the line. An empty text wipes it.
func (s *StatusLine) Show(text string) {
	if text == "" {
		s.Clear()
	} else if _, width, err := terminalSize(2); err == nil {
		say("\r" + Clip(text, int(width)) + "\x1b[K")
		s.shown = true
	}
}

// Clear wipes it.
func (s *StatusLine) Clear() {
	if s.shown {
		say("\r\x1b[K")
		s.shown = false
	}
}

// Notice writes a line of Lull's own in its place, which stays.
func (s *StatusLine) Notice(line string) {
	s.Clear()
	say("lull: " + line + "\n")
}

// Clip keeps a line short of a terminal's last column.
func Clip(text string, width int) string {
	if runes := []rune(text); width > 1 && len(runes) >= width {
		return string(runes[:width-1])
	}
	return text
}

func say(text string) { _, _ = os.Stderr.WriteString(text) } // there is nowhere else to tell of a failure
