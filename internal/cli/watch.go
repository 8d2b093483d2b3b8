package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/lullpool/lull/internal/attach"
	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/statedir"
)

const watchInterval = time.Second

// table is what a listing has found.
type table[T any] struct {
	header     string
	items      []T
	row        func(T) []string
	notices    []string
	newestLast bool // so a short window keeps the end
}

// listing makes a command print a table or JSON, once or for as long as it is watched.
func listing[T any](command *cobra.Command, connect func(statedir.Dir) (*client.Client, error), look func(context.Context, *client.Client) (table[T], error)) *cobra.Command {
	var asJSON, watched bool
	command.Args = cobra.NoArgs
	command.RunE = connected(connect, func(ctx context.Context, c *client.Client, _ []string) error {
		if watched {
			return watch(ctx, c, asJSON, look)
		}
		t, err := look(ctx, c)
		for _, line := range t.notices {
			notice("%s", line)
		}
		if err != nil {
			return err
		} else if asJSON {
			return printJSON(t.items)
		}
		return printTable(t.header, t.items, t.row)
	})
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	command.Flags().BoolVarP(&watched, "watch", "w", false, "keep it up to date until Ctrl-C; with --json, print a line for each change")
	return command
}

// frame is one look at a listing. It has no text while the node doesn't answer.
type frame struct {
	text       string
	notices    []string
	newestLast bool
}

func (t table[T]) frame(asJSON bool) (frame, error) {
	var (
		text strings.Builder
		err  error
	)
	if asJSON {
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(t.items)
	} else {
		err = writeTable(&text, t.header, t.items, t.row)
	}
	return frame{text.String(), t.notices, t.newestLast}, err
}

func untilInterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}

func watch[T any](ctx context.Context, c *client.Client, asJSON bool, look func(context.Context, *client.Client) (table[T], error)) error {
	ctx, stop := untilInterrupted(ctx)
	defer stop()
	node, frames := client.Last(c), make(chan frame)
	defer node.Close()
	go func() {
		defer close(frames)
		for ctx.Err() == nil {
			var f frame
			if err := node.Do(func(c *client.Client) error {
				var trouble []string // drawn in every frame, since redrawing would wipe a notice that was printed once
				t, err := look(client.TellTrouble(ctx, func(line string) { trouble = append(trouble, line) }), c)
				if err == nil {
					t.notices = append(t.notices, trouble...)
					f, err = t.frame(asJSON)
				}
				return err
			}); err != nil {
				f = frame{notices: []string{client.Explain(err).Error()}}
			}
			if ctx.Err() == nil {
				frames <- f
			}
			select {
			case <-ctx.Done():
			case <-time.After(watchInterval):
			}
		}
	}()
	if !asJSON && term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("TERM") != "dumb" {
		redraw(frames)
		return nil
	}
	go func() { // with nothing new to print, the end of `| head` would go unnoticed
		for stdout := []unix.PollFd{{Fd: 1}}; stdout[0].Revents == 0; {
			_, _ = unix.Poll(stdout, -1) // a signal interrupts it
		}
		stop()
	}()
	return printChanges(frames, !asJSON)
}

func printChanges(frames <-chan frame, spaced bool) error {
	var last frame
	for f := range frames {
		for _, line := range f.notices {
			if !slices.Contains(last.notices, line) {
				notice("%s", line)
			}
		}
		last.notices = f.notices
		if f.text == "" || f.text == last.text {
			continue
		}
		if spaced && last.text != "" {
			fmt.Println()
		}
		if _, err := fmt.Print(f.text); err != nil {
			return err
		}
		last.text = f.text
	}
	return nil
}

// These switch to the terminal's other screen, with no cursor and no wrapping, and back.
const (
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
)

func redraw(frames <-chan frame) {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGWINCH, syscall.SIGTSTP, syscall.SIGCONT)
	defer signal.Stop(signals)
	fmt.Print(enterScreen)
	defer fmt.Print(leaveScreen)
	for shown := (frame{}); ; {
		select {
		case f, open := <-frames:
			if !open {
				return
			}
			shown = f
		case s := <-signals:
			switch s {
			case syscall.SIGTSTP:
				fmt.Print(leaveScreen)
				_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // a process may always signal itself
				continue
			case syscall.SIGCONT:
				fmt.Print(enterScreen)
			}
		}
		width, height, err := term.GetSize(int(os.Stdout.Fd()))
		if err != nil || height == 0 {
			width, height = 80, 24
		}
		// One write that covers the old lines, since clearing first would flicker.
		fmt.Print("\x1b[H" + strings.Join(shown.fit(width, height), "\x1b[K\r\n") + "\x1b[J")
	}
}

// fit returns the lines that a window has room for.
func (f frame) fit(width, height int) (lines []string) {
	for _, line := range f.notices {
		lines = append(lines, "lull: "+line)
	}
	if f.text != "" {
		rows := strings.Split(strings.TrimSuffix(f.text, "\n"), "\n")
		lines, rows = append(lines, rows[0]), rows[1:]
		switch room := max(height-len(lines)-1, 0); {
		case len(rows) <= room+1:
			lines = append(lines, rows...)
		case f.newestLast:
			lines = append(append(lines, fmt.Sprintf("(%d older)", len(rows)-room)), rows[len(rows)-room:]...)
		default:
			lines = append(append(lines, rows[:room]...), fmt.Sprintf("(%d more)", len(rows)-room))
		}
	}
	lines = lines[:min(len(lines), height)]
	for i := range lines {
		lines[i] = attach.Clip(lines[i], width)
	}
	return lines
}
