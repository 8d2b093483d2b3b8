package host

import (
	"maps"
	"slices"
	"time"

	corehost "github.com/lullpool/lull/internal/core/host"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/usage"
	"github.com/lullpool/lull/internal/wire/pb"
)

// bill brings the ledger up to date. It needs mu.
func (s *Service) bill() {
	now := time.Now().Round(0) // the monotonic clock stands still during sleep
	s.core.Bill(func(user model.User, t usage.Totals) { s.ledger.Enter(now, user.String(), t) })
}

// Ledger returns a copy of what each user has had, and when.
func (s *Service) Ledger() usage.Ledger {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.apply(corehost.Tick{})
	s.bill()
	ledger := slices.Clone(s.ledger)
	for i := range ledger {
		ledger[i].Users = maps.Clone(ledger[i].Users)
	}
	return ledger
}

// Usage answers another node's question about that.
func (s *Service) Usage(r *pb.UsageRequest) *pb.UsageList {
	var from time.Time
	if r.GetSince() > 0 {
		from = time.Now().Add(-time.Duration(r.GetSince()))
	}
	list := &pb.UsageList{}
	for user, t := range s.Ledger().Since(from) {
		list.Used = append(list.Used, &pb.Used{User: user, Tasks: t.Tasks, Cpu: t.CPU, CpusHeld: t.CPUsHeld, GpusHeld: t.GPUsHeld})
	}
	return list
}
