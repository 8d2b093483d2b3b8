package cas

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/atomicfile"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/files/sparse"
	"github.com/lullpool/lull/internal/files/userfs"
)

// Intake adds contents to a cache. A durable cache gets them only at Finish, so that
// many share one wait for the disk, and none is seen before it is safe.
type Intake struct {
	c        *Cache
	reserved int64
	paths    []string
	blobs    []model.Blob
	releases []func()
}

// NewIntake returns an empty Intake. It can be used again after Finish.
func (c *Cache) NewIntake() *Intake { return &Intake{c: c} }

// Pin keeps blobs until the release that Finish returns is called.
func (in *Intake) Pin(blobs []model.Blob) { in.releases = append(in.releases, in.c.Pin(blobs)) }

// Reserve sets aside room for size bytes in so many files, until Finish.
func (in *Intake) Reserve(size int64, files int) error {
	if err := in.c.reserve(size, files); err != nil {
		return err
	}
	in.reserved += size
	return nil
}

func (c *Cache) createTemp() (*os.File, error) {
	return c.create(c.dir+"/"+tempDir+"/"+strconv.FormatInt(c.tempSeq.Add(1), 10), os.O_EXCL)
}

// Put copies r in, and pins it until the release that Finish returns is called. size
// is how much room has been reserved for it; any more is reserved as it comes.
func (in *Intake) Put(ctx context.Context, r io.Reader, size int64) (model.Blob, error) {
	f, err := in.c.createTemp()
	if err != nil {
		return model.Blob{}, DiskError(in.c.dir, err)
	}
	w := sparse.NewWriter(f, 0)
	b, err := HashCopy(ctx, &reservingWriter{in: in, w: w, room: size}, r)
	if err == nil {
		err = w.Finish()
	}
	if err != nil || b.Size == 0 {
		f.Close()
		os.Remove(f.Name())
		return model.Blob{}, DiskError(in.c.dir, err)
	}
	in.Pin([]model.Blob{b})
	return b, in.add(f, b)
}

type reservingWriter struct {
	in   *Intake
	w    io.Writer
	room int64
}

func (w *reservingWriter) Write(p []byte) (int, error) {
	w.room -= int64(len(p))
	if w.room < 0 {
		if err := w.in.Reserve(-w.room, 1); err != nil {
			return 0, err
		}
		w.room = 0
	}
	return w.w.Write(p)
}

// add closes f, which is known to hold b, and takes it over.
func (in *Intake) add(f *os.File, b model.Blob) error {
	if err := errors.Join(f.Chmod(0o444), f.Close()); err != nil {
		os.Remove(f.Name())
		return DiskError(in.c.dir, err)
	}
	in.paths, in.blobs = append(in.paths, f.Name()), append(in.blobs, b)
	if in.c.options.Durable {
		return nil
	}
	return in.flush()
}

// flush makes what was added part of the cache.
func (in *Intake) flush() (err error) {
	durable := in.c.options.Durable && len(in.paths) > 0
	if durable {
		err = syncMany(in.paths)
	}
	placed := map[model.Hash]item{}
	for i, b := range in.blobs {
		if err == nil && !in.c.ofAll().Sound(b) { // an existing file may have hard links, and stays
			placed[b.Hash], err = in.c.place(in.paths[i], b)
		} else {
			os.Remove(in.paths[i])
		}
	}
	if durable && err == nil {
		err = syncEach([]string{filepath.Join(in.c.dir, blobDir)})
	}
	if err == nil {
		in.publish(placed)
	}
	in.paths, in.blobs = in.paths[:0], in.blobs[:0]
	return DiskError(in.c.dir, err)
}

// place gives a finished file its name in the cache.
func (c *Cache) place(from string, b model.Blob) (item, error) {
	to := c.Path(b.Hash)
	err := atomicfile.Move(from, to)
	if userfs.Gone(err) && c.makeDirs() == nil {
		err = atomicfile.Move(from, to)
	}
	var st unix.Stat_t
	if err == nil {
		err = unix.Lstat(to, &st)
	}
	if c.options.Durable {
		_ = unix.Unlink(c.gonePath(b.Hash)) // if it had given way
	}
	return item{size: b.Size, disk: diskUse(&st), stamp: stampOf(&st, c.writes.count.Load())}, err
}

func (in *Intake) publish(placed map[model.Hash]item) {
	c := in.c
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range in.blobs {
		if c.items[b.Hash].partial && c.fetching[b.Hash] == nil {
			c.drop(b.Hash)
		}
		if it, ok := placed[b.Hash]; ok {
			it.suppliers = c.items[b.Hash].suppliers // another may have brought it at the same moment
			c.set(b.Hash, it)
		}
		c.credit(b.Hash)
		c.touch(b.Hash)
		used := min(b.Size, in.reserved)
		in.reserved -= used
		c.reserved -= used
	}
}

// Finish flushes, and gives back the room that wasn't used. The caller must
// call release, whatever the error, to unpin what was put.
func (in *Intake) Finish() (release func(), err error) {
	err = in.flush()
	in.c.unreserve(in.reserved)
	releases := in.releases
	in.reserved, in.releases = 0, nil
	return func() {
		for _, release := range releases {
			release()
		}
	}, err
}

// Put stores what r holds. The result is not inline, unless it is empty.
func (c *Cache) Put(r io.Reader) (model.Blob, error) {
	b, release, err := c.PutPinned(r)
	release()
	return b, err
}

// PutPinned is Put, and pins the content before anything can evict or sweep it.
// release is never nil.
func (c *Cache) PutPinned(r io.Reader) (b model.Blob, release func(), err error) {
	in := Intake{c: c}
	b, err = in.Put(context.Background(), r, 0)
	release, flushErr := in.Finish()
	if err = errors.Join(err, flushErr); err != nil {
		release()
		return model.Blob{}, release, err
	}
	return b, release, nil
}

// PutManifest stores m and its inline contents, so that the result can serve as Workspace.Inputs.
func (c *Cache) PutManifest(m model.Manifest) (model.Blob, error) {
	in := Intake{c: c}
	b, err := in.putManifest(m)
	release, flushErr := in.Finish()
	release()
	return b, errors.Join(err, flushErr)
}

func (in *Intake) putManifest(m model.Manifest) (model.Blob, error) {
	entries := slices.Clone(m.Entries)
	for i, e := range entries {
		if e.Kind == model.File && e.Content.Size > 0 && e.Content.Inline() {
			var err error
			if entries[i].Content, err = in.Put(context.Background(), bytes.NewReader(e.Content.Data), 0); err != nil {
				return model.Blob{}, err
			}
		}
	}
	data, err := manifest.Encode(model.Manifest{Entries: entries})
	if err != nil {
		return model.Blob{}, err
	}
	return in.Put(context.Background(), bytes.NewReader(data), 0)
}
