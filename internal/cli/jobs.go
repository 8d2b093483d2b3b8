package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// rough rounds a duration to what people care about.
func rough(d time.Duration) time.Duration {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond)
	case d < 10*time.Second:
		return d.Round(100 * time.Millisecond)
	}
	return d.Round(time.Second)
}

func shorten(text string, width int) string {
	if runes := []rune(text); len(runes) > width {
		return string(runes[:width-3]) + "..."
	}
	return text
}

// shownRuns is how many of the runs that have ended are in the table of jobs, unless all are asked for.
const shownRuns = 10

const commandWidth = 50

func jobsCommand() *cobra.Command {
	var all bool
	command := &cobra.Command{Use: "jobs", Short: "List your jobs and runs", Example: `  lull jobs
  lull jobs --watch
  lull jobs --json | jq -r '.[] | select(.state == "failed" and (.run | not)) | .id'`}
	command.Flags().BoolVarP(&all, "all", "a", false, fmt.Sprintf("show every run that is on record, and not just the last %d; --json always does", shownRuns))
	return listing(command, client.Ensure, func(ctx context.Context, c *client.Client) (table[describe.Job], error) {
		t, err := listJobs(ctx, c)
		if asJSON, _ := command.Flags().GetBool("json"); !all && !asJSON {
			t.items = withLatestRuns(t.items)
		}
		return t, err
	})
}

func withLatestRuns(jobs []describe.Job) (shown []describe.Job) {
	runs := 0
	for _, j := range slices.Backward(jobs) {
		ended := j.Run && !j.Ended.IsZero() && len(j.HeldWrites) == 0
		runs += count(ended)
		if !ended || runs <= shownRuns {
			shown = append(shown, j)
		}
	}
	slices.Reverse(shown)
	return shown
}

const jobsHeader = "ID\tNAME\tSTATE\tDONE\tFAILED\tRUNNING\tSUBMITTED\tCOMMAND"

func listJobs(ctx context.Context, c *client.Client) (table[describe.Job], error) {
	t := table[describe.Job]{header: jobsHeader, items: []describe.Job{}, row: jobRow, newestLast: true}
	troubles := map[string]bool{"": true}
	stream, err := c.Jobs().List(ctx, &pb.JobRef{})
	err = wire.Receive(stream, err, func(s *pb.JobStatus) error {
		t.items = append(t.items, describe.JobOf(s))
		if !troubles[s.GetTrouble()] {
			troubles[s.GetTrouble()] = true
			t.notices = append(t.notices, fmt.Sprintf("job %s: %s", s.GetId(), s.GetTrouble()))
		}
		return nil
	})
	if err == nil {
		t.notices = append(t.notices, stream.Trailer().Get(wire.NoticesTrailer)...)
	}
	return t, err
}

func jobRow(j describe.Job) []string {
	if j.Run {
		j.Name = "(run)"
		// Where the whole doesn't fit, the arguments say more than the program's directory.
		if program, _, _ := strings.Cut(j.Command, " "); len(j.Command) > commandWidth && strings.HasPrefix(program, "/") {
			j.Command = j.Command[strings.LastIndex(program, "/")+1:]
		}
	}
	return []string{j.ID, shorten(j.Name, 24), j.Standing(), fmt.Sprintf("%d/%d", j.Counts.Succeeded+j.Counts.Failed, j.Tasks),
		fmt.Sprint(j.Counts.Failed), fmt.Sprint(j.Counts.Running), j.Submitted.Format("Jan _2 15:04"), shorten(j.Command, commandWidth)}
}

func statusCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: "status JOB", Short: "Show how far a job has come", Args: cobra.ExactArgs(1),
		Example: `  lull status nightly
  lull status --json 4qkd | jq .counts`,
		RunE: connected(client.Ensure, func(ctx context.Context, c *client.Client, args []string) error {
			switch dag, err := findDAG(ctx, c, args[0]); {
			case err != nil:
				return err
			case dag != nil && asJSON:
				return printJSON(wire.Each(dag, describe.JobOf))
			case dag != nil:
				return printTable(jobsHeader, wire.Each(dag, describe.JobOf), jobRow)
			}
			s, err := c.Jobs().Status(ctx, jobRef(args[0]))
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(describe.JobOf(s))
			}
			printJob(describe.JobOf(s))
			if s.GetRun() {
				return printRunUsage(ctx, c, s.GetId())
			}
			return nil
		}),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func jobRef(word string) *pb.JobRef { return &pb.JobRef{Id: wire.Text(word)} }

func printJob(j describe.Job) {
	line := func(label, text string) {
		if text != "" {
			fmt.Printf("%-10s %s\n", label, text)
		}
	}
	when := func(label string, t time.Time) {
		if !t.IsZero() {
			line(label, t.Format(time.DateTime))
		}
	}
	line("job", j.ID)
	line("name", j.Name)
	if j.HomeDown {
		j.State = j.Standing()
	}
	line("state", strings.TrimSuffix(j.State+": "+j.Reason, ": "))
	line("tasks", j.Tally())
	line("command", j.Command)
	line("directory", j.Dir)
	line("requires", strings.Join(j.Requires, " "))
	line("again", wire.Lines(j.CommandLine))
	line("home", j.Home)
	if !j.Run {
		line("copies", j.Safety())
	}
	line("after", strings.Join(j.After, ", "))
	line("facts", pairs(j.Facts))
	if j.Held && j.Reason == "" {
		line("held", "until `lull start "+j.ID+"`")
	}
	line("finally", j.Finally)
	when("submitted", j.Submitted)
	when("started", j.Started)
	when("ended", j.Ended)
	if !j.Ended.IsZero() && !j.Delivered {
		line("outputs", "not all here yet")
	}
	line("trouble", j.Trouble)
	for _, note := range j.Notes {
		line("note", note)
	}
}

// printRunUsage adds to a run's status what a batch has for each of its many tasks.
func printRunUsage(ctx context.Context, c *client.Client, id string) error {
	stream, err := c.Jobs().Tasks(ctx, &pb.TasksRequest{Job: &pb.JobRef{Id: id}})
	return wire.Receive(stream, err, func(page *pb.TaskPage) error {
		for _, t := range describe.All(page.GetTasks(), describe.TaskOf) {
			if ran, cpu, memory := usageOf(t); t.Node != "" {
				fmt.Printf("%-10s %s on %s, with %s of CPU and %s of memory\n", "used", ran, t.Node, cpu, memory)
			}
		}
		return nil
	})
}
