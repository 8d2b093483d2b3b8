package manager

import (
	"slices"
	"testing"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

func TestOthersFollowsContactsAndSummaries(t *testing.T) {
	n, wall := New(at(0), nil), time.Unix(1e9, 0)
	self := model.Peer{ID: "me", Cluster: "/lab"}
	summary := func(cluster string, version int64, dissolved bool) Event {
		return Learnt{&Summary{Cluster: cluster, Version: wall.UnixNano() + version, Ranking: []model.NodeID{model.NodeID(cluster[1:])}, Dissolved: dissolved}}
	}
	for i, step := range []struct {
		event Event
		want  []string
	}{
		{Surveyed{Self: self, Contacts: []model.Peer{{ID: "b", Cluster: "/b"}, self}}, []string{"/b"}},
		{summary("/a", 0, false), []string{"/a", "/b"}},
		{summary("/b", 0, true), []string{"/a"}},
		{summary("/b", 1, false), []string{"/a", "/b"}},
		{Revoked{"a"}, []string{"/b"}},
		{Surveyed{Self: self, Contacts: []model.Peer{{ID: "c", Cluster: "/c"}}}, []string{"/b", "/c"}},
	} {
		n.Step(at(float64(i)), wall, step.event)
		if got := n.Others(); !slices.Equal(got, step.want) {
			t.Errorf("after step %d, the others are %v, not %v", i, got, step.want)
		}
	}
}
