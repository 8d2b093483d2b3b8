package host

import (
	"fmt"
	"sync"
	"time"

	corehost "github.com/lullpool/lull/internal/core/host"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/userfs"
	"github.com/lullpool/lull/internal/sandbox"
)

// storedFiles are those of a server's files whose contents are pinned in the cache.
// One that is untouched is not read again, so a save freezes the server only for what has changed.
type storedFiles struct {
	entries map[string]model.Entry
	read    time.Time // no later than the first of them was
}

func restoredFiles(restore *sandbox.Restore, began time.Time) storedFiles {
	stored := storedFiles{entries: map[string]model.Entry{}, read: began}
	if restore != nil {
		for _, e := range restore.Changes.Entries {
			stored.add(e)
		}
	}
	return stored
}

// add leaves out small files, which are in the manifest itself, and those that could change again within one tick of their clock.
func (s storedFiles) add(e model.Entry) {
	if e.Kind == model.File && e.Content.Size > 0 && len(e.Content.Data) == 0 && s.read.Sub(time.Unix(0, e.MTime)) > settled {
		s.entries[e.Path] = e
	}
}

// has returns a file's content, if the file is as it was.
func (s storedFiles) has(change sandbox.Change) (model.Blob, bool) {
	was, known := s.entries[change.Entry.Path]
	if !known || change.Open == nil || was.MTime != change.Entry.MTime || was.Content.Size != change.Entry.Content.Size {
		return model.Blob{}, false
	}
	f, err := change.Open()
	if err != nil {
		return model.Blob{}, false
	}
	defer f.Close()
	status, err := userfs.Fstat(f)
	return was.Content, err == nil && status.CTime <= s.read.UnixNano()
}

// snapshot copies the state while the server is frozen, and tells its home if that has changed. It is what a power cut would
// leave, so files that are open for writing are no reason to wait, as they are for a checkpoint.
func (v *server) snapshot() {
	save := model.Outcome{Ending: model.Checkpointed, Ran: time.Since(v.began)}
	stored := storedFiles{entries: map[string]model.Entry{}, read: time.Now()}
	mappings := sync.OnceValue(v.runner.WritableMappings) // once it is frozen
	older, err := v.pack(&save, v.runner.Snapshot(v.life, "", func(change sandbox.Change) error {
		if mappings()(change.Entry.Path) { // a write to memory may leave the file's times as they were
			return v.keeps(change)
		}
		if content, is := v.stored.has(change); is {
			change.Entry.Content = content
		}
		err := v.keeps(change)
		stored.add(v.wholePacker.Added(change.Entry.Path))
		return err
	}))
	if err != nil {
		if v.life.Err() == nil {
			v.s.step(corehost.Unsaved{LeaseID: v.LeaseID, Why: fmt.Sprint("its host could not read it: ", err)})
		}
		v.sent = nil // only a new save takes that back
		return
	}
	if v.sent == nil || *v.sent != save.Changes.Hash {
		v.s.step(corehost.Checkpointed{LeaseID: v.LeaseID, Outcome: save})
	}
	v.stored, v.sent = stored, &save.Changes.Hash
	older()
}
