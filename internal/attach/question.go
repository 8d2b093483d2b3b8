package attach

import (
	"context"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
)

// console is the user's terminal, which a task's streams share with the node's questions.
type console struct {
	file   *os.File
	fd     int
	asking atomic.Bool

	keys sync.Mutex // held for each read, so that no answer goes to the task
	// screen is held for each write, so that the task can't draw over a question.
	screen  sync.Mutex
	midLine bool // under screen
}

// ask needs the terminal in its usual mode. A job in the background gives no answer, at once.
func (c *console) ask(ctx context.Context, question string) int64 {
	if !foreground(c.fd) {
		return NoAnswer
	}
	c.asking.Store(true)
	defer c.asking.Store(false)
	c.keys.Lock()
	defer c.keys.Unlock()
	c.screen.Lock()
	defer c.screen.Unlock()
	c.discardTypeahead()
	if c.midLine {
		c.say("\n")
	}
	c.midLine = false
	const plain = "\x1b[m" // the task may have left text hidden
	c.say(plain + "lull: " + question + " [y/N] ")
	for {
		line, ok := c.readLine(ctx)
		if !ok {
			c.say("\n")
			return NoAnswer
		}
		switch line {
		case "y", "yes":
			return Yes
		case "", "n", "no":
			return No
		}
		c.say("lull: answer y or n: ")
	}
}

func (c *console) say(text string) { _, _ = c.file.WriteString(text) } // if the terminal is gone, reading it says so

// discardTypeahead keeps what was typed before a question from answering it.
func (c *console) discardTypeahead() {
	restore := makeRaw(c.fd) // so that half a line can be read
	if restore == nil {
		return
	}
	defer restore()
	for buffer := make([]byte, 4096); readable(c.fd, 0); {
		if n, _ := syscall.Read(c.fd, buffer); n <= 0 {
			break
		}
	}
}

// readLine returns one in lower case, with no blanks. It fails at the end of the input, or of ctx.
func (c *console) readLine(ctx context.Context) (string, bool) {
	var line []byte
	for key := make([]byte, 1); ctx.Err() == nil; {
		if !readable(c.fd, foregroundPoll) {
			continue
		}
		if n, _ := syscall.Read(c.fd, key); n <= 0 {
			break
		}
		switch k := key[0]; {
		case k == '\n' || k == '\r':
			return string(line), true
		case 'A' <= k && k <= 'Z':
			line = append(line, k-'A'+'a')
		case k != ' ' && k != '\t':
			line = append(line, k)
		}
	}
	return "", false
}

// taskInput reads stdin for the task, when that is a terminal.
type taskInput struct{ *console }

func (t taskInput) Read(buffer []byte) (int, error) {
	awaitInput()
	t.keys.Lock()
	defer t.keys.Unlock()
	if !readable(0, 0) { // it was an answer
		return 0, nil
	}
	return os.Stdin.Read(buffer)
}

// taskOutput writes the task's output to a terminal.
type taskOutput struct {
	*console
	to io.Writer
}

func (t taskOutput) Write(data []byte) (int, error) {
	t.screen.Lock()
	defer t.screen.Unlock()
	if len(data) > 0 {
		t.midLine = data[len(data)-1] != '\n'
	}
	return t.to.Write(data)
}
