package model

import (
	"fmt"
	"math"
	"slices"
)

// Lend is an owner's choice of when to take guests.
type Lend string

// The ways to lend.
const (
	LendSpare  Lend = "spare"  // what the owner isn't using
	LendAlways Lend = "always" // a dedicated machine: only claims limit it
	LendNever  Lend = "never"
)

// ParseLend checks a way to lend that someone typed.
func ParseLend(text string) (Lend, error) {
	if l := Lend(text); l == LendSpare || l == LendAlways || l == LendNever {
		return l, nil
	}
	return "", fmt.Errorf("%q is not a way to lend; choose spare, always or never", text)
}

// Resources is a share of a host.
type Resources struct {
	CPUs   int
	Memory Bytes
}

// Plus returns the sum of r and s.
func (r Resources) Plus(s Resources) Resources {
	return Resources{r.CPUs + s.CPUs, r.Memory + s.Memory}
}

// Minus returns r without s.
func (r Resources) Minus(s Resources) Resources {
	return Resources{r.CPUs - s.CPUs, r.Memory - s.Memory}
}

// Offer is the part of an ad that changes only when the owner changes it.
type Offer struct {
	Node     NodeID
	Name     string
	Platform string
	Power    float64 // of one core
	Lend     Lend
	Lent     Resources
	Tier     string
	Labels   map[string]string
	Draining bool
}

// Load is how much of an Offer is taken.
type Load struct {
	Owner   float64 // lent cores that the owner is using
	Spare   Bytes   // memory that nobody is using
	Claimed Resources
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

// State names the ad's condition for people: available, busy or down.
func (a *Ad) State() string {
	switch {
	case a.Down:
		return "down"
	case a.Refuses(&Needs{CPUs: 1}, false) != Accepted:
		return "busy"
	}
	return "available"
}

// FreeCPUs returns the cores that a guest could have now.
func (a *Ad) FreeCPUs() float64 {
	if a.Down || a.Draining || a.Lend == LendNever {
		return 0
	}
	return max(0, float64(a.Lent.CPUs)-a.Busy())
}

// Size returns what one claim with these needs counts as on this host.
func (o *Offer) Size(n *Needs) Resources {
	size := Resources{n.CPUs, n.Memory}
	if n.CPUs == AllCPUs {
		size.CPUs = o.Lent.CPUs
	}
	if n.Memory == 0 && o.Lent.CPUs > 0 {
		size.Memory = o.Lent.Memory / Bytes(o.Lent.CPUs) * Bytes(size.CPUs)
	}
	return size
}

// Refuses says why the host can't take a claim now, or returns Accepted. Homes
// ask it of their hints and hosts of themselves. A node's own work is its
// owner's, so the owner's load doesn't keep it out.
func (a *Ad) Refuses(n *Needs, own bool) Reason {
	size := a.Size(n)
	switch {
	case len(n.On) > 0 && !slices.Contains(n.On, a.Name), slices.Contains(n.NotOn, a.Name):
		return NotChosen
	case a.Down && a.Platform == "": // never heard from: it might do
		return Down
	case a.Lend == LendNever:
		return NotLending
	case n.Platform != "" && n.Platform != a.Platform:
		return WrongPlatform
	case size.CPUs > a.Lent.CPUs:
		return TooFewCPUs
	case size.Memory > a.Lent.Memory:
		return TooLittleMemory
	case a.Down:
		return Down
	case a.Draining:
		return Draining
	case !own && size.CPUs > a.LeftByOwner():
		return OwnerBusy
	case a.Room(n, own) == 0:
		return Full
	case a.Lend == LendSpare && n.Memory > a.Spare:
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
	room := free.CPUs / max(size.CPUs, 1)
	if size.Memory > 0 {
		room = min(room, int(free.Memory/size.Memory))
	}
	return max(room, 0)
}
