package spec

import (
	"slices"
	"testing"

	"github.com/lullpool/lull/internal/wire/pb"
)

func TestWhichJobsOfAGraphAreHeld(t *testing.T) {
	cases := []struct {
		id                     string
		batch                  *pb.Batch
		held, started, awaited bool
	}{
		{"root", &pb.Batch{}, true, true, true},
		{"by its user", &pb.Batch{Hold: true}, true, false, true},
		{"after another graph", &pb.Batch{After: []string{"outside"}}, true, true, false},
		{"middle", &pb.Batch{After: []string{"outside", "root"}}, false, false, true},
		// It would start if that job were cancelled.
		{"after any", &pb.Batch{After: []string{"outside", "middle"}, AfterAny: 1}, true, true, false},
		{"last", &pb.Batch{After: []string{"by its user"}}, false, false, false},
	}
	var jobs []*Submission
	for _, c := range cases {
		jobs = append(jobs, &Submission{Job: &pb.BatchRequest{Request: &pb.Request{Id: c.id}, Batch: c.batch}})
	}
	toStart := HoldGraph(jobs)
	for i, c := range cases {
		if started := slices.Contains(toStart, i); c.batch.GetHold() != c.held || started != c.started || c.batch.GetAwaited() != c.awaited {
			t.Errorf("%s: held %v, to be started %v, awaited %v", c.id, c.batch.GetHold(), started, c.batch.GetAwaited())
		}
	}
}
