package stored

import (
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/standby"
	"github.com/lullpool/lull/internal/statedir"
)

// Standbys is a node's term as a home, and its latest votes as a standby.
type Standbys struct {
	Format int                           `json:"format"`
	Term   standby.Term                  `json:"term,omitzero"`
	Votes  map[model.NodeID]standby.Vote `json:"votes,omitempty"` // by home
}

const standbysFile = "standbys.json"

// ReadStandbys reads it.
func ReadStandbys(dir statedir.Dir) (s Standbys, err error) {
	err = read(dir, standbysFile, &s, "then cancel any job that `lull jobs` shows as running both here and on a standby")
	return s, err
}

// Write stores it.
func (s Standbys) Write(dir statedir.Dir) error {
	s.Format = format
	return write(dir, standbysFile, s)
}
