package model

import (
	"fmt"
	"slices"
	"strings"
)

// Group is the hosts that give one reason in the same words.
type Group struct {
	Refusal
	Hosts []string
}

// Groups gathers the hosts by what they said. Those that may yet take the job come first, and then the larger groups.
func (w Why) Groups() []Group {
	var groups []Group
	for _, h := range w.Hosts {
		i := slices.IndexFunc(groups, func(g Group) bool { return g.Refusal == h.Refusal })
		if i < 0 {
			i, groups = len(groups), append(groups, Group{Refusal: h.Refusal})
		}
		groups[i].Hosts = append(groups[i].Hosts, h.Host)
	}
	for _, g := range groups {
		slices.Sort(g.Hosts)
	}
	slices.SortStableFunc(groups, func(a, b Group) int {
		switch lasts := a.Reason.Lasting(); {
		case lasts == b.Reason.Lasting():
			return len(b.Hosts) - len(a.Hosts)
		case lasts:
			return 1
		}
		return -1
	})
	return groups
}

func (g Group) String() string {
	const named = 4
	switch n := len(g.Hosts); {
	case n == 1:
		return g.Hosts[0] + " " + g.Text
	case n <= named:
		return fmt.Sprintf("each of %s %s", strings.Join(g.Hosts, ", "), g.Text)
	default:
		return fmt.Sprintf("each of %s and %d more %s", strings.Join(g.Hosts[:named], ", "), n-named, g.Text)
	}
}

// Hopeless reports whether every host has refused for a reason that waiting won't change.
func (w Why) Hopeless() bool {
	return len(w.Hosts) > 0 && !slices.ContainsFunc(w.Hosts, func(h HostReason) bool { return !h.Reason.Lasting() })
}

// Remedy is a reason's, in the flags that this kind of job has, and for the kind of host that gave it.
func (w Why) Remedy(r Reason) string {
	if w.Service && r == TooFewCPUs {
		return "ask for fewer --cpus"
	}
	for _, h := range w.Hosts {
		switch pool := h.Pool(); {
		case h.Reason != r:
		case r == NotChosen && pool != "":
			return fmt.Sprintf("check the names against `lull place --peers %s --cluster %s`, which lists that pool's hosts", pool, ClusterOf(pool))
		case r == Unwelcome && pool == "" && strings.Contains(h.Host, "cluster /"): // a summary doesn't say whose rule it is
			return "`lull cluster PATH` shows the rules of that cluster's admin, and `lull policy` on a host its owner's"
		}
	}
	return r.Remedy()
}

// Line puts the hosts' reasons, and the most promising remedy, on one line. It
// leaves out the hosts that the user ruled out, unless there are no others.
func (w Why) Line() string {
	groups := w.Groups()
	if chosen := slices.DeleteFunc(slices.Clone(groups), func(g Group) bool { return g.Reason == NotChosen }); len(chosen) > 0 {
		groups = chosen
	}
	var parts []string
	nearest := Accepted // to a yes
	for _, g := range groups {
		parts = append(parts, g.String())
		if r := g.Reason; nearest == Accepted || nearest.Lasting() && !r.Lasting() && r != Accepted || nearest.Lasting() == r.Lasting() && r > nearest {
			nearest = r
		}
	}
	if remedy := w.Remedy(nearest); remedy != "" {
		parts = append(parts, remedy)
	}
	if len(parts) == 0 {
		return w.Summary
	}
	return strings.Join(parts, "; ")
}

// BeingAsked stands for a host or a manager that has not answered yet.
var BeingAsked = Refusal{Reason: Accepted, Text: "is being asked"}

// Undecided reports whether only the manager's silence keeps a job from being hopeless.
func (w Why) Undecided() bool {
	rest := Why{Hosts: slices.DeleteFunc(slices.Clone(w.Hosts), func(r HostReason) bool { return r.Host == Manager && r.Refusal == BeingAsked })}
	return len(rest.Hosts) < len(w.Hosts) && rest.Hopeless()
}

// Manager stands for the hosts of other clusters, until it has answered.
const Manager = "the manager"
