package manager

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// Standing is how ready a node is to manage. The least is chosen.
type Standing uint8

// The standings. Their numbers are sent.
const (
	Willing   Standing = iota
	Unwilling          // it lends nothing, is paused, or won't be here for long
	Strained           // it has been near its bound for a while
)

// StandingOf returns that of the node with an ad.
func StandingOf(ad *model.Ad, strained bool) Standing {
	switch closed := ad.Closed.Reason; {
	case strained:
		return Strained
	case ad.Lend == model.LendNever, ad.Draining, ad.OutboundOnly, closed == model.Paused, closed == model.OnBattery:
		return Unwilling
	}
	return Willing
}

// Mode is where a cluster's loads go.
type Mode string

// The modes.
const (
	Publish   Mode = "publish" // to every member
	ToManager Mode = "manager"
	Poll      Mode = "poll" // nowhere, until the manager asks
)

// Polls reports whether a member must ask hosts for their loads before it answers.
// One that stands in for the manager has not been told them.
func (m Mode) Polls(manages bool) bool { return m == Poll || m == ToManager && !manages }

// Member is what a node's ad says to managers. It is never changed, so all who have heard it can share it.
type Member struct {
	model.Ad
	Standing Standing
	Intake   float64  // of Bounds
	Rules    []string // that a job must meet there
	Largest  int      // the largest part that its bounds allow
	Outside  int      // about how many are up in the cluster's other parts; only from a manager, in a cluster with a bound

	// The driver gives these.
	Subnet string       // empty if it has none that says where it is
	Anchor model.NodeID // the node that a pilot works for
}

// known is a member, with what this node has seen of it.
type known struct {
	*Member
	heard, fullSince model.Time
	spell            time.Duration // how long it tends to stay full
}

// Cluster is a node's own, with the members that are up.
type Cluster struct {
	members map[model.NodeID]*known
	order   []*known       // by ID
	ranking []model.NodeID // nil if it must be worked out again
	intake  float64        // the least of any member; 0 likewise
	rules   rulebook
}

// NewCluster returns one with no members.
func NewCluster() *Cluster { return &Cluster{members: map[model.NodeID]*known{}} }

// Heard takes a member's ad. It reports whether the member is new, or has another standing or other terms.
func (c *Cluster) Heard(now model.Time, m *Member) (changed bool) {
	old := c.members[m.Node]
	changed = old == nil || old.Standing != m.Standing || old.Terms != m.Terms
	if old == nil || old.Standing != m.Standing || old.Lend != m.Lend {
		c.ranking = nil
	}
	if old == nil || old.Intake != m.Intake {
		c.intake = 0
	}
	if old == nil {
		old = &known{spell: guessedSpell}
		c.members[m.Node], c.order = old, slices.Insert(c.order, c.index(m.Node), old)
	}
	old.update(now, m)
	return changed
}

// Loaded takes a load that didn't come by gossip. Who is up, and who manages, is for gossip alone to say.
func (c *Cluster) Loaded(now model.Time, ad *model.Ad) {
	if old := c.members[ad.Node]; old != nil {
		m := *old.Member
		m.Load, m.Holdings = ad.Load, ad.Holdings
		m.Closed = old.Closed
		c.Heard(now, &m)
	}
}

// Gone says that a member is down, or has left.
func (c *Cluster) Gone(id model.NodeID) {
	if c.members[id] == nil {
		return
	}
	i := c.index(id)
	delete(c.members, id)
	c.order, c.ranking, c.intake = slices.Delete(c.order, i, i+1), nil, 0
}

// index returns where a member is in the order, or would be.
func (c *Cluster) index(id model.NodeID) int {
	i, _ := slices.BinarySearchFunc(c.order, id, func(m *known, id model.NodeID) int { return cmp.Compare(m.Node, id) })
	return i
}

// Member returns one that is up, or nil.
func (c *Cluster) Member(id model.NodeID) *Member {
	if m := c.members[id]; m != nil {
		return m.Member
	}
	return nil
}

// Size counts the members that are up.
func (c *Cluster) Size() int { return len(c.members) }

// lasting returns the members, up or absent, but for pilots, which only their own cluster uses.
func (c *Cluster) lasting(absent []model.Ad) []*known {
	members := slices.Clone(c.order)
	for _, ad := range absent {
		members = append(members, &known{Member: &Member{Ad: ad}})
	}
	return slices.DeleteFunc(members, func(m *known) bool { return m.Temporary })
}

// Ranking returns the manager, and then the two that would follow it. Members that
// have the same ads agree on it, so there is no election to hold.
func (c *Cluster) Ranking() []model.NodeID {
	if c.ranking != nil {
		return c.ranking
	}
	for standing := Willing; standing <= Strained; standing++ {
		for _, dedicated := range []bool{true, false} {
			for _, m := range c.order {
				if m.Standing == standing && (m.Lend == model.LendAlways) == dedicated && !m.Temporary {
					c.ranking = append(c.ranking, m.Node)
				}
				if len(c.ranking) == 3 {
					return c.ranking
				}
			}
		}
	}
	return c.ranking
}

// Manager returns the member that manages, or nothing if none can.
func (c *Cluster) Manager() model.NodeID {
	if ranking := c.Ranking(); len(ranking) > 0 {
		return ranking[0]
	}
	return ""
}

// AdGap returns how long a member must wait between ads about its load, so that all of
// them together don't take the most frugal one past its bounds.
func (c *Cluster) AdGap() time.Duration {
	if c.intake == 0 {
		c.intake = math.Inf(1)
		for _, m := range c.members {
			if m.Intake > 0 {
				c.intake = max(min(c.intake, m.Intake), Least.Intake())
			}
		}
	}
	return time.Duration(float64(len(c.members)) / c.intake * float64(time.Second))
}
