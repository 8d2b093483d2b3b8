package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Rows are written as they come, since there may be millions: so the columns are fixed.
const taskColumns = "%-8v %-10v %-12v %-6v %-5v %-9v %-9v %-10v %v"

// usageOf gives a running task's memory now, and an ended one's peak.
func usageOf(t describe.Task) (ran, cpu, memory string) {
	ran, cpu, memory = "-", "-", "-"
	if !t.Started.IsZero() {
		ran = roughSeconds(t.Seconds)
	}
	if t.ExitCode != nil {
		cpu, memory = roughSeconds(t.CPUSeconds), t.PeakMemory.String()
	} else if t.Memory != nil {
		cpu, memory = roughSeconds(t.CPUSeconds), t.Memory.String()
	}
	return ran, cpu, memory
}

func roughSeconds(s float64) string { return rough(time.Duration(s * float64(time.Second))).String() }

func taskRow(t describe.Task) string {
	node, code, last := cmp.Or(t.Node, "-"), "-", shorten(wire.Text(t.Item), 60)
	ran, cpu, memory := usageOf(t)
	if t.ExitCode != nil {
		code = strconv.Itoa(*t.ExitCode)
	} else if t.CPUs != nil {
		last += fmt.Sprintf(" (%.0f%% CPU now)", 100**t.CPUs)
	}
	for _, note := range [][2]string{{"frozen: ", t.Frozen}, {"checkpoint: ", t.Checkpoint}, {"before: ", t.Previous}, {"", t.Reason}} {
		if note[1] != "" {
			last += " (" + note[0] + note[1] + ")"
		}
	}
	return fmt.Sprintf(taskColumns, t.Index, t.State, node, t.Attempts, code, ran, cpu, memory, last)
}

func tasksCommand() *cobra.Command {
	var (
		asJSON bool
		r      pb.TasksRequest
	)
	command := &cobra.Command{
		Use: "tasks JOB", Short: "List a job's tasks: where each ran, for how long, and how it ended", Args: cobra.ExactArgs(1),
		Example: "  lull tasks --state failed JOB",
		RunE: connected(client.Ensure, func(ctx context.Context, c *client.Client, args []string) error {
			r.Job = jobRef(args[0])
			out := bufio.NewWriter(os.Stdout)
			separator, first := "[\n", true
			stream, err := c.Jobs().Tasks(ctx, &r)
			err = wire.Receive(stream, err, func(page *pb.TaskPage) error {
				if first && !asJSON {
					fmt.Fprintf(out, taskColumns+"\n", "INDEX", "STATE", "NODE", "TRIES", "EXIT", "TIME", "CPU", "MEMORY", "ITEM")
				}
				first = false
				for _, info := range page.GetTasks() {
					if !asJSON {
						fmt.Fprintln(out, taskRow(describe.TaskOf(info)))
						continue
					}
					encoded, err := json.Marshal(describe.TaskOf(info))
					if err != nil {
						return err
					}
					fmt.Fprintf(out, "%s  %s", separator, encoded)
					separator = ",\n"
				}
				return nil
			})
			if err == nil && asJSON && separator == "[\n" {
				fmt.Fprintln(out, "[]")
			} else if err == nil && asJSON {
				fmt.Fprintln(out, "\n]")
			}
			if flushErr := out.Flush(); err == nil {
				return flushErr
			}
			return err
		}),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	flagOf(command.Flags(), &r.State, describe.ParseState, "state", "STATE", "list only the tasks in this state")
	return command
}
