package cli

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// placement is `lull place --json`.
type placement struct {
	Mapper  string      `json:"mapper"`
	Scores  string      `json:"scores,omitempty"` // what they mean
	Scope   string      `json:"scope"`
	Claims  int         `json:"claims"`
	Hosts   []candidate `json:"hosts"` // the mapper's list first, in order
	Graph   []planned   `json:"graph,omitempty"`
	Printed []string    `json:"printed,omitempty"`
}

type candidate struct {
	Name    string   `json:"name"`
	Claims  int      `json:"claims"`
	Score   *float64 `json:"score"` // null unless the mapper lists it
	Rank    *float64 `json:"rank"`  // null if the expression fails there
	Room    int      `json:"room"`
	Cached  float64  `json:"cached"`
	Refusal string   `json:"refusal,omitempty"`
}

type planned struct {
	Job   string   `json:"job"`
	Name  string   `json:"name"`
	Hosts []string `json:"hosts"`
}

func describePlacement(p *pb.Placement) placement {
	return placement{
		Mapper: wire.Text(p.GetMapper()), Scores: wire.Text(p.GetScores()), Scope: wire.Text(p.GetScope()), Claims: int(p.GetClaims()), Printed: wire.Each(p.GetPrinted(), wire.Text),
		Graph: wire.Each(p.GetOthers(), func(o *pb.Planned) planned {
			return planned{wire.Text(o.GetJob()), wire.Text(o.GetName()), append([]string{}, wire.Each(o.GetHosts(), wire.Text)...)}
		}),
		Hosts: wire.Each(p.GetHosts(), func(h *pb.Candidate) candidate {
			c := candidate{
				Name: wire.Text(h.GetNode().GetName()), Claims: int(h.GetClaims()), Room: int(h.GetRoom()),
				Cached: wire.Finite(h.GetCached()), Refusal: wire.Refusal(h.GetRefusal()).Text,
			}
			if rank := wire.Finite(h.GetRank()); rank != place.Unranked {
				c.Rank = &rank
			}
			if h.GetListed() {
				c.Score = new(wire.Finite(h.GetScore()))
			}
			return c
		}),
	}
}

func (c candidate) row() []string {
	score, note := "-", c.Refusal
	if c.Score != nil {
		score = fmt.Sprintf("%.4g", *c.Score)
	} else if note == "" {
		note = "is not on the mapper's list"
	}
	rank := "-"
	if c.Rank != nil {
		rank = fmt.Sprintf("%.4g", *c.Rank)
		if math.Abs(*c.Rank) >= 1e4 { // such as a size in bytes
			rank = fmt.Sprintf("%.0f", *c.Rank)
		}
	} else if note == "" {
		note = "comes last, as --rank fails there"
	}
	return []string{c.Name, strconv.Itoa(c.Claims), score, rank, strconv.Itoa(c.Room), fmt.Sprintf("%.0f%%", 100*c.Cached), note}
}

func (p placement) print() error {
	for _, line := range p.Printed {
		notice("%s: %s", p.Mapper, line)
	}
	fmt.Printf("%s places %s among the hosts of %s", p.Mapper, model.Count(p.Claims, "claim"), p.Scope)
	if p.Scores != "" {
		fmt.Print("; a score is ", p.Scores)
	}
	fmt.Println()
	if err := printTable("HOST\tCLAIMS\tSCORE\tRANK\tROOM\tCACHED\tNOTE", p.Hosts, candidate.row); err != nil || len(p.Graph) == 0 {
		return err
	}
	fmt.Println()
	return printTable("OTHER JOB\tNAME\tHOSTS", p.Graph, func(o planned) []string { return []string{o.Job, o.Name, strings.Join(o.Hosts, ", ")} })
}

func placeCommand() *cobra.Command {
	var (
		s       submitFlags
		job     string
		asJSON  bool
		request pb.PlaceRequest
	)
	command := &cobra.Command{
		Use:   "place [FLAGS] [--] [COMMAND [ARG]...]",
		Short: "Show where a job would go, and each host's score or refusal",
		Long: `Show where a job would go, and each host's score or refusal.

It takes the flags of submit, asks the hosts, and runs nothing.`,
		Example: `  lull place --require 'host.memory >= 16G' --rank host.power
  lull place --mapper split.star --array 1-8 -- ./render {}
  lull place --job JOB`,
		DisableFlagsInUseLine: true,
		PreRunE: func(command *cobra.Command, args []string) error {
			if job != "" {
				request.What = &pb.PlaceRequest_Job{Job: jobRef(job)}
				if len(args) > 0 || command.Flags().NFlag() > 2 || command.Flags().NFlag() == 2 && !asJSON {
					return usage("--job shows a job as it was submitted, so it takes no command and no other flag")
				}
				return nil
			}
			if len(args) == 0 && s.Shell == nil && s.EachLine == "" {
				args = []string{"true"}
			}
			err := s.describe(args)
			for _, line := range s.warnings {
				notice("%s", line)
			}
			if err == nil {
				request.What = &pb.PlaceRequest_Request{Request: s.described.Job}
			}
			return err
		},
		RunE: connected(client.Ensure, func(ctx context.Context, c *client.Client, _ []string) error {
			reply, err := c.Work.Place(ctx, &request)
			if err != nil {
				return err
			}
			for _, line := range reply.GetWarnings() {
				notice("%s", wire.Text(line))
			}
			p := describePlacement(reply)
			if asJSON {
				err = printJSON(p)
			} else {
				err = p.print()
			}
			if err == nil && !slices.ContainsFunc(p.Hosts, func(c candidate) bool { return c.Score != nil }) {
				notice("the job would not start: every host refuses it, or is not on the mapper's list")
			}
			return err
		}),
	}
	f := command.Flags()
	flagOf(f, &job, nonEmpty, "job", "JOB", "a job that has been submitted, with the rest of its graph")
	f.BoolVar(&asJSON, "json", false, "print JSON")
	s.bind(f)
	return command
}
