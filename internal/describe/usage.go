package describe

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/lullpool/lull/internal/core/usage"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Used is one element of `lull usage --json`: what a user has had of a host.
type Used struct {
	User string `json:"user"`
	Host string `json:"host"`
	usage.Totals
}

// UsageOf decodes a list, by user and then host. The notices say what it lacks.
func UsageOf(list *pb.UsageList) (all []Used, notices []string) {
	all = All(list.GetUsed(), func(u *pb.Used) Used {
		seconds := func(s float64) float64 { return math.Round(1000*max(wire.Finite(s), 0)) / 1000 }
		return Used{wire.Text(u.GetUser()), wire.Text(u.GetHost()), usage.Totals{
			Tasks: u.GetTasks(), CPU: seconds(u.GetCpu()), CPUsHeld: seconds(u.GetCpusHeld()), GPUsHeld: seconds(u.GetGpusHeld())}}
	})
	slices.SortFunc(all, func(a, b Used) int { return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Host, b.Host)) })
	if list.GetTrouble() != "" {
		notices = append(notices, list.GetTrouble())
	}
	if missing := slices.Sorted(slices.Values(list.GetMissing())); len(missing) > 0 {
		notices = append(notices, wire.Text("each host keeps its own count, and this lacks those that are down or did not answer: "+strings.Join(missing, ", ")))
	}
	return all, notices
}
