package attach

import (
	"slices"
	"sync"
	"time"
)

// terminal is this end of a task's terminal. A nil terminal does nothing.
type terminal struct {
	stands [3]bool // the streams that it stands in for
	output int     // where what it shows goes

	mu      sync.Mutex
	wantRaw bool
	undo    func() // while raw
}

// newTerminal leaves redirected streams as they are, as a local run would. If
// none is a terminal, the user must mean one to be made up for all three.
func newTerminal() *terminal {
	t := &terminal{}
	for _, fd := range []int{0, 2, 1} {
		t.stands[fd] = isTerminal(fd)
		if t.stands[fd] {
			t.output = fd
		}
	}
	if !slices.Contains(t.stands[:], true) {
		t.stands, t.output = [3]bool{true, true, true}, 1
	}
	return t
}

func (t *terminal) window() (rows, cols uint16) {
	rows, cols, err := terminalSize(t.output)
	if err != nil || rows == 0 || cols == 0 {
		return 24, 80
	}
	return rows, cols
}

// makeRaw hands every key to the task's terminal, which does the editing.
func (t *terminal) makeRaw() {
	if t != nil {
		t.mu.Lock()
		t.wantRaw = true
		t.mu.Unlock()
		t.takeKeys()
	}
}

// takeKeys waits for the foreground, if the job is in the background.
func (t *terminal) takeKeys() {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case !t.wantRaw || t.undo != nil:
	case foreground(0):
		t.undo = makeRaw(0)
	default:
		time.AfterFunc(foregroundPoll, t.takeKeys)
	}
}

func (t *terminal) restore() (wasRaw bool) {
	if t == nil {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	wasRaw, t.wantRaw = t.wantRaw, false
	if t.undo != nil {
		t.undo()
		t.undo = nil
	}
	return wasRaw
}

// cooked does something with the terminal as the user had it.
func (t *terminal) cooked(do func()) {
	wasRaw := t.restore()
	do()
	if wasRaw {
		t.makeRaw()
	}
}
