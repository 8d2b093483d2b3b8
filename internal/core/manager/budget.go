package manager

import (
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/parts"
)

// Bounds are what an owner lets membership, ads and a manager's work cost, over any Window.
type Bounds struct {
	CPU     float64     // cores
	Network model.Bytes // a second, sent and received
}

// The bounds of an owner who has set none, and the least that membership works in.
var (
	Default = Bounds{CPU: 0.05, Network: 256 * model.KiB}
	Least   = Bounds{CPU: 0.002, Network: 2 * model.KiB}
)

const (
	// Window is the time over which use is averaged.
	Window = 10 * time.Second
	// The budget is in seconds of the bound. It gains refill a second, up to burst, so a Window
	// can spend 8 of its 10. The rest is for what is under way when the budget runs out.
	refill, burst, maxDebt = 0.55, 2.5, 30.0
	// A node turns callers away for leastRest when its budget falls to low, and is strained if that keeps happening.
	low, rested = 0.25, burst / 2
	leastRest   = 2 * time.Second
	strainAt    = 6 * time.Second

	// Others' ads may take adShare of a bound, at about these costs each.
	adShare, adBytes, adCPU = 0.25, 600, 200 * time.Microsecond
	// staleLoad is the longest gap between ads at which a cluster's hints are still of use.
	staleLoad = 30 * time.Second
	// Turning a caller away costs about this, and all of that may take turnShare.
	turnShare, turnBytes, turnCPU = 0.2, 1000, 400 * time.Microsecond
	// What one more host in an answer, or in a poll, costs at most.
	hostCPU, HostBytes = 100 * time.Microsecond, 2000
	maxRetry           = time.Minute
)

// Intake returns how many ads a second the bounds allow for.
func (b Bounds) Intake() float64 { return adShare / b.cost(adCPU, adBytes) }

// cost returns the seconds of the tighter bound that something uses.
func (b Bounds) cost(cpu time.Duration, bytes int64) float64 {
	return max(cpu.Seconds()/b.CPU, float64(bytes)/float64(b.Network))
}

// Largest returns the most members that a gossip group can have within these bounds.
func (b Bounds) Largest() int { return int(min(b.Intake()*staleLoad.Seconds(), parts.Most)) }

// Holds returns how many members a bound for all of them together has room for, however they are divided.
func Holds(lan model.Bytes) int { return max(int(lan/Least.Network), 1) }

// Within returns the bounds of one of that many members that share lan. Beyond what
// membership needs, the manager has half.
func (b Bounds) Within(lan model.Bytes, members int, manages bool) Bounds {
	if lan == 0 {
		return b
	}
	extra := max(lan-Least.Network*model.Bytes(members), 0)
	if members > 1 {
		extra /= 2
		if !manages {
			extra /= model.Bytes(members - 1)
		}
	}
	b.Network = min(b.Network, Least.Network+extra)
	return b
}

// Budget is what is left of a node's bounds.
type Budget struct {
	Bounds
	cpu, network float64
	at           model.Time
	near         bool
	// The first and the last time that it ran low, of those that were less than a Window apart.
	lowSince, lowAt model.Time
	nextTurn        model.Time
	samples         []sample // of the last Window
}

type sample struct {
	at    model.Time
	cpu   time.Duration
	bytes int64
}

// NewBudget returns a full one.
func NewBudget(now model.Time, b Bounds) *Budget {
	return &Budget{Bounds: b, cpu: burst, network: burst, at: now}
}

