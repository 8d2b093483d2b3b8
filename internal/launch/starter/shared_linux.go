package starter

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/launch/proc"
	"github.com/lullpool/lull/internal/spec/condor"
)

// DAGMan's nodes share a disk, and Lull's each have their own view. This file deals with what several of them write.

// maxSearched bounds the directories in which a node looks for files that have several versions.
const maxSearched = 100

// disputes watches the files of which earlier nodes left differing versions, since each of those lacks what the others have.
type disputes struct {
	events   int // an inotify descriptor
	versions map[int32]string
	read     string // a version of one that has been read
}

// watchDisputes searches the directories that the task names, and then those below them.
func (s *starter) watchDisputes() *disputes {
	d := &disputes{events: -1, versions: map[int32]string{}}
	if !s.Follows {
		return d
	}
	dirs := []string{".", filepath.Clean(s.Dir), filepath.Clean(s.ScriptDir)}
	for _, name := range slices.Concat(s.Inputs, []string{s.Input}, s.Arguments) {
		if dir := filepath.Dir(s.at(name)); name != "" && len(dirs) < maxSearched && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	for i := 0; i < len(dirs); i++ {
		entries, _ := os.ReadDir(dirs[i]) // an argument may be no path
		for _, entry := range entries {
			path := filepath.Join(dirs[i], entry.Name())
			if original, ok := s.versionOf(path); ok {
				d.watch(original, path)
			} else if entry.IsDir() && len(dirs) < maxSearched && isSearched(entry.Name()) && filepath.IsLocal(path) && !slices.Contains(dirs, path) {
				dirs = append(dirs, path)
			}
		}
	}
	return d
}

// isSearched leaves out the directories in which tools keep their caches, of which any version will do.
func isSearched(name string) bool { return name[0] != '.' && name != "__pycache__" }

// versionOf returns the NAME in NAME.lull-JOB-INDEX, if that job is of this DAG.
func (s *starter) versionOf(path string) (original string, ok bool) {
	i := strings.LastIndex(path, ".lull-")
	if i < 0 {
		return "", false
	}
	job, _, _ := strings.Cut(path[i+len(".lull-"):], "-")
	id, err := strconv.Atoi(job)
	return path[:i], err == nil && condor.InDAG(id, s.DAG)
}

func (d *disputes) watch(original, version string) {
	if d.events < 0 {
		d.events, _ = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK) // without it, no watch can be added
	}
	if watch, err := unix.InotifyAddWatch(d.events, original, unix.IN_ACCESS|unix.IN_CLOSE_NOWRITE); err == nil {
		d.versions[int32(watch)] = version
	} else if !errors.Is(err, unix.ENOENT) { // there is no telling
		d.read = version
	}
}

// check fails if the task has read one of the files so far.
func (d *disputes) check() error {
	var event unix.InotifyEvent
	for data := make([]byte, unix.SizeofInotifyEvent); d.read == "" && d.events >= 0; { // those of files have no names
		if n, _ := unix.Read(d.events, data); n < len(data) {
			break
		} else if _, err := binary.Decode(data, binary.NativeEndian, &event); err == nil && event.Mask&(unix.IN_ACCESS|unix.IN_CLOSE_NOWRITE) != 0 {
			d.read = d.versions[event.Wd]
		}
	}
	if d.read == "" {
		return nil
	}
	return fmt.Errorf("the node read %s, which lacks what an earlier node wrote there; that is in %s, so merge the versions, remove them and retry",
		d.read[:strings.LastIndex(d.read, ".lull-")], d.read)
}

// beginning is an --append file as the task was given it.
type beginning struct {
	path string
	size int64
	sum  []byte
}

// beginningOf reads up to size bytes. A file that is missing is empty.
func beginningOf(path string, size int64) beginning {
	b, sum := beginning{path: path}, sha256.New()
	if f, err := os.Open(path); err == nil {
		defer f.Close()
		b.size, _ = io.CopyN(sum, f, size)
	}
	b.sum = sum.Sum(nil)
	return b
}

// check fails if the file was rewritten, as all of it would count as added.
func (b beginning) check() error {
	if !bytes.Equal(beginningOf(b.path, b.size).sum, b.sum) {
		return fmt.Errorf("the node rewrote %s, to which nodes add at the same time; give the file a first line before you submit", b.path)
	}
	return nil
}

// setAside keeps beside the file what a task that failed has added, since --append takes only the parts of those that succeed.
func (b beginning) setAside() error {
	from, err := os.Open(b.path)
	if err != nil {
		return nil // it added nothing
	}
	defer from.Close()
	if b.check() != nil {
		b.size = 0
	}
	if info, err := from.Stat(); err != nil || info.Size() <= b.size {
		return err
	}
	name := fmt.Sprintf("%s.lull-%s-%s", b.path, os.Getenv("LULL_JOB"), os.Getenv("LULL_TASK"))
	to, err := create(name, os.O_TRUNC, 0o666)
	if err != nil {
		return err
	}
	proc.Warn("as the task failed, what it added to %s is in %s", b.path, name)
	_, err = io.Copy(to, io.NewSectionReader(from, b.size, 1<<62))
	return errors.Join(err, to.Close())
}
