package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/statedir"
)

// connected makes a command's action from one that needs a node. connect is
// client.Dial, or client.Ensure to start one.
func connected(connect func(statedir.Dir) (*client.Client, error), do func(context.Context, *client.Client, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		dir, err := statedir.Find()
		if err != nil {
			return err
		}
		c, err := connect(dir)
		if err != nil {
			return err
		}
		defer c.Close()
		if c.Started && c.Brief {
			defer func() { _ = stop(command.Context(), c, true) }() // left alone, it would exit by itself
		}
		return do(command.Context(), c, args)
	}
}

// askNode is for what a command can do without. It starts no node, and doesn't wait long for one that is stuck.
func askNode(ask func(context.Context, *client.Client)) {
	dir, err := statedir.Find()
	if err != nil {
		return
	}
	c, err := client.Dial(dir)
	if err != nil {
		return
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	ask(ctx, c)
}

// briefly is client.Ensure for a command that gives a node no work.
func briefly(dir statedir.Dir) (*client.Client, error) {
	c, err := client.Ensure(dir)
	if err == nil {
		c.Brief = true
	}
	return c, err
}
