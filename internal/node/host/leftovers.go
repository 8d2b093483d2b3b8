package host

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/sandbox"
)

// Guests leave three things, to speed up their next tasks: contents in the cache,
// trees of inputs, and --cache directories. This file decides when those go.

// headroom is about what a task can write before the disk is next looked at. Nobody
// knows beforehand how much it will, so leftovers make that much room first.
const headroom = int64(model.GiB)

// resultPatience bounds the wait for a home to take results, which it does within a moment unless it is full.
const resultPatience = 5 * time.Second

// DefaultKeepDisk returns the most that guests may leave on a directory's disk, unless its owner says.
func DefaultKeepDisk(dir string) model.Bytes {
	return min(max(model.Bytes(cas.DiskSize(dir)/4)/model.GiB, 1), 50) * model.GiB
}

// Leftovers returns how much guests have left, and their bound.
func (s *Service) Leftovers() (left, most model.Bytes) {
	return model.Bytes(s.leftovers(s.Sandbox.CacheDirs())), cmp.Or(s.keepDisk(), DefaultKeepDisk(s.Scratch))
}

func (s *Service) keepDisk() model.Bytes {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.terms.KeepDisk
}

func (s *Service) leftovers(dirs []sandbox.CacheDir) int64 {
	bytes := s.Cache.Stats().Bytes + s.Sandbox.TreeCopies()
	for _, d := range dirs {
		bytes += d.Bytes
	}
	return bytes
}

func (s *Service) tidySoon() {
	select {
	case s.untidy <- struct{}{}:
	default:
	}
}

// keepTidy holds leftovers to keep_disk. Measuring a --cache can be slow, so it rests in proportion.
func (s *Service) keepTidy() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.untidy:
		}
		began := time.Now()
		s.tidy()
		time.Sleep(min(max(10*time.Since(began), guestInterval), 30*time.Second))
	}
}

func (s *Service) tidy() {
	s.shedding.Lock()
	defer s.shedding.Unlock()
	keep, dirs := s.keepDisk(), s.Sandbox.CacheDirs()
	most := int64(cmp.Or(keep, DefaultKeepDisk(s.Scratch)))
	remove := func(d sandbox.CacheDir) {
		if s.removeCacheDir(d) {
			dirs = slices.DeleteFunc(slices.Clone(dirs), func(other sandbox.CacheDir) bool { return other == d })
		}
	}
	excess := func() int64 { return max(s.leftovers(dirs)-most, s.shortOf(int64(keep))) }
	for _, d := range dirs {
		if d.Bytes > most { // it could never fit, so nothing should go for its sake
			remove(d)
		}
	}
	if excess() <= 0 {
		return
	}
	s.Sandbox.DropTrees(nil)
	for _, d := range dirs { // contents and directories go in one order, least recently used first
		s.Cache.Shrink(excess(), d.Used)
		if excess() > 0 {
			remove(d)
		}
	}
	s.Cache.Shrink(excess(), time.Time{})
}

func (s *Service) removeCacheDir(d sandbox.CacheDir) bool {
	removed := !d.Busy && s.Sandbox.RemoveCacheDir(d)
	if removed {
		s.Log.Info("deleted a --cache directory", "bytes", d.Bytes)
	}
	return removed
}

// shortOf returns how many bytes must go for the disk to have so many free, or
// its reserve if that is more. It is negative if there is more room than that.
func (s *Service) shortOf(wanted int64) int64 {
	free, reserve, err := cas.Space(s.Scratch)
	if err != nil {
		return math.MinInt64
	}
	return max(wanted, reserve) - free
}

// Shed deletes leftovers to free that many bytes, and returns how many it is still short.
func (s *Service) Shed(bytes int64) (short int64) {
	free, _, _ := cas.Space(s.Scratch)
	s.shedding.Lock()
	defer s.shedding.Unlock()
	s.shedContents(free + bytes)
	s.shedCacheDirs(free + bytes)
	return s.shortOf(free + bytes)
}

func (s *Service) shedContents(wanted int64) {
	s.Cache.Shrink(s.shortOf(wanted), time.Time{})
	if s.shortOf(wanted) > 0 {
		s.Sandbox.DropTrees(nil)
		s.Cache.Shrink(s.shortOf(wanted), time.Time{})
	}
}

func (s *Service) shedCacheDirs(wanted int64) {
	if s.shortOf(wanted) <= 0 {
		return
	}
	for _, d := range s.Sandbox.CacheDirs() {
		if s.shortOf(wanted) > 0 {
			s.removeCacheDir(d)
		}
	}
}

// awaitHeadroom makes room on the disk before each task. On a cramped disk it also waits a moment for the
// claim's earlier results, and for claims that have ended, to be removed.
func (c *claim) awaitHeadroom() {
	s := c.s
	if !s.cramped.Load() || s.makeHeadroom() {
		return
	}
	ctx, cancel := context.WithTimeout(c.ctx, resultPatience)
	defer cancel()
	left := func() bool {
		for other := range s.serving {
			if s.claims[other.LeaseID] != other {
				return false
			}
		}
		return s.results[c.LeaseID] == nil
	}
	s.mu.Lock()
	_ = s.await(ctx, left) // the task may fit all the same
	s.mu.Unlock()
	s.makeHeadroom()
}

// makeHeadroom deletes leftovers from a cramped disk, and reports whether that made enough room. What costs more
// than a fetch to replace may keep a quarter of a small disk.
func (s *Service) makeHeadroom() bool {
	_, reserve, _ := cas.Space(s.Scratch)
	wanted := reserve + headroom
	s.shedding.Lock()
	s.shedContents(wanted)
	wanted = min(wanted, cas.DiskSize(s.Scratch)/4*3)
	s.shedCacheDirs(wanted)
	s.shedding.Unlock()
	if short := s.shortOf(wanted); short > 0 {
		s.Node.FreeDisk(short)
	}
	return s.shortOf(wanted) <= 0
}

// lookAtDisk returns what Space does, and notes whether the disk is cramped.
func (s *Service) lookAtDisk() (free, reserve int64, err error) {
	free, reserve, err = cas.Space(s.Scratch)
	s.cramped.Store(err == nil && free < reserve+headroom)
	return free, reserve, err
}

// Purge sends away all guests of other nodes, and deletes their results and all
// leftovers. Only what this node's own running tasks use stays.
func (s *Service) Purge(ctx context.Context) error {
	s.mu.Lock()
	self := s.terms.Offer.Node
	others := slices.DeleteFunc(slices.Collect(maps.Keys(s.serving)), func(c *claim) bool { return c.own && s.expelled.Err() == nil })
	s.mu.Unlock()
	for _, c := range others {
		if c.home() != self {
			s.Expel(c.home(), "no longer shares a pool with the job's home", 0)
		}
	}
	s.mu.Lock()
	err := s.await(ctx, func() bool { return !slices.ContainsFunc(others, func(c *claim) bool { return s.serving[c] }) })
	if err != nil {
		err = fmt.Errorf("wait for the guests to end: %w", err)
	}
	for leaseID, r := range s.results {
		for n := range r.pins {
			if r.home != self {
				s.discard(leaseID, n)
			}
		}
	}
	s.mu.Unlock()
	s.shedding.Lock()
	defer s.shedding.Unlock()
	s.Sandbox.DropTrees(nil)
	for _, d := range s.Sandbox.CacheDirs() {
		s.removeCacheDir(d)
	}
	s.Cache.Shrink(math.MaxInt64, time.Time{})
	return err
}
