package starter

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// stamps tell which of the files at the top of a scratch directory a job has written.
type stamps map[string]stamp

type stamp struct {
	size     int64
	modified time.Time
}

// stampsOf leaves out directories, which HTCondor brings back only by name.
func stampsOf(dir string) (stamps, error) {
	entries, err := os.ReadDir(dir)
	all := stamps{}
	for _, entry := range entries {
		if info, err := os.Stat(filepath.Join(dir, entry.Name())); err == nil && info.Mode().IsRegular() {
			all[entry.Name()] = stamp{info.Size(), info.ModTime()}
		}
	}
	return all, err
}

// transferIn fills a scratch directory, and returns the stamps of what came from the user.
func (s *starter) transferIn(scratch string) (stamps, error) {
	for _, name := range s.Inputs {
		if err := copyPath(s.at(name), filepath.Join(scratch, s.arrivesAs(name))); err != nil {
			return nil, fmt.Errorf("transfer_input_files: %w", err)
		}
	}
	if info, err := os.Stat(s.at(s.Input)); err == nil && info.Mode().IsRegular() {
		if err := copyPath(s.at(s.Input), filepath.Join(scratch, filepath.Base(s.Input))); err != nil {
			return nil, fmt.Errorf("input: %w", err)
		}
	}
	before, err := stampsOf(scratch)
	if err == nil && s.resumed {
		err = copyPath(savedFiles(), scratch)
	}
	return before, err
}

// arrivesAs returns the name that an entry of a transfer list has on the other side. That of a directory's contents is ".".
func (s *starter) arrivesAs(name string) string {
	switch {
	case s.KeepPaths && filepath.IsLocal(name):
		return filepath.Clean(name)
	case strings.HasSuffix(name, "/") || filepath.Base(name) == "..":
		return "."
	}
	return filepath.Base(name)
}

// outputs lists what a job sends back.
func (s *starter) outputs(scratch string, before stamps) (names []string, err error) {
	if s.Listed {
		return s.Outputs, nil
	}
	now, err := stampsOf(scratch)
	for name, stamp := range now {
		if stamp != before[name] && (!s.SendExecutable || name != filepath.Base(s.Executable)) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, err
}

// transferOut copies all the outputs that are there, and then tells of any that are not.
func (s *starter) transferOut(scratch string, before stamps) error {
	names, err := s.outputs(scratch, before)
	for _, name := range names {
		from := name
		if !filepath.IsAbs(name) {
			from = filepath.Join(scratch, name)
		}
		if _, missing := os.Stat(from); missing != nil {
			err = errors.Join(err, fmt.Errorf("transfer_output_files: the job did not write %s", name))
		} else {
			err = errors.Join(err, walk(from, s.arrivesAs(name), 0, func(from, to string, info fs.FileInfo) error {
				return copyEntry(from, s.at(s.remapped(to)), info)
			}))
		}
	}
	return err
}

// remapped returns where an output goes. The new name of a directory holds for what is in it.
func (s *starter) remapped(name string) string {
	for pair := range slices.Chunk(s.Remaps, 2) {
		if filepath.Clean(pair[0]) == name {
			return pair[len(pair)-1]
		}
	}
	if dir := filepath.Dir(name); dir != "." {
		return filepath.Join(s.remapped(dir), filepath.Base(name))
	}
	return name
}

func copyPath(from, to string) error { return walk(from, to, 0, copyEntry) }

// maxDepth ends a walk through links that lead in a circle.
const maxDepth = 256

// walk visits a file, or a directory and all in it, with the paths of their copies. It follows links, as HTCondor does.
func walk(from, to string, depth int, visit func(from, to string, info fs.FileInfo) error) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	} else if depth > maxDepth {
		return fmt.Errorf("%s is more than %d directories deep", from, maxDepth)
	}
	if err := visit(from, to, info); err != nil || !info.IsDir() {
		return err
	}
	entries, err := os.ReadDir(from)
	for _, entry := range entries {
		if err == nil {
			err = walk(from+"/"+entry.Name(), filepath.Join(to, entry.Name()), depth+1, visit)
		}
	}
	return err
}

// copyEntry makes a directory, or copies a file with its mode and time.
func copyEntry(from, to string, info fs.FileInfo) error {
	if info.IsDir() {
		return os.MkdirAll(to, 0o777)
	} else if old, err := os.Stat(to); !info.Mode().IsRegular() || err == nil && !old.Mode().IsRegular() && !old.IsDir() {
		return nil // as with a remap to /dev/null
	} else if err == nil && old.Mode().Perm()&0o200 == 0 {
		_ = os.Remove(to) // if it stays, create says why
	}
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := create(to, os.O_TRUNC, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close(), os.Chtimes(to, time.Time{}, info.ModTime()))
}

// create opens a file for writing, and makes its directory if need be.
func create(path string, flag int, mode fs.FileMode) (*os.File, error) {
	if dir, _ := filepath.Split(path); dir != "" {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return nil, err
		}
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, mode)
}
