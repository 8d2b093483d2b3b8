package export

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"sync"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/files/userfs"
	"github.com/lullpool/lull/internal/files/viewrpc"
	"github.com/lullpool/lull/internal/wire/filespb"
)

// Bounds for one job. A host that asks for a block which has been forgotten queries its file again.
const (
	maxFiles   = 4096
	maxOffered = 65536
	maxHeld    = 64       // files of several blocks are kept open, so that they outlast being replaced or deleted
	maxInlined = 64 << 20 // in one answer
	maxTries   = 3        // at a file that changes while it is read
)

var blockBuffers = sync.Pool{New: func() any { return new([viewrpc.BlockSize]byte) }}

// blockKey includes the user, who may be able to stat a file but not to read it.
type blockKey struct {
	user   uint32
	status userfs.Status
	index  int64
}

type fileKey struct {
	path    string
	version uint64
}

// file is one version of a file.
type file struct {
	real   string
	status userfs.Status
	stat   *filespb.Stat

	mu      sync.Mutex
	settled bool        // any write since would have changed its status
	least   model.Reach // of the hosts that may have it
	held    *os.File
	hashes  map[int64]model.Hash // that have been given out
	sealed  bool                 // its status has changed, so all blocks have hashes, and must match them
}

// block is part of a file.
type block struct {
	*file
	index int64
}

// file answers for one file.
func (l *look) file(ctx context.Context, q *filespb.FileQuery) (*filespb.FileAnswer, error) {
	path := string(q.GetPath())
	l.noteShown(path)
	a := &filespb.FileAnswer{Path: q.GetPath(), First: q.GetFirst()}
	for range maxTries {
		f, known := l.files.Get(fileKey{path, q.GetVersion()})
		if !known || q.GetCount() == 0 || !f.allows(l.level) { // with no count, the host asks whether it is still the same
			var err error
			if f, a.Stat, err = l.open(path, q.GetVersion()); f == nil {
				a.Changed = q.GetVersion() != 0
				return a, err
			}
		}
		a.Stat = f.stat
		err := l.hash(ctx, f, q, a)
		if !errors.Is(err, cas.ErrChanged) {
			return a, err
		}
		a.Hashes, a.Data = nil, nil
		l.files.Remove(fileKey{path, f.stat.GetVersion()})
		if q.GetVersion() != 0 {
			break
		}
		delete(l.places, path)
	}
	a.Changed = true
	return a, nil
}

func (f *file) allows(level model.Reach) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.least <= level
}

// open returns what is now at a path. The file is nil if the host can't have it, or it is not of that version.
func (l *look) open(path string, version uint64) (*file, *filespb.Stat, error) {
	at := l.place(path)
	if at.err != nil {
		return nil, nil, fmt.Errorf("look at %s: %w", path, userfs.Cause(at.err))
	}
	above := l.place(userfs.Parent(path))
	stat := l.stat(&above, &at)
	if stat.GetAccess() != filespb.Access_OPEN || !at.status.IsFile() || version != 0 && version != stat.GetVersion() {
		return nil, stat, nil
	}
	// The mode is no proof, on a network file system, and the hash may be remembered.
	opened, _, err := userfs.OpenRegular(at.real)
	switch {
	case errors.Is(err, fs.ErrPermission):
		stat.Access = filespb.Access_UNREADABLE
		return nil, stat, nil
	case userfs.Gone(err):
		return nil, &filespb.Stat{Name: stat.GetName(), Access: filespb.Access_ABSENT}, nil
	case err != nil:
		return nil, nil, fmt.Errorf("read %s: %w", path, userfs.Cause(err))
	}
	f := &file{real: at.real, status: at.status, stat: stat, least: l.level, hashes: map[int64]model.Hash{}, held: opened}
	f.settled = at.status.Settle(&l.patience)
	if !f.settled && version == 0 {
		stat.Version = rand.Uint64() // so that no host keeps it for the next job
	}
	if twin, known, _ := l.files.PeekOrAdd(fileKey{path, stat.GetVersion()}, f); known {
		opened.Close()
		twin.mu.Lock()
		defer twin.mu.Unlock()
		twin.least = min(twin.least, l.level)
		return twin, stat, nil
	}
	if at.status.Size > viewrpc.BlockSize {
		l.held.Add(f, struct{}{})
	} else {
		f.letGo()
	}
	return f, stat, nil
}

func (f *file) letGo() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.held != nil {
		f.held.Close()
		f.held = nil
	}
}

// use runs read on the open file. It needs the user's rights.
func (f *file) use(read func(*os.File) error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.held != nil {
		return read(f.held)
	}
	opened, _, err := userfs.OpenRegular(f.real)
	if userfs.Gone(err) || errors.Is(err, fs.ErrPermission) {
		return cas.ErrChanged
	} else if err != nil {
		return err
	}
	defer opened.Close()
	return read(opened)
}

