package files

import (
	"bufio"
	"bytes"
	"cmp"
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

// Append durably adds entries' contents, from byte done on, to the user's file at
// their path, and returns how much of them it then has. The file had that size
// before. What already follows there is not added again, so repeating the call
// after a crash adds each byte once.
func Append(a Actor, from *Cache, size int64, entries []model.Entry, done int64) (int64, error) {
	path := entries[0].Path
	var f *os.File
	if err := a.Do(func() (err error) { f, err = openToAppend(path, entries[0].Mode&0o777); return err }); err != nil {
		return done, fmt.Errorf("can't add to %s: %w; check that you can write there", path, cause(err))
	}
	defer f.Close()
	if st, err := fstat(f); err != nil || !st.isFile() {
		return done, fmt.Errorf("can't add to %s: %w; it must be a plain file", path, fs.ErrInvalid)
	}
	var blobs []model.Blob
	for _, e := range entries {
		blobs = append(blobs, e.Content)
	}
	rest := func(use func(io.Reader) (int64, error)) error {
		r := from.Join(blobs)
		defer r.Close()
		if _, err := io.CopyN(io.Discard, r, done); err != nil {
			return err
		}
		n, err := use(r)
		done += n
		return err
	}
	if err := rest(func(r io.Reader) (int64, error) { return alreadyThere(io.NewSectionReader(f, size, MaxBytes), r) }); err != nil {
		return done, err
	}
	err := rest(func(r io.Reader) (int64, error) {
		w := bufio.NewWriterSize(struct{ io.Writer }{f}, 256<<10)
		n, err := io.Copy(w, r)
		err = cmp.Or(err, w.Flush())
		return n - int64(w.Buffered()), err
	})
	if err = cmp.Or(err, f.Sync()); err != nil {
		return done, diskError(parent(path), err)
	}
	return done, nil
}

func openToAppend(real string, mode uint32) (f *os.File, err error) {
	if err := makeDirs(parent(real)); err != nil {
		return nil, err
	}
	err = at("open", real, func(dir int, name string) error {
		fd, err := unix.Openat(dir, name, unix.O_RDWR|unix.O_APPEND|unix.O_CREAT|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, mode)
		if err == nil {
			f = os.NewFile(uintptr(fd), real)
		}
		return err
	})
	return f, err
}

func makeDirs(real string) error {
	if st, err := lstat(real); st.exists() || err != nil && !gone(err) {
		return err
	}
	if err := makeDirs(parent(real)); err != nil {
		return err
	}
	return at("mkdir", real, func(dir int, name string) error { return unix.Mkdirat(dir, name, 0o777) })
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
