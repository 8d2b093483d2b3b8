//go:build linux

package sandbox

import (
	"reflect"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sandbox/runner"
)

// People run one command after another in a directory, and jobs take turns on a
// host. A runner that is left clean stays a moment, since the next claim with
// the very same user and files can have it as it is. One with a view stays longer,
// and serves any of its user's jobs: the kernel has all that it has read.
const (
	parkTime     = 5 * time.Second
	viewParkTime = 30 * time.Second
	maxParked    = 4
)

// Release gives up a runner whose last task has been waited for. The runner may be kept for a moment and given
// to another claim, so don't use it again.
func (r *Runner) Release() {
	r.usedCaches()
	if !r.reusable() || !r.clean() {
		_ = r.Close()
		return
	}
	s := r.sandbox
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed { // which closes all runners
		return
	}
	s.parked = append(s.parked, r)
	stay := parkTime
	if r.spec.View != nil {
		stay = viewParkTime
	}
	r.parking = time.AfterFunc(stay, func() { s.closeParked(func(other *Runner) bool { return other == r }) })
	if len(s.parked) > maxParked {
		s.parked[0].parking.Reset(0)
	}
}

// reusable is false of a runner that holds a mount, has an address in a gang, or lists
// interfaces that may since have changed.
func (r *Runner) reusable() bool {
	return !r.closed.Load() && !r.busy.Load() && r.sandbox.tier != Basic && len(r.spec.Workspace.Mounts) == 0 && !r.spec.Links && r.hostname == "" &&
		(r.spec.View == nil || r.spec.View.Reusable())
}

// clean reports whether the runner has no files to clear away. One with a view is worth clearing.
func (r *Runner) clean() bool {
	r.files.Lock()
	defer r.files.Unlock()
	if r.spec.View == nil {
		return !r.used || !r.scanned().spoiled && len(r.scanned().remove) == 0 && r.sharedMemory() == 0
	}
	if !r.used || r.last != nil && !r.last.spoiled && r.last.dirs <= 1 && len(r.last.remove) == 0 && r.sharedMemory() == 0 {
		return true
	}
	var m runner.Task
	var result runner.Result
	if r.reset(&m, true) != nil || r.tasks.Send(&m) != nil {
		return false
	}
	_, err := r.tasks.Receive(&result)
	r.used = false
	r.discardStale()
	return err == nil && result.Err == ""
}

// Reuse returns a parked runner whose view can go on to serve a Spec, which has none yet; or nil.
// It prefers one that has these inputs already.
func (s *Sandbox) Reuse(spec Spec, inputs model.Manifest) *Runner {
	if s.complete(&spec) != nil {
		return nil
	}
	if r := s.unpark(&spec, func(r *Runner) bool { return r.suits(&spec, true) && sameInputs(&r.spec.Workspace, &spec.Workspace) }); r != nil {
		return r
	}
	r := s.unpark(&spec, func(r *Runner) bool { return r.suits(&spec, true) })
	if r == nil {
		return nil
	} else if !r.spec.View.SwapInputs(&spec.Workspace, inputs) {
		_ = r.Close()
		return nil
	}
	r.Remount()
	return r
}

func sameInputs(a, b *model.Workspace) bool {
	return a.Inputs.Hash == b.Inputs.Hash && slices.Equal(a.Whole, b.Whole) && slices.Equal(a.Outline, b.Outline)
}

// suits reports whether a parked runner is laid out as a new one would be.
func (r *Runner) suits(spec *Spec, view bool) bool {
	has, was, want := &r.spec, r.spec.Workspace, spec.Workspace
	if view {
		layout := func(ws *model.Workspace) model.Workspace {
			return model.Workspace{Home: ws.Home, Image: ws.Image, InSystem: ownInSystem(ws), Caches: ws.Caches, Mounts: ws.Mounts, Needs: ws.Needs}
		}
		was, want = layout(&was), layout(&want)
	}
	return has.View != nil == view && has.User == spec.User && has.Tree == spec.Tree && has.Origin == spec.Origin && reflect.DeepEqual(was, want) &&
		has.Tools == spec.Tools && !spec.Links && has.Network == spec.Network && has.Ordinary == spec.Ordinary &&
		slices.Equal(has.GPUs, spec.GPUs) && reflect.DeepEqual(has.Account, spec.Account)
}

func (s *Sandbox) unpark(spec *Spec, suits func(*Runner) bool) (found *Runner) {
	s.mu.Lock()
	for i, r := range slices.Backward(s.parked) {
		if suits(r) && r.alive() && r.parking.Stop() {
			found, s.parked = r, slices.Delete(s.parked, i, i+1)
			r.spec.Workspace, r.spec.Scratch, r.spec.Limits, r.workDir = spec.Workspace, spec.Scratch, spec.Limits, spec.Workspace.Dir
			break
		}
	}
	s.mu.Unlock()
	if found != nil && found.renew() != nil {
		_ = found.Close()
		return nil
	}
	return found
}

// renew readies a parked runner for a new claim.
func (r *Runner) renew() error {
	r.Thaw()
	r.inbox.clear()
	r.cpu.newClaim()
	return r.cgroup.limit(r.spec.Limits)
}

func (s *Sandbox) closeParked(which func(*Runner) bool) {
	var leaving []*Runner
	s.mu.Lock()
	s.parked = slices.DeleteFunc(s.parked, func(r *Runner) bool {
		if which(r) {
			r.parking.Stop()
			leaving = append(leaving, r)
		}
		return which(r)
	})
	s.mu.Unlock()
	for _, r := range leaving {
		_ = r.Close()
	}
}

// Parked reports whether some runner is kept for a next claim.
func (s *Sandbox) Parked() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.parked) > 0
}
