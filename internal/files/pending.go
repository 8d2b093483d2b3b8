package files

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

type Request struct {
	Dir, Home, PathEnv  string
	Umask               uint32
	Argv                []string
	Shell               bool
	Named, In, Out, Env []string
	Only                bool
	Mounts              []model.Mount
	Caches, Needs       []string
	Offline             bool
	Private             []string
}
type Capturer struct{}

func NewCapturer(*Cache) *Capturer { return &Capturer{} }
func (c *Capturer) Capture(context.Context, Actor, Request, Progress) (*Snapshot, error) {
	return nil, errors.ErrUnsupported
}

type Snapshot struct {
	Workspace model.Workspace
	Manifest  model.Manifest
	Native    bool
	Notices   []string
	Since     time.Time
}

func (s *Snapshot) Open(model.Hash) (io.ReadSeekCloser, error)   { return nil, errors.ErrUnsupported }
func (s *Snapshot) Changed() bool                                { return false }
func (s *Snapshot) Keep(context.Context, *Cache, Progress) error { return errors.ErrUnsupported }
func (s *Snapshot) Close()                                       {}

type ProgramError struct {
	Code int
	Text string
}

func (e *ProgramError) Error() string { return e.Text }

type Delivery struct {
	Actor     Actor
	Workspace model.Workspace
	Private   []string
	Base      func(path string) (model.Entry, bool)
	Changes   model.Manifest
	From      *Cache
	Tag       string
	Sync      bool
	Since     time.Time
}
type Report struct {
	Written, Removed int
	Conflicts        []Conflict
}
type Conflict struct{ Path, Kept string }

func Deliver(Delivery) (Report, error) { return Report{}, errors.ErrUnsupported }
