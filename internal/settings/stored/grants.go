package stored

import (
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/statedir"
)

// Grant is one that can still be used.
type Grant struct {
	Batch   []byte                        `json:"batch"` // a pb.Batch
	Slots   []model.Slot                  `json:"slots"`
	Leases  map[model.NodeID]model.Serial `json:"leases"`
	Expires time.Time                     `json:"expires"`
}

type grants struct {
	Format int     `json:"format"`
	Grants []Grant `json:"grants"`
}

const grantsFile = "grants.json"

// ReadGrants reads a node's.
func ReadGrants(dir statedir.Dir) ([]Grant, error) {
	var g grants
	err := read(dir, grantsFile, &g, "ask for new grants")
	return g.Grants, err
}

// WriteGrants stores them.
func WriteGrants(dir statedir.Dir, all []Grant) error {
	return write(dir, grantsFile, grants{format, all})
}
