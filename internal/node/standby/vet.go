package standby

import (
	"errors"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/node/store"
)

var errUnsent = errors.New("its copy names a file that did not come with it")

// sameOwner reports whether a node is of this one's owner. Its copies are not vetted, so that a job can still move
// after its delivered files have given way. The price is that it could name a content of another owner's job here.
func (s *Service) sameOwner(node model.NodeID) bool {
	m, _ := s.Nodes.Pool.Member(node)
	return m.Peer.Owner == s.self().Owner
}

// vetter keeps another owner's job to the contents that came with its copy. Any other that it names would be read from someone else's job.
func (s *Service) vetter(home model.Peer, v *version) store.Vetter {
	if home.Owner == s.self().Owner {
		return nil
	}
	return v.vetter(s.queue.Contents.Cache)
}

func (v *version) vetter(contents *cas.Cache) store.Vetter {
	return func(content model.Blob, list bool) error {
		if !content.Inline() && !v.sent[content.Hash] {
			return errUnsent
		} else if !list || content.Size == 0 {
			return nil
		}
		m, err := contents.Manifest(content)
		if errors.Is(err, cas.ErrDamaged) { // here, so it is no reason to leave the home's jobs waiting
			return nil
		}
		for _, b := range manifest.Contents(m) {
			if !v.sent[b.Hash] {
				return errUnsent
			}
		}
		return err
	}
}