// Spend takes what was used since the last time.
func (b *Budget) Spend(now model.Time, cpu time.Duration, bytes int64) {
	gain := refill * now.Sub(b.at).Seconds()
	b.at = now
	b.cpu = max(min(b.cpu+gain-cpu.Seconds()/b.CPU, burst), -maxDebt)
	b.network = max(min(b.network+gain-float64(bytes)/float64(b.Network), burst), -maxDebt)
	if left := b.left(); left < low {
		b.pressed()
	} else if left > rested && now.Sub(b.lowAt) >= leastRest {
		b.near = false
	}
	for len(b.samples) > 0 && now.Sub(b.samples[0].at) >= Window {
		b.samples = b.samples[1:]
	}
	if n := len(b.samples); n == 0 || now.Sub(b.samples[n-1].at) >= Window/100 {
		b.samples = append(b.samples, sample{at: now})
	}
	last := &b.samples[len(b.samples)-1]
	last.cpu, last.bytes = last.cpu+cpu, last.bytes+bytes
}

func (b *Budget) left() float64 { return min(b.cpu, b.network) }

// Use returns the average over the last Window.
func (b *Budget) Use() (use Bounds) {
	for _, s := range b.samples {
		use.CPU += s.cpu.Seconds() / Window.Seconds()
		use.Network += model.Bytes(s.bytes)
	}
	use.Network /= model.Bytes(Window / time.Second)
	return use
}

// Affords returns how many things of that cost are left in the budget.
func (b *Budget) Affords(cpu time.Duration, bytes int64) int {
	return int(max(min(b.cpu*b.CPU/cpu.Seconds(), b.network*float64(b.Network)/float64(bytes)), 0))
}

// Appetite returns how many hosts' worth the node can afford to be sent at once.
func (b *Budget) Appetite() int { return max(b.Affords(hostCPU, HostBytes)/2, 1) }

// Greetings returns how many managers to tell of a new summary in a second. They use only the upper half
// of the budget: a manager that they strained would hand over, which is more news for all the others.
// News goes out however little is left, but then slowly: it may be that of a withdrawal.
func (b *Budget) Greetings() int {
	const cpu, bytes, most = time.Millisecond, 4000, 16
	if !b.Solvent() {
		return 0
	}
	return min(max(int((b.left()-rested)/b.cost(cpu, bytes)), 1), most)
}

// AffordsPull reports whether to send, or to answer, a list of that many versions. A long one is
// paid for only from the upper half of the budget, and only for an answer that may be as large.
func (b *Budget) AffordsPull(versions int) bool {
	hosts := versions * VersionBytes / HostBytes
	return hosts == 0 || b.left() > rested && b.Appetite() >= hosts
}

// Solvent reports whether anything is left.
func (b *Budget) Solvent() bool { return b.left() > 0 }

// Near reports whether the node is close to its bound, or was a moment ago.
func (b *Budget) Near() bool { return b.near }

// pressed says that too little is left for a request.
func (b *Budget) pressed() {
	if b.lowAt == 0 || b.at.Sub(b.lowAt) >= Window {
		b.lowSince = b.at
	}
	b.lowAt, b.near = b.at, true
}

// Strained reports whether it has been near so often that another should manage. If
// none can, it withdraws from polling.
func (b *Budget) Strained() bool {
	return b.lowAt.Sub(b.lowSince) >= strainAt && b.at.Sub(b.lowAt) < Window
}

// Admit lets a request have up to that many hosts' worth, beside what is promised to
// others, or says when to come back.
func (b *Budget) Admit(now model.Time, want, promised int) (hosts int, retryAfter time.Duration) {
	left := b.Affords(hostCPU, HostBytes)
	if left < 1 {
		b.pressed()
	}
	left -= promised
	if left < 1 || b.near {
		return 0, b.turn(now)
	}
	return max(min(want, left/2), 1), 0 // half, so that one request doesn't shut the others out
}

// turn tells a caller when to come back. Each is given a later time, so that turning
// them all away is itself within the bound.
func (b *Budget) turn(now model.Time) time.Duration {
	seconds := func(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
	solvent := max(now.Add(seconds(max(rested+low-b.left(), low)/refill)), b.lowAt.Add(leastRest))
	b.nextTurn = min(max(b.nextTurn, solvent).Add(seconds(b.cost(turnCPU, turnBytes)/turnShare)), now.Add(maxRetry))
	return b.nextTurn.Sub(now)
}
