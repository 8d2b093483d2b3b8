package names

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	corenames "github.com/lullpool/lull/internal/core/names"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

const (
	compareTimeout = 5 * time.Second
	compareAgain   = time.Second
	// The other parts of a cluster are asked for rivals when a change has had time to reach their
	// managers, and then every siblingsEvery, in case one was cut off.
	siblingsAfter, siblingsEvery = 2 * time.Second, time.Minute
	// maxCompared is how many names one such question has.
	maxCompared = 256
)

func (s *Service) compareSoon() {
	select {
	case s.contested <- struct{}{}:
	default:
	}
}

// settle gives up the names that other homes took first. Each side does that for
// itself, on seeing one of its names in the other's ad, so the winner does nothing.
func (s *Service) settle() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.contested:
		}
		s.mu.Lock()
		rivals := s.tree.Rivals()
		s.mu.Unlock()
		var calls sync.WaitGroup
		for _, rival := range rivals {
			calls.Go(func() {
				if err := s.compare(s.member(rival).Peer); err != nil {
					s.Log.Debug("could not compare names", "node", rival, "error", err)
					s.mu.Lock()
					defer s.mu.Unlock()
					s.tree.Uncompared(rival)
					time.AfterFunc(compareAgain, s.compareSoon)
				}
			})
		}
		calls.Wait()
	}
}

// settleWithSiblings does the same for the homes in the other parts of this cluster, whose ads don't come here.
func (s *Service) settleWithSiblings() {
	timer := time.NewTimer(siblingsEvery)
	defer timer.Stop()
	for soon := false; ; {
		select {
		case <-s.ctx.Done():
			return
		case <-s.renamed:
			if !soon {
				timer.Reset(siblingsAfter)
			}
			soon = true
			continue
		case <-timer.C:
		}
		names := wire.Each(s.Batches.Services.Names(), func(h corenames.Held) string { return h.Name })
		for _, rival := range s.siblingHolders(s.ctx, names...) {
			if !rival.Alive {
				continue
			}
			if err := s.compare(rival.Peer); err != nil {
				s.Log.Debug("could not compare names", "node", rival.Peer.ID, "error", err)
			}
		}
		soon = false
		timer.Reset(siblingsEvery)
	}
}

func (s *Service) compare(rival model.Peer) error {
	ctx, cancel := context.WithTimeout(s.ctx, compareTimeout)
	defer cancel()
	return s.listOn(ctx, rival, &pb.NameRequest{Name: "/"}, func(n *pb.Named) error {
		self := s.pool.Self().ID
		s.mu.Lock()
		loses := s.tree.Loses(self, rival.ID, corenames.Held{Name: n.GetName(), Since: n.GetSince()})
		s.mu.Unlock()
		if !loses || s.Batches.Has(model.JobID(n.GetJob())) { // then it is the same service, and one of the two has been replaced
			return nil
		}
		if _, err := s.Batches.Services.Yield(n.GetName(), rival.Name); !errors.Is(err, store.ErrNotFound) {
			return err
		}
		return nil // it was removed, or lost to a third home, meanwhile
	})
}

// Lost returns this home's services that have lost their names, which Yield
// leaves ending in their job's ID.
func (s *Service) Lost() []*pb.Named {
	return slices.DeleteFunc(services(s.Batches, "/", &model.Caller{}), func(n *pb.Named) bool {
		return !strings.HasSuffix(n.GetName(), fmt.Sprintf(".%.10s", n.GetJob()))
	})
}
