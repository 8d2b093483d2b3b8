package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/host"
	"github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/parts"
	"github.com/lullpool/lull/internal/core/policy"
	"github.com/lullpool/lull/internal/core/standby"
)

// Node is one simulated machine with its daemon.
type Node struct {
	ID        model.NodeID
	Owner     float64     // cores that its owner is using
	Others    model.Bytes // and memory
	Presence  policy.Presence
	OwnerGPUs []string
	Cut       bool // off the network
	Side      int  // of a partition
	Bounds    manager.Bounds

	w                  *World
	offer              model.Offer
	policy             policy.Policy
	gpus               []string
	rate               float64       // of its clock
	epoch              model.Time    // what that showed when the world began
	skew               time.Duration // of its time of day
	behind             time.Duration // jumps of the clock that its host has yet to hear of
	doom               int           // it crashes before the last of this many more effects
	inhabited, present bool          // by Sit, which then stands for Presence
	leftAt             time.Duration
	jobs               []*Job
	sampled            float64 // Owner, at the last sample
	sensed             policy.Presence
	stirredAt          time.Duration // when that last changed
	location           Location
	placed
	meter
	files userFiles
	standing
	starts uint32
	up     bool
	wakeAt time.Duration // while asleep

	// Lost in a crash.
	home               *home.Home
	host               *host.Host
	homeTick, hostTick model.Time
	runners            map[model.Serial]*runner
	saves              []home.Effect
	savedThrough       uint64
	ad                 model.Ad
	commitment
	managing
	leading
}

// AddNode starts a node that lends these CPUs.
func (w *World) AddNode(name string, cpus int, power float64, lend model.Lend) *Node {
	return w.addNode(name, cpus, power, lend, parts.Placement{})
}

func (w *World) addNode(name string, cpus int, power float64, lend model.Lend, p parts.Placement) *Node {
	n := &Node{ID: model.NodeID(name), w: w, rate: 0.98 + 0.04*w.random.Float64(), epoch: model.Time(time.Hour + w.upTo(1000*time.Hour)), Bounds: manager.Default}
	if w.Skips { // or a host would be hours out in what it says of a long task
		n.rate = 1
	}
	n.offer = model.Offer{
		Node: n.ID, Name: name, Cluster: w.Cluster, Platform: "linux/amd64", Power: power, Lend: lend,
		Lent: model.Resources{CPUs: cpus, Memory: model.Bytes(cpus) * 2 * model.GiB},
	}
	n.policy = policy.Policy{IdleAfter: policy.IdleAfter, EvictAfter: policy.EvictAfter, Grace: policy.Grace, Reserve: 100 * model.MiB}
	n.location, n.placement, n.given = w.Location, p, p
	w.nodes, w.byID[n.ID] = append(w.nodes, n), n
	w.enrol(n)
	n.standing = standing{votes: map[model.NodeID]standby.Vote{}, successions: map[model.JobID]*model.Succession{}, stale: map[model.JobID]*jobCopy{}}
	w.addContact(n)
	n.Boot()
	return n
}

func (n *Node) clock() model.Time {
	if n.rate == 1 { // a float can't hold years to the nanosecond
		return n.epoch.Add(n.w.now)
	}
	return n.epoch.Add(time.Duration(float64(n.w.now) * n.rate))
}

func (n *Node) until(t model.Time) time.Duration {
	return time.Duration(float64(t.Sub(n.clock()))/n.rate) + 2 // past any rounding
}

func (n *Node) asleep() bool { return n.w.now < n.wakeAt }

// after does something in this run of the daemon, once the machine is awake.
func (n *Node) after(d time.Duration, do func()) {
	w := n.w
	w.serial++
	w.agenda.push(appointment{w.now - w.skipped + max(d, 0), w.serial, n, n.starts, do})
}

func (n *Node) every(d time.Duration, do func()) {
	var again func()
	again = func() { do(); n.after(d, again) }
	n.after(n.w.upTo(d), again)
}

// Boot starts the daemon, if it isn't running.
func (n *Node) Boot() {
	if n.up {
		return
	}
	n.starts++
	n.up, n.wakeAt = true, 0
	n.home, n.host = home.New(n.ID, n.starts), host.New(n.starts)
	n.homeTick, n.hostTick = model.Never, model.Never
	n.runners, n.saves, n.awaiting = map[model.Serial]*runner{}, nil, nil
	n.commitment = commitment{}
	n.managing = n.newManaging()
	n.sample()
	n.SetLend(n.offer.Lend)
	n.exchange()
	n.keepTime()
	n.stepHome(n.horizon())
	if n.w.Standbys {
		n.resumeTerm()
	}
	for _, c := range n.own() {
		if !c.state.Final() && !c.job.waits() {
			n.stepHome(home.Submitted{Job: &c.spec, Past: pastOf(c.records)})
		}
	}
	n.resumePipelines()
	n.catchUpOnMoves()
}

