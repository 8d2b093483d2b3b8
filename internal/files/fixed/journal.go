package fixed

import (
	"bufio"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/files/viewrpc"
	"github.com/lullpool/lull/internal/wire/filespb"
)

// journal keeps a view's records across a restart of its home, as length-delimited FixedRecords. It is never
// flushed: if a power cut or a full disk loses some, those paths are fixed again when they are next read.
type journal struct {
	path    string
	damaged bool // a record is cut short, so none may follow
}

// open gives each record that is whole to take.
func (j *journal) open(path string, take func(*filespb.FixedRecord) bool) {
	j.path = path
	var whole int64
	for r := range Records(path) {
		whole += int64(protowire.SizeBytes(proto.Size(r)))
		take(r)
	}
	err := os.Truncate(path, whole)
	j.damaged = err != nil && !errors.Is(err, fs.ErrNotExist)
}

func (j *journal) add(r *filespb.FixedRecord) {
	if j.damaged || os.MkdirAll(filepath.Dir(j.path), 0o700) != nil {
		return
	}
	if f, err := os.OpenFile(j.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		_, err = protodelim.MarshalTo(f, r)
		j.damaged = err != nil
		f.Close()
	}
}

func (j *journal) remove() { os.Remove(j.path) }

// Records returns those of a journal that are whole.
func Records(path string) iter.Seq[*filespb.FixedRecord] {
	return func(yield func(*filespb.FixedRecord) bool) {
		f, err := os.Open(path)
		if err != nil { // there is none yet
			return
		}
		defer f.Close()
		for from := bufio.NewReader(f); ; {
			var r filespb.FixedRecord
			if (protodelim.UnmarshalOptions{MaxSize: viewrpc.MaxAnswer}).UnmarshalFrom(from, &r) != nil || !yield(&r) {
				return
			}
		}
	}
}

// Restore writes the journal of a job that has come from another home.
func Restore(path string, records iter.Seq[*filespb.FixedRecord]) {
	j := journal{path: path}
	j.remove()
	for r := range records {
		j.add(r)
	}
}
