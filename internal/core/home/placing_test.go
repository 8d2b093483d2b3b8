package home

import (
	"fmt"
	"testing"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
)

func TestRunsPastAHostsQueueWaitAtHome(t *testing.T) {
	h, asked := New("home", 1), map[model.JobID]model.ClaimID{}
	var step func(Event)
	step = func(event Event) {
		for _, effect := range h.Step(1, event) {
			switch e := effect.(type) {
			case Place:
				step(Placed{Job: e.Job.ID, Hosts: []place.Choice{{Node: "bob"}}})
			case Send:
				asked[e.Job] = e.Order.Claim
			}
		}
	}
	run := func(id, user string, streams model.Streams) bool {
		step(Submitted{Job: &model.Job{
			ID: model.JobID(id), User: model.User{Name: user}, Tasks: 1, Attached: true, Needs: model.Needs{CPUs: 1}, Command: model.Command{Streams: streams}}})
		_, is := asked[model.JobID(id)]
		return is
	}
	step(Advertised{model.Ad{Offer: model.Offer{Node: "bob", Name: "bob", Power: 1, Lend: model.LendAlways, Lent: model.Resources{CPUs: 1, Memory: model.GiB}}}})
	run("first", "ada", model.Streams{OutPipe: 7})
	for i := range 300 {
		run(fmt.Sprint(i), "ada", model.Streams{})
	}
	if len(asked) != 1+maxQueuedRuns {
		t.Errorf("it asked for %d claims", len(asked))
	}
	step(Cancelled{Job: "0"})
	if _, next := asked[model.JobID(fmt.Sprint(maxQueuedRuns))]; !next {
		t.Error("the next run did not take a place that came free")
	}
	if stage, other := run("stage", "ada", model.Streams{InPipe: 7}), run("other", "eve", model.Streams{}); !stage || !other {
		t.Errorf("asked for the next stage of a pipeline: %v; for another user's run: %v", stage, other)
	}
}
