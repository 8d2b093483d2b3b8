package manifest

import (
	"encoding/binary"

	"github.com/lullpool/lull/internal/core/model"
)

// MaxOpened bounds an Opened, as each of a batch's results has one.
const MaxOpened = 4096

// Opened lists the user's files that a task opened, by OpenedKey. It is nil if they aren't known.
// Two paths with one key only make a file count that needn't have.
type Opened []uint32

// OpenedKey stands for a path in an Opened.
func OpenedKey(path string) uint32 {
	key := model.PathKey(path)
	return uint32(key ^ key>>32)
}

// Watched reports whether an origin watches a file that a batch reads on demand for edits.
func Watched(ws *model.Workspace, path string) bool {
	return !model.InPackages(path) && (ws.HiddenRoot(path) == "" || model.Within(path, ws.Dir))
}

// EncodeChanges is Encode for a task's changes, with the files that they may have been made from.
func EncodeChanges(m model.Manifest, opened Opened) ([]byte, error) {
	b, err := Encode(m)
	if len(b) == 0 || opened == nil || m.Ran == (model.Period{}) || len(b)+binary.MaxVarintLen32+4*len(opened) > MaxEncoded {
		return b, err
	}
	b = binary.AppendUvarint(b, uint64(len(opened)))
	for _, key := range opened {
		b = binary.LittleEndian.AppendUint32(b, key)
	}
	return b, nil
}

func (d *decoder) opened() Opened {
	count := d.number()
	if count > MaxOpened {
		d.broken = true
		return nil
	}
	opened := make(Opened, 0, count)
	for keys := d.bytes(4 * count); len(keys) > 0; keys = keys[4:] {
		opened = append(opened, binary.LittleEndian.Uint32(keys))
	}
	return opened
}
