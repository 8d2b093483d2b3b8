// Package install is the side of `lull add` that runs on the host. It puts its own binary in place,
// joins or upgrades the node with `lull up` and `lull restart`, and has it start at boot.
//
// It looks before it changes anything, and notes how to undo each change. A failure, or the end of
// its input, undoes them all, so it needs no help from a sender that has gone. Once the node has
// been admitted, or runs the new version, there is no going back, and it finishes regardless.
package install

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

// installer is the work on one host.
type installer struct {
	Order
	version     string
	events      io.Writer
	invitations <-chan Invitation

	node    *node
	program string         // the lull that the node is to run
	undo    []func() error // in the order of the changes
	tidy    []func() error // what is left to do if they stay
}

// Serve reads an Order, carries it out, and ends with a Report.
func Serve(ctx context.Context, version string, in io.Reader, out io.Writer) error {
	invitations := make(chan Invitation, 1)
	i := &installer{version: version, events: out, invitations: invitations}
	Event{Step: "ready"}.write(out)
	input := json.NewDecoder(in)
	input.DisallowUnknownFields()
	if err := input.Decode(&i.Order); err != nil {
		return fmt.Errorf("read the order (%w); give --binary a file of the same version as the command", err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for answer := (Invitation{}); input.Decode(&answer) == nil; {
			invitations <- answer
		}
		cancel(errors.New("interrupted"))
	}()
	cleanEnvironment()
	report := i.run(ctx)
	Event{Report: &report}.write(out)
	return nil
}

// cleanEnvironment keeps this login's variables from a daemon that will outlast it.
func cleanEnvironment() {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "SSH_") || name == "LULL_JOIN" || name == "SUDO_COMMAND" {
			os.Unsetenv(name)
		}
	}
}

func (i *installer) run(ctx context.Context) Report {
	if here := ThisMachine(); here != "" && here == i.Machine {
		i.say("it is this machine, whose node `lull up` starts and `lull restart` upgrades")
		return Report{Result: Skipped}
	}
	lock, err := i.lock(ctx)
	if err != nil {
		return Report{Result: Failed, Error: err.Error()}
	}
	defer lock.Close()
	report, err := i.change(ctx)
	if err != nil {
		report.Error = err.Error()
	}
	if report.Result == Failed {
		if err := i.rollBack(); err != nil {
			report.Error += fmt.Sprintf("; and it could not be put back as it was: %v", err)
		}
	}
	return report
}

// lock makes two installers on one machine take turns, as when it is listed under two names.
// An abstract socket leaves no file behind.
func (i *installer) lock(ctx context.Context) (io.Closer, error) {
	for told := false; ; told = true {
		held, err := net.ListenPacket("unixgram", fmt.Sprint("@lull-add-", os.Geteuid()))
		if !errors.Is(err, syscall.EADDRINUSE) {
			return held, err
		}
		if !told {
			i.say("waiting for another `lull add` there to finish")
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// change returns Failed if its changes are to be undone.
func (i *installer) change(ctx context.Context) (report Report, err error) {
	report.Result = Failed
	if i.node, err = i.survey(ctx); err != nil {
		return report, err
	}
	defer i.node.close()
	plan, err := i.chooseProgram(ctx)
	if err != nil {
		return report, err
	}
	var token string
	if !i.node.member {
		if token, err = i.invitation(ctx); err != nil {
			return report, err
		}
	}
	if plan.copy {
		if err := i.placeProgram(); err != nil {
			return report, err
		}
	}
	// Before the node starts, since tasks may come at once, and a unit that took over later would have to wait for them.
	unit, noUnit := i.tryUnit(ctx)
	if errors.Is(noUnit, errForeignUnit) {
		return report, noUnit
	}
	if report.Result, err = i.start(ctx, plan, token); report.Result == Failed {
		return report, err
	}

	ctx = context.WithoutCancel(ctx)
	for _, tidy := range i.tidy {
		err = errors.Join(err, tidy())
	}
	report.Boot = i.startAtBoot(ctx, unit, noUnit)
	report.Version, report.Program = plan.version, i.program
	if self, err := i.node.identity(); err == nil {
		report.Node, report.Owner = self.Name, self.Owner
	}
	return report, err
}

func (i *installer) invitation(ctx context.Context) (string, error) {
	Event{Invite: true}.write(i.events)
	select {
	case <-ctx.Done():
		return "", context.Cause(ctx)
	case answer := <-i.invitations:
		if answer.Error != "" {
			return "", errors.New(answer.Error)
		}
		if i.node.founded { // its node is not to be disturbed for a join that can't succeed
			return answer.Token, reachInviter(ctx, answer.Token)
		}
		return answer.Token, nil
	}
}

// rollBack undoes the changes, last first, and then starts the node that ran before, if that has stopped.
func (i *installer) rollBack() (err error) {
	for _, undo := range slices.Backward(i.undo) {
		err = errors.Join(err, undo())
	}
	if i.node != nil && i.node.interrupted {
		err = errors.Join(err, i.resume())
	}
	return err
}

func (i *installer) say(format string, args ...any) {
	Event{Say: fmt.Sprintf(format, args...)}.write(i.events)
}
