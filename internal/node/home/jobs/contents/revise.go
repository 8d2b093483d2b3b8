package contents

import (
	"slices"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/node/store"
)

// Revise stores a job's revision. takenOver is the job's outputs that its user has changed, and that are among its new
// inputs. They are taken out of its results, which would otherwise be read as changes to those inputs.
func (s *Store) Revise(key store.Key, r store.Revision, takenOver []string) error {
	s.sweeping.RLock()
	defer s.sweeping.RUnlock()
	slices.Sort(takenOver)
	taken := func(e model.Entry) bool {
		_, is := slices.BinarySearch(takenOver, e.Path)
		return is
	}
	if len(takenOver) > 0 {
		r.Trim = func(changes model.Blob) (model.Blob, error) {
			m, err := s.Manifest(changes)
			if err != nil || !slices.ContainsFunc(m.Entries, taken) {
				return changes, err
			}
			return s.PutManifest(manifest.Part(m, slices.DeleteFunc(slices.Clone(m.Entries), taken)))
		}
	}
	return s.db.Revise(key, r)
}
