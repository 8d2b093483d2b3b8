package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/policy"
	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

func pauseCommand() *cobra.Command {
	var length time.Duration
	command := &cobra.Command{
		Use: "pause", Short: "Freeze this machine's guests, and take no more", Args: cobra.NoArgs,
		Long: `Freeze this machine's guests, and take no more.

It returns once no guest is using the CPU. The pause outlasts a reboot. Frozen
guests move to other hosts, or are evicted after a while; ` + "`lull evict`" + ` does that now.`,
		Example: "  lull pause\n  lull pause --for 2h",
		RunE: connected(briefly, func(ctx context.Context, c *client.Client, _ []string) error {
			list, err := c.Owner.Pause(ctx, &pb.PauseRequest{Duration: int64(length)})
			if err != nil {
				return err
			}
			text := "paused until `lull resume`"
			if length > 0 {
				text = "paused; lending resumes " + policy.At(time.Now().Add(length), time.Now())
			}
			frozen := 0
			for _, g := range list.GetGuests() {
				if g.GetState() == "frozen" {
					frozen++
				}
			}
			if frozen > 0 {
				text += "; " + model.Count(frozen, "guest") + " frozen"
			}
			if saving := len(list.GetGuests()) - frozen; saving > 0 {
				text += "; " + model.Count(saving, "guest") + " on the way out"
			}
			notice("%s", text)
			return nil
		}),
	}
	flagOf(command.Flags(), &length, positiveDuration, "for", "DURATION", "resume after this long")
	return command
}

func resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "resume", Short: "End a pause", Args: cobra.NoArgs, Example: "  lull resume",
		RunE: connected(briefly, func(ctx context.Context, c *client.Client, _ []string) error {
			reply, err := c.Owner.Resume(ctx, &pb.Empty{})
			if err == nil {
				notice("%s", reply.GetSummary())
			}
			return err
		}),
	}
}

func evictCommand() *cobra.Command {
	return &cobra.Command{
		Use: "evict [JOB]", Short: "Send this machine's guests away, or one job's", Args: cobra.MaximumNArgs(1),
		Long: `Send this machine's guests away, or one job's.

Tasks that have checkpoints first get time to save. Batch tasks start again on
any host with room, which may be this one; ` + "`lull pause`" + ` keeps them out.`,
		Example: "  lull pause && lull evict",
		RunE: connected(client.Dial, func(ctx context.Context, c *client.Client, args []string) error {
			list, err := c.Owner.Evict(ctx, &pb.EvictRequest{Job: wire.Text(append(args, "")[0])})
			if err == nil {
				notice("evicted %s", model.Count(len(list.GetGuests()), "guest"))
			}
			return err
		}),
	}
}

func guestRow(g describe.Guest) []string {
	task := "-"
	if g.Task != nil {
		task = strconv.FormatInt(*g.Task, 10)
	}
	return []string{g.Job, task, g.User, g.Home, g.State, fmt.Sprintf("%g/%d", g.UsedCPUs, g.CPUs), g.UsedMemory.String(),
		strconv.Itoa(len(g.GPUs)), model.Brief(time.Duration(g.Seconds * 1e9)), g.Program}
}

func guestsCommand() *cobra.Command {
	var asJSON, onlyLent bool
	command := &cobra.Command{
		Use: "guests", Short: "List who is running on this machine, and what it has lent", Args: cobra.NoArgs,
		Example: "  lull guests\n  lull guests --lent --json",
		RunE: connected(client.Dial, func(ctx context.Context, c *client.Client, _ []string) error {
			list, err := c.Owner.Guests(ctx, &pb.Empty{})
			if err != nil {
				return err
			}
			guests, users := describe.All(list.GetGuests(), describe.GuestOf), describe.All(list.GetLent(), describe.LentOf)
			switch {
			case asJSON && onlyLent:
				return printJSON(users)
			case asJSON:
				return printJSON(guests)
			case !onlyLent:
				if err := printTable("JOB\tTASK\tUSER\tFROM\tSTATE\tCPUS\tMEMORY\tGPUS\tTIME\tPROGRAM", guests, guestRow); err != nil || len(users) == 0 {
					return err
				}
				fmt.Println()
			}
			return printTable("LENT TO\tTASKS\tCPU TIME\tRECENT SHARE", users, func(l describe.Lent) []string {
				total := 0.0
				for _, other := range users {
					total += other.Recent
				}
				return []string{l.User, strconv.FormatInt(l.Tasks, 10), rough(time.Duration(l.CPUSeconds * 1e9)).String(), fmt.Sprintf("%.0f%%", 100*l.Recent/max(total, 1e-9))}
			})
		}),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	command.Flags().BoolVar(&onlyLent, "lent", false, "list only what each user has had")
	return command
}
