package model

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// Lend is an owner's choice of when to take guests.
type Lend string

// The ways to lend.
const (
	LendSpare  Lend = "spare"  // what the owner isn't using
	LendIdle   Lend = "idle"   // that, but only after no input for a while
	LendAlways Lend = "always" // a dedicated machine: only claims limit it
	LendNever  Lend = "never"
)

// ParseLend checks a way to lend that someone typed.
func ParseLend(text string) (Lend, error) {
	if l := Lend(text); l == LendSpare || l == LendIdle || l == LendAlways || l == LendNever {
		return l, nil
	}
	return "", fmt.Errorf("%q is not a way to lend; choose spare, idle, always or never", text)
}

// Resources is a share of a host.
type Resources struct {
	CPUs   int
	Memory Bytes
	GPUs   int
	// Counts of claims of which a host has at most one.
	Exclusive, Workers int
}

func (r Resources) String() string {
	text := fmt.Sprintf("%s and %s", Count(r.CPUs, "CPU"), r.Memory)
	if r.GPUs > 0 {
		text += " with " + Count(r.GPUs, "GPU")
	}
	return text
}

// Plus returns the sum of r and s.
func (r Resources) Plus(s Resources) Resources {
	return Resources{r.CPUs + s.CPUs, r.Memory + s.Memory, r.GPUs + s.GPUs, r.Exclusive + s.Exclusive, r.Workers + s.Workers}
}

// Minus returns r without s.
func (r Resources) Minus(s Resources) Resources {
	return Resources{r.CPUs - s.CPUs, r.Memory - s.Memory, r.GPUs - s.GPUs, r.Exclusive - s.Exclusive, r.Workers - s.Workers}
}

// Offer is the part of an ad that changes only when the owner changes it.
type Offer struct {
	Node      NodeID
	Name      string
	Cluster   string
	Platform  string
	Power     float64 // of one core
	Lend      Lend
	Lent      Resources
	Tier      string
	CopyOnly  bool    // it has no FUSE, so its tasks get a copy of what was captured
	Network   Network // that its owner gives guests
	NoPrivate bool    // it can't give a private network
	Labels    map[string]string
	// OutboundOnly says that its address is of no use to others: only the pool leads there.
	OutboundOnly bool
	Draining     bool
	Standby      Standby
	OwnOnly      bool // it runs only its own users' tasks; never sent, see Public
	// Terms changes with the owner's settings, so that homes forget old refusals.
	Terms   uint32
	Profile *Profile // nil for a host that has never been heard from

	// Temporary marks a pilot, which stops lending when Left has passed.
	Temporary bool
	Left      time.Duration
	Ends      Time // the same by the clock of whoever holds the ad; never sent
}

// Load is how much of an Offer is taken.
type Load struct {
	Owner    float64 // lent cores that the owner is using
	Spare    Bytes   // memory that nobody is using
	Claimed  Resources
	Disk     Bytes      // free, where guests write
	Averages [3]float32 // the kernel's, over 1, 5 and 15 minutes
	// OwnerGPUs is how many of the lent GPUs the owner is using.
	OwnerGPUs int
	// Closed is why the owner's policy lets no guest run now, if it doesn't.
	Closed Refusal

	Worth  float64   // of the elastic worker that is here, to its group
	Yields Resources // what that worker has, if its group can do without it
	Ticket uint64    // the highest that a gang has shown here
	Outlook
}

// Busy returns the cores that are taken, by anyone.
func (l Load) Busy() float64 { return l.Owner + float64(l.Claimed.CPUs) }

// Holding is the part of a host's Claimed that one home has.
type Holding struct {
	Home NodeID
	Resources
}

// Ad is what a host says of itself. To everyone else it is a hint.
type Ad struct {
	Offer
	Load
	// Holdings lets a home put its own exact count of claims in the place of
	// the advertised one. It lists the largest only.
	Holdings []Holding
	Down     bool // set by the view, never by the host
	Heard    Time // likewise
}

// Without returns the load that one home's claims don't explain.
func (a *Ad) Without(home NodeID) Load {
	load := a.Load
	for _, held := range a.Holdings {
		if held.Home == home {
			load.Claimed = load.Claimed.Minus(held.Resources)
		}
	}
	return load
}

// Yielded returns the ad as it would be without its spare worker.
func (a *Ad) Yielded() *Ad {
	then := *a
	if a.Claimed.Workers > 0 {
		then.Claimed = a.Claimed.Minus(a.Yields)
	}
	return &then
}

// State names the ad's condition for people: available, busy, paused or down.
func (a *Ad) State() string {
	switch {
	case a.Down:
		return "down"
	case a.Closed.Reason == Paused:
		return "paused"
	case a.Refuses(&Needs{CPUs: 1}, false) != Accepted:
		return "busy"
	}
	return "available"
}

