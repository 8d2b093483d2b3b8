// Package place owns the choice among hosts that could run a job.
//
// Randomness arrives as a seed, so that a simulation replays exactly.
package place

import (
	"math"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/rule"
)

// Host is one candidate for one job. It has passed the job's constraints, and
// its owner's as far as they are known.
type Host struct {
	Node     model.NodeID
	Name     string
	Power    float64       // of one core
	Free     float64       // cores
	CPUs     int           // that one claim takes here
	Room     int           // claims that fit now; with none, its queue is the only way in
	FreeIn   time.Duration // with no Room, about how long until it has; model.Forever if nobody can tell
	Capacity int           // claims that would fit if no guest were there
	Held     int           // claims that the job already has here
	Rank     float64       // of --rank, else 0
	Distance int           // of its cluster; 0 for the home's own
	Cached   float64       // the share of the job's input bytes that it has
	Priority float64       // that its owner last gave this user

	Facts *rule.Host // nil unless NeedsFacts; an unknown Bandwidth or RTT is 0
}

// Unranked is the Rank of a host on which the expression fails.
const Unranked = -math.MaxFloat32

// Available returns the power of the host's free cores.
func (h *Host) Available() float64 { return h.availableAfter(0) }

func (h *Host) availableAfter(claims int) float64 { return h.Power * h.freeAfter(claims) }

func (h *Host) freeAfter(claims int) float64 {
	if free := h.Free - float64(claims*h.CPUs); free > 0 { // max is slower, for its care with NaN
		return free
	}
	return 0
}

// Want is a job and the hosts that could run it.
type Want struct {
	ID      model.JobID
	Claims  int // beyond those that it holds
	Hosts   []Host
	Facts   *rule.Job      // nil unless NeedsFacts
	Runtime time.Duration  // of one task at power 100; 0 if unknown
	Tasks   int            // unfinished
	On      []model.NodeID // where it runs, or ran if Tasks is 0; only Wants[0] can be given more hosts than these
}

// Edge says that one job waits for another, and reads Bytes of its output.
type Edge struct {
	From, To int // indexes of Wants
	Bytes    int64
}

// Caller is who submitted the job, or whose connection a service starts for.
type Caller struct {
	User, Owner, Node string
	Groups            []string
	Hints             map[string]string // from the service's caller
}

// Request is a mapper's input. A mapper doesn't change it.
type Request struct {
	Wants   []Want // the job being placed, and then the rest of its graph
	Edges   []Edge
	Home    model.NodeID
	Caller  Caller
	Scope   string // the path of the cluster that the hosts are from
	Widest  bool   // there is no wider scope
	Fresh   bool   // the hosts were asked just now
	Crowded bool   // gangs have had to wait, so hosts that are empty had better stay so
	Explain bool   // also list the hosts that aren't needed, to show their scores
	Seed    uint64
	Turn    int // counts the claims that this home has asked for
	Weights Weights
}

// Choice is an entry of a mapper's list.
type Choice struct {
	Node  model.NodeID
	Score float64
}

// Plan is a mapper's answer.
//
// The home walks a list and asks for one claim for each entry whose host has
// room. It goes round again until it has the claims that it wants or no listed
// host has room, and then waits in the queues of listed hosts, in order. A host
// that isn't listed is never used, and an empty list means wait.
type Plan struct {
	Hosts [][]Choice // one list for each Want
	// After reserves the first job's hosts from that much later. Only the first time that a mapper names for a job counts.
	After time.Duration
	Wider bool // ask again with a wider scope; never set if the request is the widest
	Query bool // ask again after asking the hosts; never set if the request is fresh
}

// MaxAfter is how far ahead a mapper may reserve hosts. Until then they let in only work that can be out of the way in time.
const MaxAfter = time.Hour

// Mapper chooses hosts.
type Mapper func(*Request) (Plan, error)

// cramped reports whether a wider scope could give the job room that it lacks.
func (r *Request) cramped() bool {
	if r.Widest || len(r.Wants) == 0 {
		return false
	}
	w := &r.Wants[0]
	short := w.Claims
	for i := 0; i < len(w.Hosts) && short > 0; i++ {
		short -= max(w.Hosts[i].Room, 0)
	}
	return short > 0
}

// separately makes a mapper that lists hosts for each job without regard to the others.
func separately(list func(*Request, *Want, *generator) []Choice) Mapper {
	return func(r *Request) (Plan, error) {
		plan, random := Plan{Hosts: make([][]Choice, len(r.Wants)), Wider: r.cramped()}, generator(r.Seed)
		for i := range r.Wants {
			plan.Hosts[i] = list(r, &r.Wants[i], &random)
		}
		return plan, nil
	}
}
