package model

import (
	"net/netip"
	"time"
)

// Linger is how long a private network outlasts its claim, to pass on what the task wrote last.
const Linger = 30 * time.Second

// Network is what a host's guests are connected to.
type Network uint8

// The networks. Their numbers are sent.
const (
	PrivateNetwork Network = iota // their own, from which they reach other machines but not the host
	HostNetwork
	NoNetwork
)

// NetworkFor returns what the host gives a job. own says that the job was submitted on the host itself.
// With no private network to give, it still keeps other people's tasks from its loopback.
func (o *Offer) NetworkFor(j *Job, own bool) Network {
	switch shares := o.SharesNetwork(j, own); {
	case !shares && (o.Network == NoNetwork || o.NoPrivate):
		return NoNetwork
	case !shares:
		return PrivateNetwork
	case !o.NoPrivate && (len(j.Command.Ports) > 0 || j.Service.Enabled()): // where its ports are sure to be free, and closed to others
		return PrivateNetwork
	case len(j.Service.Allow) > 0: // on the host's network, anyone could go round that
		return NoNetwork
	}
	return HostNetwork
}

// SharesNetwork reports whether the host would let a job use the machine's own network.
func (o *Offer) SharesNetwork(j *Job, own bool) bool {
	return own || o.Network == HostNetwork || o.Network == PrivateNetwork && o.NoPrivate && o.OwnsJob(j)
}

// OpensPort reports whether the pool's machines may call a service at the host's address, without Lull asking who they are.
func (o *Offer) OpensPort(j *Job, own bool) bool {
	return o.SharesNetwork(j, own) && !j.Workspace.Offline && len(j.Service.Allow) == 0
}

// OwnsJob reports whether the host's owner also owns the nodes that a job has come through.
func (o *Offer) OwnsJob(j *Job) bool {
	return o.Profile != nil && j.Home.OwnerKnown && j.Home.Via() == "" && j.Home.Owner == o.Profile.Owner && j.User.Owner == o.Profile.Owner
}

// GuestInterface is the one in a private network.
const GuestInterface = "lull0"

// GangBits is the length of a gang's prefix. It has room for MaxHosts, in a range that is set aside for benchmarks.
const GangBits = 21

// GangAddress returns that of a task in a private network. One that is alone has the first.
func GangAddress(task int) netip.Addr {
	return netip.AddrFrom4([4]byte{198, 19, byte((task + 1) >> 8), byte(task + 1)})
}

// TaskAt is the inverse of GangAddress.
func TaskAt(address netip.Addr) (task int, ok bool) {
	if !netip.PrefixFrom(GangAddress(0), GangBits).Contains(address) {
		return 0, false
	}
	b := address.As4()
	task = int(b[2])<<8 + int(b[3]) - 1
	return task, task >= 0 && task < MaxHosts
}
