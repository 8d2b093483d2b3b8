package attach

import (
	"errors"
	"io"
	"strconv"
)

// On the node's socket an Event is its Kind, its Number in 8 bytes, the length of its Text in 4, and the Text.
// Both ends are the same binary, so this format has no version.
const (
	headerBytes = 1 + 8 + 4
	// MaxText bounds a Text. A longer command line goes by gRPC, which has a budget for memory.
	MaxText = 256 << 10
)

// ErrNodeStopped says that a call has ended without its answer.
var ErrNodeStopped = errors.New("the node on this machine stopped; run `lull up`, and if that wasn't `lull down`, see daemon.log in its state directory")

var errMalformed = errors.New("the command's message is malformed or too long")

// Frame encodes an Event.
func (e Event) Frame() []byte {
	frame := append(make([]byte, 0, headerBytes+len(e.Text)), byte(e.Kind))
	return append(appendNumber(appendNumber(frame, uint64(e.Number), 8), uint64(len(e.Text)), 4), e.Text...)
}

// ReadEvent decodes the next one.
func ReadEvent(from io.Reader) (Event, error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return Event{}, err
	}
	size := number(header[9:])
	if size > MaxText {
		return Event{}, errMalformed
	}
	text := make([]byte, size)
	_, err := io.ReadFull(from, text)
	return Event{Kind: Kind(header[0]), Number: int64(number(header[1:9])), Text: string(text)}, err
}

// Package encoding/binary imports reflect, and so unicode.
func appendNumber(to []byte, n uint64, size int) []byte {
	for i := range size {
		to = append(to, byte(n>>(8*i)))
	}
	return to
}

func number(from []byte) (n uint64) {
	for i, b := range from {
		n |= uint64(b) << (8 * i)
	}
	return n
}

// CommandLine is a `lull run` as it was typed, for the node to interpret.
type CommandLine struct {
	Dir     string // with no symbolic link in it
	Umask   int
	Streams Streams  // with no terminal for the task
	Args    []string // those after "run"
	Env     []string
}

// Event encodes it, as words that each end with a NUL.
func (c *CommandLine) Event() Event {
	bit := func(set bool) uint64 {
		if set {
			return 1
		}
		return 0
	}
	var text []byte
	s := &c.Streams
	for _, n := range []uint64{uint64(c.Umask), bit(s.NoInput), bit(s.Merged), bit(s.Interactive), s.InPipe, s.OutPipe, s.Console} {
		text = append(strconv.AppendUint(text, n, 10), 0)
	}
	for _, words := range [][]string{{c.Dir}, c.Args, c.Env} {
		for _, word := range words {
			text = append(append(text, word...), 0)
		}
	}
	return Event{Kind: Command, Number: int64(len(c.Args)), Text: string(text)}
}

// ParseCommandLine is the inverse of Event.
func ParseCommandLine(e Event) (*CommandLine, error) {
	var words []string
	for start, i := 0, 0; i < len(e.Text); i++ {
		if e.Text[i] == 0 {
			words, start = append(words, e.Text[start:i]), i+1
		}
	}
	var n [7]uint64
	if e.Kind != Command || e.Number < 0 || e.Number >= int64(len(words)-len(n)) {
		return nil, errMalformed
	}
	for i := range n {
		var err error
		if n[i], err = strconv.ParseUint(words[i], 10, 64); err != nil {
			return nil, errMalformed
		}
	}
	dir, words := words[len(n)], words[len(n)+1:]
	return &CommandLine{
		Dir: dir, Umask: int(n[0] & 0o777), Args: words[:e.Number:e.Number], Env: words[e.Number:],
		Streams: Streams{NoInput: n[1] != 0, Merged: n[2] != 0, Interactive: n[3] != 0, InPipe: n[4], OutPipe: n[5], Console: n[6]},
	}, nil
}
