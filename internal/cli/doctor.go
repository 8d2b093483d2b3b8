package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// check is one element of `lull doctor --json`.
type check struct {
	Topic  string `json:"topic"`
	OK     bool   `json:"ok"`
	Text   string `json:"text"`
	Remedy string `json:"remedy,omitempty"`
}

func (c check) print() {
	verdict := "ok"
	if !c.OK {
		verdict = "FAIL"
	}
	fmt.Printf("%-4s  %-9s  %s\n", verdict, c.Topic, c.Text)
	if c.Remedy != "" {
		fmt.Printf("%17s%s\n", "", c.Remedy)
	}
}

func doctorCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: "doctor", Short: "Check the sandbox, the sensors and the network, and say what would help", Args: cobra.NoArgs,
		Example: "  lull doctor",
		RunE: connected(briefly, func(ctx context.Context, c *client.Client, _ []string) error {
			diagnosis, err := c.Doctor(ctx, &pb.Empty{})
			if err != nil {
				return err
			}
			checks := wire.Each(diagnosis.GetChecks(), func(c *pb.Check) check {
				return check{c.GetTopic(), !c.GetBad(), c.GetText(), c.GetRemedy()}
			})
			if asJSON {
				err = printJSON(checks)
			} else {
				for _, c := range checks {
					c.print()
				}
			}
			if err == nil && slices.ContainsFunc(checks, func(c check) bool { return !c.OK }) {
				return exit(codeFailure)
			}
			return err
		}),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}
