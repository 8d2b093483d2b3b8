package install

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/statedir"
)

// packaged is where the .deb and the .rpm put the binary. Only the package manager may change it.
const packaged = "/usr/bin/lull"

const thisBinary = "/proc/self/exe"

// programPlan says how the node comes by its program.
type programPlan struct {
	copy    bool   // this binary must be put in place
	version string // of the program, once it is
	was     string // the version that the node had, if any
}

// ownPath is where a node's program goes when it isn't the package's. The script that
// brings the installer looks in the same places.
func (n *node) ownPath() string {
	switch {
	case n.system():
		return "/usr/local/bin/lull"
	case n.sharedHome(): // to replace a file there would crash the daemons of the other machines
		return n.dir.Path("bin/lull")
	}
	return filepath.Join(n.home, ".local", "bin", "lull")
}

// chooseProgram sets the node's program, and changes nothing.
func (i *installer) chooseProgram(ctx context.Context) (programPlan, error) {
	own := i.node.ownPath()
	i.program = own
	present := own
	if !exists(own) {
		present = packaged
	}
	installed := versionOf(ctx, present)
	plan := programPlan{version: i.version, was: cmp.Or(i.node.version, installed)}
	byPackage := present == packaged && installed != ""
	if byPackage && installed != i.version && i.node.system() {
		// A copy beside it would be passed over by the package's next upgrade.
		return plan, fmt.Errorf("it has Lull %s from a package, and this is %s; install that version's package there, and run this again", installed, i.version)
	}
	if compareVersions(plan.was, i.version) > 0 && !i.Downgrade && (i.node.founded || !byPackage) {
		return plan, fmt.Errorf("it has Lull %s, which is newer than this %s; run this with the newer one, or add --downgrade", plan.was, i.version)
	}
	if byPackage && installed == i.version && !i.node.sharedHome() { // where one unit serves machines with and without the package
		i.program = packaged
		if !isThisBinary(packaged) {
			i.say("it keeps its package's Lull %s, which is another build than this one", installed)
		}
		return plan, nil
	}
	plan.copy = !isThisBinary(own)
	return plan, nil
}

// versionOf returns "" unless the program is a lull that runs.
func versionOf(ctx context.Context, program string) string {
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	said, _ := exec.CommandContext(ctx, program, "version").Output() // then it has said nothing
	if words := strings.Fields(string(said)); len(words) == 2 && words[0] == "lull" {
		return words[1]
	}
	return ""
}

// compareVersions orders versions such as 0.9.1, 0.10.0-rc2 and 0.10.0. The empty one is the oldest.
func compareVersions(a, b string) int {
	releaseA, preA, isPreA := strings.Cut(a, "-")
	releaseB, preB, isPreB := strings.Cut(b, "-")
	switch order := compareNumbers(releaseA, releaseB); {
	case order != 0:
		return order
	case isPreA && !isPreB:
		return -1
	case isPreB && !isPreA:
		return 1
	}
	const digits = "0123456789."
	return cmp.Or(cmp.Compare(strings.TrimRight(preA, digits), strings.TrimRight(preB, digits)), compareNumbers(preA, preB))
}

// compareNumbers compares the numbers in two texts, from the left.
func compareNumbers(a, b string) int {
	numbers := func(text string) (all []int) {
		for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r < '0' || r > '9' }) {
			n, _ := strconv.Atoi(word) // one that is too long is the largest
			all = append(all, n)
		}
		return all
	}
	return slices.Compare(numbers(a), numbers(b))
}

func isThisBinary(path string) bool {
	theirs, err := os.Open(path)
	if err != nil {
		return false
	}
	defer theirs.Close()
	ours, err := os.Open(thisBinary)
	if err != nil {
		return false
	}
	defer ours.Close()
	for a, b := make([]byte, 1<<16), make([]byte, 1<<16); ; {
		n, err := io.ReadFull(ours, a)
		m, _ := io.ReadFull(theirs, b) // an error leaves it short
		if !bytes.Equal(a[:n], b[:m]) {
			return false
		} else if err != nil {
			return (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)) && unix.Access(path, unix.X_OK) == nil
		}
	}
}

// placeProgram installs this binary. The old file is only renamed, so a daemon that runs from it is unharmed.
func (i *installer) placeProgram() error {
	dir := filepath.Dir(i.program)
	remedy := "make room there"
	if !i.node.system() {
		remedy += ", or add --sudo to install it for all users"
	}
	binary, err := os.Open(thisBinary)
	if err != nil {
		return err
	}
	defer binary.Close()
	fresh, old := filepath.Join(dir, ".lull.new"), filepath.Join(dir, ".lull.old")
	if err := i.create(fresh, binary, 0o755); err != nil {
		return fmt.Errorf("can't install in %s: %w; %s", dir, reason(err), remedy)
	}
	if unix.Access(fresh, unix.X_OK) != nil {
		return fmt.Errorf("programs may not run from %s, which is mounted noexec; %s", dir, strings.Replace(remedy, "make room there", "have that changed", 1))
	}
	if err := i.rename(i.program, old); err == nil {
		i.tidy = append(i.tidy, func() error { return os.Remove(old) })
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return i.rename(fresh, i.program)
}

func (i *installer) rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	i.undo = append(i.undo, func() error { return os.Rename(to, from) })
	return nil
}

// create writes a file, with its directories, until a rollback. It is on disk when this returns.
func (i *installer) create(path string, content io.Reader, mode fs.FileMode) error {
	if err := i.makeDirs(filepath.Dir(path)); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	i.undo = append(i.undo, func() error { return os.Remove(path) })
	_, err = io.Copy(f, content)
	// The umask has no say, since other users run the system's lull.
	return cmp.Or(err, f.Chmod(mode), f.Sync(), f.Close())
}

// makeDirs is os.MkdirAll, until a rollback.
func (i *installer) makeDirs(dir string) error {
	if exists(dir) {
		return nil
	}
	if err := i.makeDirs(filepath.Dir(dir)); err != nil {
		return err
	}
	if statedir.Dir(dir) == i.node.dir {
		if err := i.node.dir.Make(); err != nil {
			return err
		}
	} else if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	i.undo = append(i.undo, func() error {
		_ = os.Remove(dir) // it stays if something else has been put there
		return nil
	})
	return nil
}

// reason leaves out the name of a temporary file.
func reason(err error) error {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	return err
}
