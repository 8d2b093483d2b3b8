package authz

import (
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/node/local"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire/pb"
)

// IsRoot reports whether a local user may see and change the jobs of this node's other users.
func IsRoot(user local.User) bool { return user.UID == 0 && !user.Confined }

// MayUseSubmission is the origin's check: a job that was submitted here belongs to the uid that submitted it.
func MayUseSubmission(user local.User, submitter uint32) bool {
	return IsRoot(user) || user.UID == submitter
}

// MayUseJob is the home's check, where ref says for whom the calling node speaks. A job's user
// may use it from any node of the same owner. Only its origin and its home may speak for root,
// and not a home of another owner that the user never chose.
func MayUseJob(home, caller model.Peer, ref *pb.JobRef, j *store.Job) bool {
	if caller.ID == j.Origin {
		return ref.GetRoot() || ref.GetUser() == j.User
	}
	return caller.ID == home.ID && ref.GetRoot() && (j.Succession == nil || home.Owner == j.Owner) || ref.GetUser() == j.User && caller.Owner == j.Owner
}

// MayUseGrant keeps a grant to the user who asked for it, and to root.
func MayUseGrant(user string, root bool, leaseID *model.Job) bool {
	return root || user == leaseID.User.Name
}
