package manager

import (
	"time"

	"github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/parts"
)

// Event is one of the types below, given to Step.
type Event any

// Request is the driver's number for something that it waits on. It is never 0. The Node
// answers with one Done, unless it is told first that the request has Ended.
type Request uint64

// Events that only inform.
type (
	// Configured puts terms in force.
	Configured struct{ Terms Terms }
	// Surveyed is what membership knows now.
	Surveyed struct {
		Self     model.Peer
		Contacts []model.Peer // a few nodes of each cluster, in the order of their paths; never changed
		Known    int          // the members of its own, up or down, with itself
		Borrows  bool         // some peer pool lends to this one
	}
	// Spent is the overhead since the last Spent.
	Spent struct {
		CPU   time.Duration
		Bytes int64
	}
	// Tend is due every second, and after a TendSoon.
	Tend struct{}
	// Spread follows Tend. Trust is a digest of the pool's revocations and settings.
	Spread struct{ Trust uint64 }
	// Tick is due at Wake.
	Tick struct{}
	// Advertise brings the node's own ad, as Describe has completed it. It comes before
	// each Tend, and with Fresh whenever the host has made a new one.
	Advertise struct {
		Member *Member
		Names  []byte // what the ad says of the home's names
		Fresh  bool
		Wire   any
	}
	// Heard brings the ad that a member has gossiped.
	Heard struct{ Member *Member }
	// Told brings the load that a member has sent with a Tell.
	Told struct{ Ad *model.Ad }
	// Gone says that a member is down, or has left.
	Gone struct {
		Node    model.NodeID
		ForGood bool
	}
	// Revoked voids the summaries that a node has signed.
	Revoked struct{ Node model.NodeID }
	// Leaving says whether the cluster is about to end with this node.
	Leaving struct{ Last bool }
	// Learnt brings a summary whose signature is good.
	Learnt struct{ Summary *Summary }
	// Insist lets a person's command try a cluster that had asked for a long rest.
	Insist struct{ Cluster string }
	// Answered ends a Call, a Sign, a Regroup or a Reconcile. With no Reply and no RetryAfter, that has failed.
	Answered struct {
		ID         WaitID
		Reply      any
		RetryAfter time.Duration // the callee is at its bounds
		Moved      bool          // the callee is no longer in the part that it was called for
	}
	// Ended says that the driver is done with a request, answered or not.
	Ended struct{ Request Request }
)

// Events that start a request.
type (
	// Find has the cluster's manager lead a search for this node's home. The Reply is that
	// of the Call, or none if the home's own view has all that there is.
	Find struct {
		Request Request
		Search  Search
	}
	// SearchAsked is a Search that has arrived. The Reply is an Answer, or that of the Call
	// which passed the search on.
	SearchAsked struct {
		Request Request
		Own     bool // it comes from this node
		Search  Search
	}
	// SwapAsked is a Swap that has arrived. The Reply is a SwapReply.
	SwapAsked struct {
		Request Request
		Swap    Swap
	}
	// CatchUp brings the summaries of a node that doesn't manage up to date.
	CatchUp struct{ Request Request }
	// FindPlace moves this node to another part of its cluster, if one is clearly nearer.
	FindPlace struct{ Request Request }
	// GaugeAsked is a Gauge that has arrived. The Reply is a GaugeReply.
	GaugeAsked struct {
		Request Request
		Gauge   Gauge
	}
	// Admit asks the budget for a request that the driver serves. The Reply is an int: how
	// many hosts' worth it may have until it has Ended.
	Admit struct {
		Request Request
		Own     bool
	}
	// PollMembers asks some members for their loads.
	PollMembers struct {
		Request Request
		Members []model.NodeID
	}
	// Ask sends a message of the driver's to a cluster, or with Peer, a search to the nodes Via
	// of a peer pool, which Cluster then names. The Reply is that of the Call.
	Ask struct {
		Request Request
		Cluster string
		Via     []model.NodeID
		Peer    bool
		Message any
	}
)