// hash adds to an answer the blocks that a query asks for.
func (l *look) hash(ctx context.Context, f *file, q *filespb.FileQuery, a *filespb.FileAnswer) error {
	size := f.status.Size
	first := min(max(q.GetFirst(), 0), viewrpc.Blocks(size))
	end := min(first+min(max(q.GetCount(), 0), viewrpc.MaxBlocks), viewrpc.Blocks(size))
	if first == end {
		return nil
	}
	inline := size <= min(q.GetInline(), viewrpc.MaxInline, maxInlined-l.inlined) && end-first == viewrpc.Blocks(size)
	buf := blockBuffers.Get().(*[viewrpc.BlockSize]byte)
	defer blockBuffers.Put(buf)
	err := f.use(func(opened *os.File) error {
		for i := first; i < end && ctx.Err() == nil; i++ {
			key := blockKey{l.actor.UID, f.status, i}
			hash, known := f.hashes[i]
			if !known {
				hash, known = l.hashes.Get(key)
			}
			if !known || inline {
				data, now, err := f.read(opened, i, buf)
				if err != nil {
					return err
				} else if known && now != hash {
					l.hashes.Remove(key)
					return cas.ErrChanged
				}
				hash = now
				if inline {
					a.Data = append(a.Data, data...)
				}
			}
			f.hashes[i] = hash
			a.Hashes = append(a.Hashes, hash[:]...)
		}
		if err := cmp.Or(ctx.Err(), f.check(ctx, opened, buf)); err != nil {
			return err
		}
		for i := first; i < end; i++ {
			if f.settled && !f.sealed {
				l.hashes.Add(blockKey{l.actor.UID, f.status, i}, f.hashes[i])
			}
			l.offered.Add(f.hashes[i], block{f, i})
		}
		return nil
	})
	l.answered, l.inlined = l.answered+int(end-first), l.inlined+int64(len(a.Data))
	if err != nil && !errors.Is(err, cas.ErrChanged) && ctx.Err() == nil {
		err = fmt.Errorf("read %s: %w", q.GetPath(), userfs.Cause(err))
	}
	return err
}

// read returns one block as it is now.
func (f *file) read(opened *os.File, index int64, buf *[viewrpc.BlockSize]byte) (data []byte, hash model.Hash, err error) {
	data = buf[:viewrpc.Block(f.status.Size, index, hash).Size]
	if _, err = opened.ReadAt(data, index*viewrpc.BlockSize); errors.Is(err, io.EOF) {
		err = cas.ErrChanged
	}
	return data, manifest.InlineBlob(data).Hash, err
}

// check returns ErrChanged unless the hashes so far are all of one content. A file that was
// only touched, added to or deleted still has that, which takes reading it all to find out. It needs f.mu.
func (f *file) check(ctx context.Context, opened *os.File, buf *[viewrpc.BlockSize]byte) error {
	for was, pass := f.status, 0; !f.sealed; pass++ {
		now, err := userfs.Fstat(opened)
		if err != nil || now == was || pass == 2 { // two passes agree, however it has grown since
			f.sealed = err == nil && pass > 0
			return err
		}
		was = now
		for i := range viewrpc.Blocks(f.status.Size) {
			_, hash, err := f.read(opened, i, buf)
			if given, known := f.hashes[i]; err == nil && known && given != hash {
				err = cas.ErrChanged
			}
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			f.hashes[i] = hash
		}
	}
	return nil
}

// Contents returns the blocks that a host of that reach has been given the hashes of.
func (e *Export) Contents(level model.Reach) cas.Source { return contents{e, level} }

type contents struct {
	*Export
	level model.Reach
}

// Offers spares cas.Offers the reading.
func (c contents) Offers(hash model.Hash) bool {
	b, offered := c.offered.Get(hash)
	return offered && b.allows(c.level)
}

// Open leaves it to the receiver to check the hash, unless the file is known to have been written.
func (c contents) Open(hash model.Hash) (io.ReadSeekCloser, error) {
	b, offered := c.offered.Get(hash)
	if !offered || !b.allows(c.level) {
		return nil, fmt.Errorf("content %.12s is not among the job's files: %w", hash, fs.ErrNotExist)
	}
	buf := blockBuffers.Get().(*[viewrpc.BlockSize]byte)
	data := buf[:viewrpc.Block(b.status.Size, b.index, hash).Size]
	err := c.actor.Do(func() error {
		return b.use(func(opened *os.File) error {
			_, err := opened.ReadAt(data, b.index*viewrpc.BlockSize)
			if now, _ := userfs.Fstat(opened); errors.Is(err, io.EOF) || err == nil && (now != b.status || !b.settled) && manifest.InlineBlob(data).Hash != hash {
				return cas.ErrChanged
			}
			return err
		})
	})
	if err != nil {
		blockBuffers.Put(buf)
		return nil, err
	}
	return borrowed{bytes.NewReader(data), buf}, nil
}

// Doubt is for a block that did not have its hash, as when its file is written through a mapping.
func (c contents) Doubt(hash model.Hash) {
	if b, offered := c.offered.Get(hash); offered {
		c.hashes.Remove(blockKey{c.actor.UID, b.status, b.index})
		b.mu.Lock()
		defer b.mu.Unlock()
		b.settled = false
	}
}

type borrowed struct {
	*bytes.Reader
	buf *[viewrpc.BlockSize]byte
}

func (b borrowed) Close() error {
	blockBuffers.Put(b.buf)
	return nil
}
