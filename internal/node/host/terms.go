package host

import (
	corehost "github.com/lullpool/lull/internal/core/host"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sandbox"
)

// Terms are the owner's settings.
type Terms struct {
	corehost.Configured
	Mounts       []model.Mount // that guests may ask for
	Scratch      model.Bytes   // that one task may write; 0 for as much as the disk can spare
	KeepDisk     model.Bytes   // bounds what guests leave; 0 for DefaultKeepDisk
	Pids         int           // of one task; 0 for the sandbox's default
	KeepCPUs     int
	TransferRate model.Bytes // a second, for all guests' files together; 0 for no limit
	// RealUsers run under their accounts here. An Owner of "*" is any.
	RealUsers map[model.User]*sandbox.Account
	// OwnUser is the only one whom a sandbox with no isolation may host.
	OwnUser    string
	OwnerKnown bool // of this node, as in model.Peer
}

// network returns the one that a job's tasks get.
func (t *Terms) network(job *model.Job, own bool) model.Network {
	if job.Workspace.Offline || t.Offer.SharesNetwork(job, own) && !t.sharesNetwork(job, own) {
		return model.NoNetwork
	}
	return t.Offer.NetworkFor(job, own)
}

// sharesNetwork reports whether a job's tasks may call this machine.
func (t *Terms) sharesNetwork(job *model.Job, own bool) bool {
	// A node whose owner's name is in doubt can't tell its owner's jobs from its inviter's.
	sure := own || t.Offer.Network == model.HostNetwork || t.OwnerKnown
	return sure && !job.Workspace.Offline && t.Offer.SharesNetwork(job, own)
}

// isOwnUsers reports whether a job is that of the daemon's user, from this node or another of theirs.
func (t *Terms) isOwnUsers(job *model.Job, own bool) bool {
	return job.User.Name == t.OwnUser && (own || t.isOwners(job))
}

func (t *Terms) isOwners(job *model.Job) bool { return t.OwnerKnown && t.Offer.OwnsJob(job) }

func (t *Terms) account(job *model.Job) *sandbox.Account {
	if job.Home.Via() != "" { // not even "*" means another pool's users
		return nil
	}
	if a := t.RealUsers[model.User{Name: job.User.Name, Owner: job.User.Owner}]; a != nil {
		return a
	}
	return t.RealUsers[model.User{Name: job.User.Name, Owner: "*"}]
}
