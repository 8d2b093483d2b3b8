package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/wire"
)

func whyCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: "why JOB", Short: "Say what a job waits for, host by host, and what would help", Args: cobra.ExactArgs(1),
		Example: "  lull why nightly",
		RunE: connected(client.Ensure, func(ctx context.Context, c *client.Client, args []string) error {
			reply, err := c.Jobs().Why(ctx, jobRef(args[0]))
			if err != nil {
				return err
			}
			w, reasons := describe.WhyOf(reply), wire.Why(reply)
			if asJSON {
				return printJSON(w)
			}
			if j := w.Job; reasons.Service {
				fmt.Printf("service %s: %s\n", j.Name, w.Summary)
			} else if j.Ended.IsZero() {
				fmt.Printf("job %s (%s): %s\n", j.ID, j.Tally(), w.Summary)
			} else {
				fmt.Printf("job %s %s: %s\n", j.ID, j.Ending(), j.Tally())
			}
			if w.Job.Trouble != "" {
				fmt.Printf("  its outputs are held up: %s\n", w.Job.Trouble)
			}
			for _, g := range reasons.Groups() {
				fmt.Printf("  %s\n", g)
				if remedy := reasons.Remedy(g.Reason); remedy != "" {
					fmt.Printf("    to change that: %s\n", remedy)
				}
			}
			return nil
		}),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}