// FreeCPUs returns the cores that a guest could have now.
func (a *Ad) FreeCPUs() float64 {
	if a.Down || a.Draining || a.Lend == LendNever || a.Closed.Reason != Accepted || a.Claimed.Exclusive > 0 {
		return 0
	}
	return max(0, float64(a.Lent.CPUs)-a.Busy())
}

// FreeMemory returns the memory that a guest could have now.
func (a *Ad) FreeMemory() Bytes { return max(min(a.Spare, a.Lent.Memory-a.Claimed.Memory), 0) }

// FreeGPUs returns the GPUs that neither the owner nor a guest has.
func (a *Ad) FreeGPUs() int { return max(a.Lent.GPUs-a.OwnerGPUs-a.Claimed.GPUs, 0) }

// Size returns what one claim with these needs counts as on this host.
func (o *Offer) Size(n *Needs) Resources {
	size := Resources{CPUs: n.CPUs, Memory: n.Memory, GPUs: n.GPUs}
	if n.Exclusive {
		size.Exclusive = 1
	}
	if n.Role == Worker {
		size.Workers = 1
	}
	if n.CPUs == AllCPUs {
		size.CPUs = o.Lent.CPUs
	}
	if n.Whole {
		size.CPUs, size.GPUs = max(size.CPUs, o.Lent.CPUs), max(size.GPUs, o.Lent.GPUs)
	}
	if n.Memory == 0 && o.Lent.CPUs > 0 { // dividing integers is slow, and a decision does this for every host
		size.Memory = Bytes(float64(o.Lent.Memory)/float64(o.Lent.CPUs)) * Bytes(size.CPUs)
	}
	return size
}

// Refuses says why the host can't take a claim now, or returns Accepted. Homes
// ask it of their hints and hosts of themselves. A node's own work is its
// owner's, so only the rules that the owner has set keep it out, and not the load.
func (a *Ad) Refuses(n *Needs, own bool) Reason {
	size := a.Size(n)
	switch {
	case len(n.On) > 0 && !slices.Contains(n.On, a.Name), slices.Contains(n.NotOn, a.Name):
		return NotChosen
	case a.Down && a.Platform == "": // never heard from: it might do
		return Down
	case a.Lend == LendNever, a.OwnOnly && !own:
		return NotLending
	case a.Temporary && !n.Overflow:
		return OnlyOverflow
	case n.Platform != "" && n.Platform != a.Platform:
		return WrongPlatform
	case size.CPUs > a.Lent.CPUs:
		return TooFewCPUs
	case size.Memory > a.Lent.Memory:
		return TooLittleMemory
	case size.GPUs > a.Lent.GPUs:
		return TooFewGPUs
	case a.Down:
		return Down
	case a.Draining:
		return Draining
	case a.Closed.Reason.Binds(own):
		return a.Closed.Reason
	case !own && size.CPUs > a.LeftByOwner(), size.GPUs > a.Lent.GPUs-a.OwnerGPUs:
		return OwnerBusy
	case a.Room(n, own) == 0:
		return Full
	case a.Lend != LendAlways && n.Memory > a.Spare:
		return MemoryBusy
	}
	return Accepted
}

// LeftByOwner returns the whole cores that the owner leaves. No desktop is
// ever quite idle, so a core that is less than half used counts.
func (a *Ad) LeftByOwner() int { return a.Lent.CPUs - int(math.Round(a.Owner)) }

// Room returns how many more claims with these needs fit.
func (a *Ad) Room(n *Needs, own bool) int {
	size, free := a.Size(n), a.Lent.Minus(a.Claimed)
	if !own {
		free.CPUs = a.LeftByOwner() - a.Claimed.CPUs
	}
	room := free.CPUs
	if size.CPUs > 1 {
		room /= size.CPUs
	}
	if size.Memory > 0 && float64(free.Memory) < float64(room)*float64(size.Memory) {
		room = min(room, int(free.Memory/size.Memory))
	}
	if size.GPUs > 0 {
		room = min(room, a.FreeGPUs()/size.GPUs)
	}
	switch {
	case a.Claimed.Exclusive > 0, n.Exclusive && a.Claimed.CPUs > 0, n.Role == Worker && a.Claimed.Workers > 0:
		return 0
	case n.Exclusive || n.Role >= Rank:
		room = min(room, 1)
	}
	return max(room, 0)
}

// Public returns the ad as other nodes should see it.
func (a Ad) Public() *Ad {
	if a.OwnOnly {
		a.Lend = LendNever
	}
	return &a
}
