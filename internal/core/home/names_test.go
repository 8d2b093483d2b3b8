package home

import (
	"fmt"
	"testing"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

func TestAHostThatIsGoneForGoodKeepsItsNameForItsTasks(t *testing.T) {
	h := New("home", 1)
	h.Step(0, Advertised{model.Ad{Offer: model.Offer{Node: "id", Name: "bob", Lend: model.LendAlways, Lent: model.Resources{CPUs: 1, Memory: model.GiB}}}})
	h.Step(0, Submitted{Job: &model.Job{ID: "job", Tasks: 1, Needs: model.Needs{CPUs: 1}}})
	h.Step(0, Reported{Host: "id", Report: model.Report{
		Claim: model.ClaimID{Home: "home"}, Job: "job", Serial: 1, LeaseID: 1, Phase: model.Ready, Renewal: true, Running: &model.Assignment{N: 1, Try: 1}}})
	h.Step(0, Vanished{Host: "id", ForGood: true})
	if running := h.Running("job"); len(running) != 1 || running[0].HostName != "bob" {
		t.Errorf("got %+v, want one attempt on bob", running)
	}
}

func TestNamesOfFormerHostsAreForgotten(t *testing.T) {
	h, now := New("home", 1), model.Time(0)
	for i := range 5000 {
		host := model.NodeID(fmt.Sprint("id", i))
		h.Met(host, "pilot")
		now = now.Add(time.Minute)
		h.Step(now, Vanished{Host: host, ForGood: true})
	}
	if got := len(h.formerly); got > 61 || h.Name("id4950") != "pilot" || h.Name("id0") != "id0" {
		t.Errorf("%d names are kept; a recent one is %s, and the first is %s", got, h.Name("id4950"), h.Name("id0"))
	}

	h.Met("busy", "bob")
	h.onHost["busy"] = []*claim{{}}
	for range 3 {
		h.now = h.now.Add(nameLife)
		h.forgetNames()
	}
	if h.Name("busy") != "bob" {
		t.Error("a host that has a claim lost its name")
	}
}
