package slurmcli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
)

// Install links each command in dir to this program, and returns advice if the shell would not find them there.
// It replaces only links to Lull, and changes nothing if another file is in the way.
func Install(dir string) (advice string, err error) {
	self, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("find this program: %w", err)
	}
	// A link on PATH outlasts an upgrade that moves the program itself.
	if found, err := exec.LookPath("lull"); err == nil && filepath.IsAbs(found) && sameFile(found, self) {
		self = found
	}
	if dir == "" {
		return "", errors.New("the directory's name is empty; give one, such as ~/.local/bin")
	} else if dir, err = filepath.Abs(dir); err == nil {
		err = os.MkdirAll(dir, 0o777)
	}
	if err != nil {
		return "", fmt.Errorf("%w; give a directory that you may write, such as ~/.local/bin", err)
	}
	for _, c := range Commands() {
		path := filepath.Join(dir, c.Name)
		target, err := os.Readlink(path)
		if !errors.Is(err, fs.ErrNotExist) && (err != nil || filepath.Base(target) != "lull" && !sameFile(path, self)) {
			return "", fmt.Errorf("%s is there already, and is not Lull's, so nothing was installed; give another directory, and put that first on PATH", path)
		}
	}
	for _, c := range Commands() {
		// A tool may be calling the old link just now.
		path, fresh := filepath.Join(dir, c.Name), filepath.Join(dir, fmt.Sprintf(".%s.%d", c.Name, os.Getpid()))
		if err := os.Symlink(self, fresh); err != nil {
			return "", fmt.Errorf("make a link in %s: %w; give a directory that you may write, such as ~/.local/bin", dir, errors.Unwrap(err))
		} else if err := os.Rename(fresh, path); err != nil {
			return "", errors.Join(err, os.Remove(fresh))
		}
	}
	if found, err := exec.LookPath("sbatch"); err != nil {
		advice = fmt.Sprintf("%s is not on PATH; add it, so that tools find the commands", dir)
	} else if !sameFile(found, self) {
		advice = fmt.Sprintf("PATH leads to %s; put %s before that, so that tools find Lull's commands", found, dir)
	}
	return advice, nil
}

func sameFile(a, b string) bool {
	one, errA := os.Stat(a)
	other, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(one, other)
}
