//go:build linux

package attach

import (
	"bufio"
	"context"
	"strings"
	"testing"

	"github.com/creack/pty"
)

func TestAQuestionAtATerminal(t *testing.T) {
	const endOfInput = "\x04"
	for keys, want := range map[string]int64{
		"y\n": Yes, "what\n Yes\n": Yes, "\n": No, "n\n": No, endOfInput: NoAnswer, "": NoAnswer,
	} {
		user, device, err := pty.Open()
		if err != nil {
			t.Skip("there is no terminal to be had:", err)
		}
		t.Cleanup(func() { user.Close(); device.Close() })
		screen := bufio.NewReader(user)
		press := func(keys string) {
			if _, err := user.WriteString(keys); err != nil {
				t.Fatal(err)
			}
		}
		press("y\ny!") // before the question, so it is no answer
		if _, err := screen.ReadString('!'); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		answer := make(chan int64)
		go func() {
			c := &console{file: device, fd: int(device.Fd())}
			answer <- c.ask(ctx, "Allow?")
		}()
		shown, err := screen.ReadString('N')
		if err != nil || !strings.Contains(shown, "lull: Allow? [y/N") {
			t.Errorf("it shows %q, %v", shown, err)
		}
		press(keys)
		if keys == "" {
			cancel()
		}
		if got := <-answer; got != want {
			t.Errorf("%q gives %v, want %v", keys, got, want)
		}
		cancel()
	}
}