// keepTime starts all that a daemon does by the clock.
func (n *Node) keepTime() {
	w, second := n.w, n.w.random.IntN(10)
	n.every(time.Second, func() {
		// The averages don't depend on how often they are sampled, so a long run samples a steady machine less.
		if steady := w.Lean && w.now-n.stirredAt > 30*time.Second && n.Owner == n.sampled && n.Presence == n.sensed; !steady || second%5 == 0 {
			n.sample()
		}
		if w.Attentive && len(n.runners) > 0 {
			for quarter := range time.Duration(3) {
				n.after((1+quarter)*time.Second/4, n.sample)
			}
		}
		n.endSecond()
		n.tend()
		second++
		if second%10 == 0 {
			n.catchUpOnMoves()
			n.exchange()
		}
	})
}

// survives reports whether the daemon lives to carry out one more effect.
func (n *Node) survives() bool {
	if n.doom > 0 && n.up {
		n.doom--
		if n.doom == 0 {
			n.Crash()
			n.w.After(n.w.upTo(20*time.Second), n.Boot)
		}
	}
	return n.up
}

// Crash kills the daemon, its guests and its clients.
func (n *Node) Crash() {
	n.up, n.runners = false, nil
	n.w.relistLater()
	for _, j := range n.jobs {
		if j.Attached && !j.State.Final() {
			j.State = model.Cancelled
		}
	}
}

// Sleep suspends the machine. Its clock runs on.
func (n *Node) Sleep(d time.Duration) { n.wakeAt = max(n.wakeAt, n.w.now+d) }

// SetLend changes the owner's mind.
func (n *Node) SetLend(lend model.Lend) {
	n.offer.Lend = lend
	n.Configure(func(*policy.Policy) {})
}

// Configure changes the owner's policy.
func (n *Node) Configure(change func(*policy.Policy)) {
	change(&n.policy)
	n.offer.Terms++
	if n.up {
		n.stepHost(host.Configured{Offer: n.offer, Policy: n.policy, GPUs: n.gpus, IdleCgroup: true, Threshold: n.w.Threshold})
	}
}

// Pause is `lull pause`, or with false `lull resume`.
func (n *Node) Pause(paused bool) {
	n.Configure(func(p *policy.Policy) {
		p.Pause = (policy.Pause{})
		if paused {
			p.Pause.By = "its owner"
		}
	})
}

// AddGPUs lends these too.
func (n *Node) AddGPUs(uuids ...string) {
	n.gpus = append(n.gpus, uuids...)
	n.offer.Lent.GPUs = len(n.gpus)
	n.SetLend(n.offer.Lend)
}

// Evict stops all guests.
func (n *Node) Evict() {
	n.after(0, func() {
		n.stepHost(host.Expelled{Refusal: model.Refusal{Reason: model.OwnerBusy, Text: "was taken back"}, Grace: time.Hour})
	})
}

// Sit brings an owner who uses that many cores to the machine, or takes them away.
func (n *Node) Sit(present bool, cores float64) {
	if !n.inhabited {
		n.inhabited, n.leftAt = true, n.w.now-24*time.Hour
	}
	if n.present {
		n.leftAt = n.w.now
	}
	n.present, n.Owner = present, 0
	if present {
		n.Owner = cores
	}
}

// Working returns the CPUs of the tasks that are running and not frozen.
func (n *Node) Working() (cpus int) {
	for _, r := range n.runners {
		if r.task != nil && !r.frozen {
			cpus += r.size.CPUs
		}
	}
	return cpus
}

// Ad returns the latest that the host has made.
func (n *Node) Ad() *model.Ad { return &n.ad }

func (n *Node) sample() {
	if n.Owner != n.sampled {
		n.sampled, n.stirredAt = n.Owner, n.w.now
	}
	if n.present {
		n.leftAt = n.w.now
	}
	if n.inhabited {
		n.Presence.Idle.Value = n.w.now - n.leftAt
	}
	n.sensed = n.Presence
	e := host.Sampled{Wall: n.w.Wall().Add(n.skew), Owner: n.Owner, Spare: n.offer.Lent.Memory - n.Others, Presence: n.Presence, OwnerGPUs: n.OwnerGPUs}
	for leaseID, r := range n.runners {
		if r.task != nil {
			e.Spare -= r.task.memory
			e.Guests = append(e.Guests, host.Usage{LeaseID: leaseID, Cores: 1, Memory: r.task.memory})
		}
	}
	slices.SortFunc(e.Guests, func(a, b host.Usage) int { return cmp.Compare(a.LeaseID, b.LeaseID) })
	n.stepHost(e)
}

// tick arranges for a core's next Tick, unless an earlier one is arranged.
func (n *Node) tick(arranged *model.Time, wake model.Time, do func()) {
	if wake >= *arranged {
		return
	}
	*arranged = wake
	n.after(n.until(wake), func() {
		if *arranged == wake {
			*arranged = model.Never
			do()
		}
	})
}
