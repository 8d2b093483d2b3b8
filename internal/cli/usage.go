package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/wire/pb"
)

func usageCommand() *cobra.Command {
	var (
		since  time.Duration
		asJSON bool
	)
	command := &cobra.Command{
		Use: "usage [--since D]", Short: "Add up who has used the pool, by user and host", Args: cobra.NoArgs,
		Long: `Add up who has used the pool, by user and host.
CPU is what tasks have used. CPUS HELD and GPUS HELD are what their claims kept
from others, used or not. Running tasks count with what they have had so far.`,
		Example: `  lull usage --since 7d
  lull usage --json | jq 'group_by(.host) | map({host: .[0].host, cpu: map(.cpu_seconds) | add})'`,
		DisableFlagsInUseLine: true,
		RunE: connected(client.Ensure, func(ctx context.Context, c *client.Client, _ []string) error {
			list, err := c.Usage(ctx, &pb.UsageRequest{Since: int64(since)})
			if err != nil {
				return err
			}
			used, notices := describe.UsageOf(list)
			for _, line := range notices {
				notice("%s", line)
			}
			if asJSON {
				return printJSON(used)
			}
			return printTable("USER\tHOST\tTASKS\tCPU\tCPUS HELD\tGPUS HELD", withSums(used), func(u describe.Used) []string {
				return []string{u.User, u.Host, fmt.Sprint(u.Tasks), spent(u.CPU), spent(u.CPUsHeld), spent(u.GPUsHeld)}
			})
		}),
	}
	flagOf(command.Flags(), &since, positiveDuration, "since", "DURATION", "only this far back, as in 12h or 30d (default all that hosts have counted)")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

// withSums adds a row for each user of several hosts, for each host of several users, and for everything.
func withSums(used []describe.Used) []describe.Used {
	const all = "(all)"
	sums, parts := map[describe.Used]describe.Used{}, map[describe.Used]int{}
	for _, u := range used {
		for _, key := range []describe.Used{{User: u.User, Host: all}, {User: all, Host: u.Host}, {User: all, Host: all}} {
			sum := cmp.Or(sums[key], key)
			sum.Add(u.Totals)
			sums[key] = sum
			parts[key]++
		}
	}
	for key, sum := range sums {
		if parts[key] > 1 {
			used = append(used, sum)
		}
	}
	last := func(a, b string) int { return cmp.Or(count(a == all)-count(b == all), cmp.Compare(a, b)) }
	slices.SortFunc(used, func(a, b describe.Used) int { return cmp.Or(last(a.User, b.User), last(a.Host, b.Host)) })
	return used
}

// spent gives sums of time, which may pass what a Duration holds.
func spent(seconds float64) string {
	if seconds >= 100*3600 {
		return fmt.Sprintf("%.0fh", seconds/3600)
	}
	return roughSeconds(seconds)
}
