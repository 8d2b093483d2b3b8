package install

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/trust"
)

const (
	// never is the longest limit that `lull restart` takes.
	never = 3650 * 24 * time.Hour
	// reachPatience bounds a call to the inviter.
	reachPatience = 10 * time.Second
)

// start has the node run its new program, in the pool and with the order's flags.
func (i *installer) start(ctx context.Context, plan programPlan, token string) (Result, error) {
	n, result := i.node, UpToDate
	switch stale := plan.copy || plan.was != plan.version; {
	case stale && compareVersions(plan.was, plan.version) > 0:
		result = Downgraded
	case stale:
		result = Upgraded
	case !n.up:
		result = Started
	}
	restarted := n.daemon != nil && (result == Upgraded || result == Downgraded)
	if restarted {
		if err := i.restart(ctx); err != nil {
			return Failed, err
		}
	}
	if !n.member {
		return i.join(ctx, token)
	}
	if ctx.Err() != nil && !restarted {
		return Failed, context.Cause(ctx)
	}
	err := i.up("")
	if err != nil && !restarted {
		if n.daemon == nil {
			i.undo = append(i.undo, i.stop)
		}
		return Failed, err
	}
	return result, err
}

// restart drains the node. Unless the order allows evictions, it is called off if that takes too long.
func (i *installer) restart(ctx context.Context) error {
	limit, then := i.Drain, "evicted"
	if !i.Evict {
		limit, then = never, "left to run, and the node as it is"
	}
	// Only a drain can be called off. Once the old daemon has gone, the new one must start.
	draining, callOff := context.WithCancelCause(context.WithoutCancel(ctx))
	defer callOff(nil)
	giveUp := func(why error) {
		if i.node.sameDaemon() {
			callOff(why)
		}
	}
	defer context.AfterFunc(ctx, func() { giveUp(context.Cause(ctx)) })()
	var late *time.Timer
	err := i.lull(draining, i.program, "", func(line string) {
		switch {
		case strings.HasPrefix(line, "waiting up to") && late == nil:
			i.say("waiting up to %s for running tasks to finish; any that are still running will then be %s", model.Brief(i.Drain), then)
			late = time.AfterFunc(i.Drain, func() {
				if !i.Evict {
					giveUp(fmt.Errorf("tasks still run after %s; run this again later, or with a longer --timeout, or with --evict", model.Brief(i.Drain)))
				}
			})
		case !strings.HasPrefix(line, "waiting up to") && !strings.Contains(line, " is up on "): // `lull up` will say that
			i.say("%s", line)
		}
	}, "restart", "--timeout", limit.String())
	if late != nil {
		late.Stop()
	}
	if i.node.interrupted = !i.node.sameDaemon(); i.node.interrupted {
		i.undo = append(i.undo, i.stop)
	}
	if err != nil && draining.Err() != nil {
		return context.Cause(draining)
	}
	return err
}

// sameDaemon reports whether the daemon that was found still runs: its connection is never made again.
func (n *node) sameDaemon() bool {
	_, _, err := ask(context.Background(), n.daemon)
	return err == nil
}

// join is not interrupted, since only its end tells whether the node has been admitted.
func (i *installer) join(ctx context.Context, token string) (Result, error) {
	n := i.node
	if ctx.Err() != nil {
		return Failed, context.Cause(ctx)
	}
	if !n.founded {
		if err := i.makeState(); err != nil {
			return Failed, err
		}
	}
	err := i.up(token)
	if self, unread := n.identity(); unread == nil && self.Pool == i.Pool {
		return Added, err
	}
	if !n.up { // `lull up` has opened its port
		n.interrupted = n.daemon != nil
		i.undo = append(i.undo, i.stop)
	}
	if ctx.Err() != nil {
		return Failed, context.Cause(ctx)
	}
	return Failed, err
}

// makeState makes the node's directory. A rollback deletes what a daemon has added to it.
func (i *installer) makeState() error {
	dir := i.node.dir
	if err := i.makeDirs(string(dir)); err != nil {
		return fmt.Errorf("can't make %s: %w; make room there", dir, reason(err))
	}
	before, err := os.ReadDir(string(dir))
	if err != nil {
		return err
	}
	i.undo = append(i.undo, func() error {
		after, err := os.ReadDir(string(dir))
		for _, entry := range after {
			if !slices.ContainsFunc(before, func(old os.DirEntry) bool { return old.Name() == entry.Name() }) {
				err = errors.Join(err, os.RemoveAll(dir.Path(entry.Name())))
			}
		}
		return err
	})
	return nil
}

// up runs `lull up`, which reads any token from its input.
func (i *installer) up(token string) error {
	args := append([]string{"up"}, i.Up...)
	if token != "" {
		args = append(args, "--join", "-")
	}
	return i.lull(context.Background(), i.program, token, func(line string) { i.say("%s", line) }, args...)
}

// stop ends a daemon that the installer has started or opened. Its jobs wait for the next.
func (i *installer) stop() error {
	err := i.lull(context.Background(), i.program, "", func(string) {}, "down", "--keep-jobs", "--timeout", i.Drain.String())
	if i.node.supervisor != nil { // which would start a failed daemon again
		err = errors.Join(err, i.node.supervisor.stop())
	}
	return err
}

// resume starts the node as it was found, with the program that it had.
func (i *installer) resume() error {
	n := i.node
	if !exists(n.former) {
		return errors.New("its node has stopped; run `lull up` there")
	}
	command := "jobs" // which starts it on demand
	if n.up {
		command = "up"
	}
	return i.lull(context.Background(), n.former, "", func(string) {}, command)
}

// lull runs a command on the host's node, and passes on its notices. If it fails, its last line is the error.
func (i *installer) lull(ctx context.Context, program, input string, tell func(string), args ...string) error {
	command := exec.CommandContext(ctx, program, args...)
	command.Env = append(os.Environ(), "LULL_DIR="+string(i.node.dir))
	command.Dir, command.Stdin = "/", strings.NewReader(input)
	notices, err := command.StderrPipe()
	if err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return err
	}
	// Each line is held until the next shows that it is no error, unless the command is waiting.
	var last string
	for lines := bufio.NewScanner(notices); lines.Scan(); {
		if last != "" {
			tell(last)
		}
		last = strings.TrimPrefix(lines.Text(), "lull: ")
		if strings.HasPrefix(last, "waiting ") {
			tell(last)
			last = ""
		}
	}
	switch err := command.Wait(); {
	case err != nil && last == "":
		return fmt.Errorf("`lull %s` failed there: %w", args[0], err)
	case err != nil:
		return errors.New(last)
	case last != "":
		tell(last)
	}
	return nil
}

// reachInviter fails if none of a token's addresses takes a connection.
func reachInviter(ctx context.Context, text string) error {
	token, err := trust.ParseToken(text)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, reachPatience)
	defer cancel()
	answers := make(chan error, len(token.Addrs))
	for _, address := range token.Addrs {
		go func() {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address.String())
			if err == nil {
				conn.Close()
			}
			answers <- err
		}()
	}
	for range token.Addrs {
		if err = <-answers; err == nil {
			return nil
		}
	}
	return fmt.Errorf("can't reach the inviter over TCP (%w); check that it is up, and open TCP port %d there", err, token.Addrs[0].Port())
}