// Effect is one of the types below, returned by Step.
type Effect any

// WaitID matches an Answered to the effect that it ends.
type WaitID uint64

// The effects.
type (
	// Gossip sends the node's ad to all its cluster.
	Gossip struct{ Ad *Advertise }
	// Call sends one of the messages below, or an Ask's, to be Answered within Patience.
	Call struct {
		ID       WaitID
		To       model.NodeID
		Cluster  string
		Summary  *Summary // if set, what makes To callable
		Patience time.Duration
		Message  any
	}
	// Sign asks for the cluster's summary to be signed. The Reply is the *Summary as others will read it.
	Sign struct {
		ID      WaitID
		Summary *Summary
	}
	// Reconcile exchanges revocations and settings with a node of another cluster.
	Reconcile struct {
		ID   WaitID
		With model.NodeID
	}
	// Regroup moves some members to another part of the cluster, and tells all the present ones.
	Regroup struct {
		ID      WaitID
		Part    string
		Nodes   []model.NodeID
		Whole   bool         // in place of Nodes: all the members, also those that are down
		Through model.NodeID // a member of that part, unless it is new
	}
	// Cancel says that an answer is no longer wanted.
	Cancel struct{ ID WaitID }
	// Done answers a request.
	Done struct {
		Request    Request
		Reply      any
		RetryAfter time.Duration // in place of a Reply: this node is at its bounds
		Err        error         // likewise: ErrSilent or a BusyError, of the cluster that was asked
	}
	// Rejoin introduces the signer of a summary of this node's own cluster, who is not a known
	// member. The cluster may have been split, and this is the way back.
	Rejoin struct{ Summary *Summary }
	// HorizonChanged is for the home.
	HorizonChanged struct{ Horizon home.Horizon }
	// TookOver says that this node has begun to manage, in a pool where that matters.
	TookOver struct{}
	// TendSoon asks for a Tend before the second is over.
	TendSoon struct{}
)

// The messages of a Call, and their replies.
type (
	// Tell brings the caller's load to its manager. Any Reply will do.
	Tell struct{ Ad *Advertise }
	// PollLoad asks a member for its load. The Reply is a *model.Ad.
	PollLoad struct{}
	// Search asks for hosts. With Here, the Reply is an Answer.
	Search struct {
		Job        *model.Job
		Claims     int
		Wide       bool // go on to farther clusters even if near ones have room
		PassedOver map[model.NodeID]model.Reason
		Order      []string // the clusters that the home prefers
		Own        bool     // the home doesn't know the loads of its own cluster
		Here       bool     // ask no other cluster
		Forwarded  bool     // lead the search, manager or not
		Wire       any
	}
	// Ping measures the round trip to the callee. The Reply is a time.Duration.
	Ping struct{}
	// Measure asks a member for its round trips to some others. The Reply is a parts.Trips.
	Measure struct{ Nodes []model.NodeID }
	// Gauge asks another part of the cluster about itself. The Reply is a GaugeReply.
	Gauge struct {
		Subnet   string
		Bringing parts.Census // the caller's part, if that wants to be taken in
	}
	// GaugeReply answers a Gauge.
	GaugeReply struct {
		parts.Census
		Mates   int          // its members in that subnet
		Member  model.NodeID // to measure: one of those, if there is any
		Welcome bool
	}
	// Swap compares two nodes' summaries. The Reply is a SwapReply.
	Swap struct {
		Digest   uint64
		Own      *Summary // the caller's cluster's, if that is news
		Pull     bool     // send those that are newer than Versions
		Versions map[string]int64
		Most     int // hosts' worth, that the caller's bounds have room for
	}
	// SwapReply answers a Swap.
	SwapReply struct {
		Digest     uint64
		Summaries  []*Summary
		More       bool
		Manager    model.NodeID // if the callee isn't that
		OtherTrust bool         // the caller's driver has found that their revocations or settings differ
	}
)
