package hosting

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files"
	"github.com/lullpool/lull/internal/rpc"
	"github.com/lullpool/lull/internal/sandbox"
	"github.com/lullpool/lull/internal/wire"
)

// lacks says what this machine is missing for a job, before any transfer.
func (s *Service) lacks(home model.Peer, job *model.Job) model.Refusal {
	s.mu.Lock()
	terms := s.terms
	s.mu.Unlock()
	ws := &job.Workspace
	if !wellFormed(job) {
		return model.Refusal{Reason: model.Broken, Text: "was sent a job with no command, or with a path that is not absolute and clean"}
	}
	if !s.Sandbox.Info().Isolated && (!job.Own(home.ID, terms.Offer.Node) || job.User.Name != terms.OwnUser) {
		return model.Refusal{Reason: model.NoSandbox, Text: "can't isolate guests, so it runs only its own user's tasks"}
	}
	for _, want := range ws.Mounts {
		if !slices.ContainsFunc(terms.Mounts, func(listed model.Mount) bool {
			return want.Path == listed.Path && (listed.Writable || !want.Writable)
		}) {
			how := ""
			if want.Writable {
				how = " for writing"
			}
			return model.Refusal{Reason: model.NoPath, Text: "does not let guests mount " + want.Path + how}
		}
	}
	if lack := s.Sandbox.Lacks(*ws, job.Command.Argv, job.Command.Getenv("PATH")); lack != nil {
		reason := model.NoPath
		switch lack.Kind {
		case sandbox.NoProgram:
			reason = model.NoProgram
		case sandbox.NeedsNamespaces:
			reason = model.NoSandbox
		}
		return model.Refusal{Reason: reason, Text: lack.Text}
	}
	return model.Refusal{}
}

func wellFormed(job *model.Job) bool {
	ws := &job.Workspace
	paths := slices.Concat([]string{ws.Dir, ws.Home}, ws.Returns, ws.Caches, ws.Needs,
		wire.Each(ws.Mounts, func(m model.Mount) string { return m.Path }))
	return len(job.Command.Argv) > 0 && !slices.ContainsFunc(paths, func(path string) bool {
		return !filepath.IsAbs(path) || filepath.Clean(path) != path || strings.ContainsRune(path, 0)
	})
}

// stage returns a job's inputs as a pinned tree, or nil if it has none.
func (s *Service) stage(ctx context.Context, home model.NodeID, job *model.Job) (*sandbox.Tree, error) {
	inputs := job.Workspace.Inputs
	if inputs.Size == 0 {
		return nil, nil
	}
	if tree, kept := s.Sandbox.Tree(inputs.Hash); kept {
		return tree, nil
	}
	conn, scope := s.Pool.Conn(home, rpc.Bulk), wire.InputScope+string(job.ID)
	// The manifest is fetched like any content, and so checked against its hash,
	// which is what the tree is kept by.
	inputs.Data = nil
	manifest, _, release, err := s.Cache.FetchBundle(ctx, conn, scope, files.Bundle{Manifest: inputs})
	defer release()
	if err != nil {
		return nil, err
	}
	return s.Sandbox.BuildTree(inputs.Hash, manifest, s.Cache)
}

func refusalFor(err error) model.Refusal {
	switch code := status.Code(err); {
	case errors.Is(err, files.ErrNoSpace) || errors.Is(err, syscall.ENOSPC):
		return model.Refusal{Reason: model.NoDisk, Text: fmt.Sprintf("has no room for the files (%v)", err)}
	case code == codes.Unavailable || code == codes.Canceled || code == codes.PermissionDenied:
		return model.Refusal{Reason: model.Unreachable, Text: "could not call back for the files"}
	}
	return model.Refusal{Reason: model.Broken, Text: fmt.Sprintf("could not prepare the task (%v)", err)}
}
