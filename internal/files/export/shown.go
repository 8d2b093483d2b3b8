package export

import (
	"sync"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/wire/filespb"
)

// maxShown bounds the files that Shown returns.
const maxShown = 200_000

// shown is the user's files that a batch has learned of, each as it first was.
type shown struct {
	mu      sync.Mutex
	paths   map[string]bool
	entries []model.Entry // only ever added to
}

// noteShown takes a path that a host has asked for by name. It may have the content from an earlier job.
func (l *look) noteShown(path string) {
	s := l.shown
	if s == nil || !manifest.Watched(&l.ws, path) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.paths[path] || len(s.entries) == maxShown {
		return
	}
	if at := l.place(path); at.access == filespb.Access_OPEN && at.status.IsFile() {
		s.paths[path] = true
		s.entries = append(s.entries, model.Entry{Path: at.real, Kind: model.File, MTime: at.status.MTime, Content: model.Blob{Size: at.status.Size}})
	}
}

// Shown returns the paths and times of the user's files that a batch's tasks may have read on demand, in no order.
func (e *Export) Shown() []model.Entry {
	if e.shown == nil {
		return nil
	}
	e.shown.mu.Lock()
	defer e.shown.mu.Unlock()
	return e.shown.entries
}
