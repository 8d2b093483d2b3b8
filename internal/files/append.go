package files

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
)

// AppendPaths returns the real paths of the files that --append names.
func AppendPaths(a Actor, dir string, typed []string) (paths []string, err error) {
	return paths, a.Do(func() error {
		for _, p := range typed {
			r, err := resolve(dir, p, nil)
			if err != nil {
				return fmt.Errorf("--append %s: %w", p, cause(err))
			}
			if r.status.exists() && !r.status.isFile() {
				return fmt.Errorf("--append %s is not a plain file; name the file that the tasks add to", p)
			}
			if !slices.Contains(paths, r.real) {
				paths = append(paths, r.real)
			}
		}
		return nil
	})
}

// Appending makes p keep only what a task added to these files. If a task
// rewrote one, all of it counts as added.
func (p *Packer) Appending(paths []string) { p.appending = paths }

// addedFrom returns where a task's own bytes begin in f.
func (p *Packer) addedFrom(path string, f *os.File) int64 {
	if slices.Contains(p.appending, path) {
		if in, ok := Lookup(p.inputs)(path); ok && in.Kind == model.File && holds(f, in.Content) {
			return in.Content.Size
		}
	}
	return 0
}

// SplitAdditions parts what a task added to those files from its other changes.
func SplitAdditions(changes model.Manifest, paths []string) (rest model.Manifest, additions []model.Entry) {
	for _, e := range changes.Entries {
		if !slices.Contains(paths, e.Path) {
			rest.Entries = append(rest.Entries, e)
		} else if e.Kind == model.File {
			additions = append(additions, e)
		}
	}
	return rest, additions
}

// Join reads blobs one after another, opening each when its turn comes.
func (c *Cache) Join(blobs []model.Blob) io.ReadCloser { return &joined{c: c, blobs: blobs} }

type joined struct {
	c     *Cache
	blobs []model.Blob
	open  io.ReadCloser
}

func (j *joined) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil && len(p) > 0 {
		if j.open == nil {
			if len(j.blobs) == 0 {
				return 0, io.EOF
			}
			if j.open, err = j.c.Read(j.blobs[0]); err != nil {
				j.open = nil
				return 0, err
			}
			j.blobs = j.blobs[1:]
		}
		if n, err = j.open.Read(p); errors.Is(err, io.EOF) {
			err = j.Close()
		}
	}
	return n, err
}

func (j *joined) Close() error {
	open := j.open
	if j.open = nil; open == nil {
		return nil
	}
	return open.Close()
}

// SizeOf returns the size of a user's file, or 0 if there is none.
func SizeOf(a Actor, real string) (size int64, err error) {
	return size, a.Do(func() error {
		st, err := lstat(real)
		if size = st.size; gone(err) {
			return nil
		}
		return err
	})
}

// Append durably adds entries' contents to the user's file at their path, which
// had that size before. As much of them as already follows there is not added
// again, so repeating it after a crash adds each byte once.
func Append(a Actor, from *Cache, size int64, entries []model.Entry) error {
	path := entries[0].Path
	var f *os.File
	err := a.Do(func() error {
		return at("open", path, func(dir int, name string) error {
			fd, err := unix.Openat(dir, name, unix.O_RDWR|unix.O_APPEND|unix.O_CREAT|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, entries[0].Mode&0o777)
			if err == nil {
				f = os.NewFile(uintptr(fd), path)
			}
			return err
		})
	})
	if err != nil {
		return fmt.Errorf("can't add to %s: %w; check that you can write there", path, cause(err))
	}
	defer f.Close()
	if st, err := fstat(f); err != nil || !st.isFile() {
		return fmt.Errorf("can't add to %s: %w; it must be a plain file", path, fs.ErrInvalid)
	}
	var blobs []model.Blob
	for _, e := range entries {
		blobs = append(blobs, e.Content)
	}
	there := from.Join(blobs)
	defer there.Close()
	done, err := alreadyThere(io.NewSectionReader(f, size, MaxBytes), there)
	if err != nil {
		return err
	}
	rest := from.Join(blobs)
	defer rest.Close()
	if _, err := io.CopyN(io.Discard, rest, done); err != nil {
		return err
	}
	w := bufio.NewWriterSize(struct{ io.Writer }{f}, 256<<10)
	if _, err = io.Copy(w, rest); err == nil {
		err = w.Flush()
	}
	if err == nil {
		err = f.Sync()
	}
	if err != nil {
		return diskError(parent(path), err)
	}
	return nil
}

// alreadyThere returns how much of data the file has: all that they share if
// one is the start of the other, and else nothing, since someone else wrote that.
func alreadyThere(file, data io.Reader) (int64, error) {
	have, want := make([]byte, 32<<10), make([]byte, 32<<10)
	for shared := int64(0); ; {
		n, fileErr := io.ReadFull(file, have)
		m, dataErr := io.ReadFull(data, want[:n])
		for _, err := range []error{fileErr, dataErr} {
			if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
				return 0, err
			}
		}
		if !bytes.Equal(have[:m], want[:m]) {
			return 0, nil
		}
		if shared += int64(m); m < len(have) {
			return shared, nil
		}
	}
}

// Flush puts on disk what was delivered to a workspace without Sync.
func Flush(a Actor, ws model.Workspace) error {
	return a.Do(func() error {
		for _, place := range ws.Returns {
			for ; place != "/"; place = parent(place) { // an --out may be a file, or missing
				dir, err := openReal(place, unix.O_RDONLY|unix.O_DIRECTORY)
				if err != nil {
					continue
				}
				if err := errors.Join(syncFileSystem(dir), dir.Close()); err != nil {
					return diskError(place, err)
				}
				break
			}
		}
		return nil
	})
}
