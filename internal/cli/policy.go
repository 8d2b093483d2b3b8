package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/settings"
	"github.com/lullpool/lull/internal/statedir"
	"github.com/lullpool/lull/internal/wire/pb"
)

func policyCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: "policy", Short: "Say what this machine lends now, to whom, and why", Args: cobra.NoArgs,
		Example: "  lull policy\n  lull policy check",
		RunE: connected(briefly, func(ctx context.Context, c *client.Client, _ []string) error {
			reply, err := c.Owner.Policy(ctx, &pb.Empty{})
			if err != nil {
				return err
			}
			if c.Started {
				notice("the node is down; this is what would hold after `lull up`")
			}
			if reply.GetTrouble() != "" {
				notice("%s", reply.GetTrouble())
			}
			standing := describe.PolicyOf(reply)
			if asJSON {
				return printJSON(standing)
			}
			fmt.Println(reply.GetSummary())
			for _, r := range standing.Rules {
				fmt.Printf("  %-10s  %s\n", r.Topic, r.Text)
			}
			return nil
		}),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	command.AddCommand(&cobra.Command{
		Use: "check [FILE]", Short: "Check config.toml, or a file that is to become it", Args: cobra.MaximumNArgs(1),
		Example: "  lull policy check new.toml", RunE: checkConfig,
	})
	return command
}

func checkConfig(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		dir, err := statedir.Find()
		if err != nil {
			return err
		}
		args = []string{dir.Path(settings.ConfigFile)}
		if _, err := os.Stat(args[0]); os.IsNotExist(err) {
			fmt.Printf("there is no %s, so the defaults hold\n", args[0])
			return nil
		}
	} else if _, err := os.Stat(args[0]); err != nil {
		return fmt.Errorf("%w; name a file, or none for the node's own", err)
	}
	if _, err := settings.ReadConfig(args[0]); err != nil {
		return err
	}
	fmt.Printf("%s is ok\n", args[0])
	return nil
}
