//go:build linux

package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
)

// checkout returns the top of the repository.
func checkout(t testing.TB) string {
	t.Helper()
	dir, err := filepath.Abs("..")
	must(t, err)
	return dir
}

// develop runs a program with the developer's environment, where Go and its caches are.
func develop(t testing.TB, dir string, argv ...string) {
	t.Helper()
	command := exec.Command(argv[0], argv[1:]...)
	command.Dir, command.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, out)
	}
}

// buildIn runs a shell line in another copy of the source. Go's cache goes by
// path, so where it can, it mounts the copy over the checkout, for that line alone.
func buildIn(t testing.TB, source, line string) {
	t.Helper()
	if contained {
		develop(t, source, needProgram(t, "unshare"), "--mount", "sh", "-ec", `mount --bind . "$0"; cd "$0"; `+line, checkout(t))
	} else {
		develop(t, source, "sh", "-ec", line)
	}
}

// machine is a copy of this one that a test may install on: a mount namespace whose
// root is an overlay. It has no checkout, no service manager and an empty /var/lib.
type machine struct {
	t      testing.TB
	varLib string // as the test sees it
	enter  []string
}

// A sandbox can't lie on an overlay, so /var/lib and the users' homes are real directories.
const bootMachine = `
layers=$1 var_lib=$2 scratch=$3 checkout=$4 root=$1/root
mount -t tmpfs tmpfs "$layers"
mkdir "$layers/upper" "$layers/work" "$root"
mount -t overlay overlay -o "lowerdir=/,upperdir=$layers/upper,workdir=$layers/work" "$root"
mount --rbind /dev "$root/dev"
mount -t proc proc "$root/proc"
mount -t sysfs -o ro sysfs "$root/sys"
mount --rbind /sys/fs/cgroup "$root/sys/fs/cgroup"
mount -t tmpfs tmpfs "$root/run"
mkdir -p "$root$checkout" "$root$scratch"
mount -t tmpfs tmpfs "$root$checkout"
mount --bind "$scratch" "$root$scratch"
mount --bind "$var_lib" "$root/var/lib"
cd "$root"
pivot_root . run
umount --lazy /run
rm -rf /etc/apparmor.d/abi/4.0 /etc/dpkg/dpkg.cfg.d /usr/bin/lull /usr/local/bin/lull /etc/default/lull /etc/systemd/system/*/lull.service
echo booted
exec cat`

func newMachine(t testing.TB) *machine {
	t.Helper()
	needRoot(t)
	m, holder := &machine{t: t, varLib: tempDir(t)}, newNode(t, "machine")
	must(t, os.Mkdir(filepath.Join(m.varLib, "dpkg"), 0o755))
	command := holder.command(needProgram(t, "unshare"), "--mount", "--propagation", "private",
		"sh", "-ec", bootMachine, "boot", tempDir(t), m.varLib, scratch, checkout(t))
	_, err := command.StdinPipe() // held open, so that the namespace stays
	must(t, err)
	launch(t, command).await("booted")
	m.enter = []string{needProgram(t, "nsenter"), fmt.Sprintf("--mount=/proc/%d/ns/mnt", command.Process.Pid)}
	return m
}

// login returns a user of the machine who has not set LULL_DIR, and calls the lull on PATH.
// Root's node is the system's, and another user's is in their home.
func (m *machine) login(name string, uid int) *node {
	m.t.Helper()
	n := newNode(m.t, name)
	if uid == 0 {
		n.state = filepath.Join(m.varLib, "lull")
	} else {
		n.ordinary().user = nil // nsenter changes the user, once it is inside
		n.state = filepath.Join(n.home, ".local", "state", "lull")
	}
	n.program, n.env = "lull", []string{"LULL_DIR=", "PATH=/usr/local/bin:" + systemPath}
	n.wrap = append(append(n.wrap, m.enter...), "--setuid", strconv.Itoa(uid), "--setgid", strconv.Itoa(uid), "env", "-C", n.work)
	return n
}
