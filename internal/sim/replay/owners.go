package replay

import (
	"math/rand/v2"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/policy"
	"github.com/lullpool/lull/internal/sim"
)

// visit is the mean time that a synthetic owner stays.
const visit = time.Hour

// addOwner has an owner come and go after exponential times. The host is in idle mode, with the default policy.
func (r *replay) addOwner(n *sim.Node, random *rand.Rand) {
	var arrive func()
	stayAway := func() {
		n.Sit(false, 0)
		r.world.Later(policy.IdleAfter, func() {}) // so that no jump passes over it
		r.world.Later(seconds(random.ExpFloat64()*visit.Seconds()*(1-r.Owners)/r.Owners), arrive)
	}
	arrive = func() {
		n.Sit(true, 0)
		r.world.Later(seconds(random.ExpFloat64()*visit.Seconds()), stayAway)
	}
	n.SetLend(model.LendIdle)
	stayAway()
}
