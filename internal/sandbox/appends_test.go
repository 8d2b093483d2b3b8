//go:build linux

package sandbox

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sandbox/runner"
)

// The runner opens a file before a guest that appends to it does. The guest must not be able to tell.
func TestAppendingIsAsWithoutTheRunner(t *testing.T) {
	inTiers(t, func(t *testing.T, h *host) {
		c := h.claim(specAt(project), files{"log": "old\n"})
		c.expect(": >>log; stat -c '%Y %s' log", "1600000000 4")
		c.expect("umask 027; echo a >>f; umask 277; echo b >>g; stat -c %a f g; cat f g; test -O f", "640\n400\na\nb")
		c.expect("mkfifo p; cat p & echo through >>p; wait; echo on >>/dev/stdout", "through\non")
		c.expect("mkdir -m 555 d; (echo a >>d/f) 2>/dev/null || ls d", "")
		c.refuses("echo a >>no/f", "chmod 444 log; echo a >>log", "mkdir d; echo a >>d")

		outside := filepath.Join(h.state, "outside")
		c.refuses("echo a >>"+outside, "ln -s "+outside+" l; echo a >>l", "ln -s ../../../../../../../../../.."+outside+" l; echo a >>l")
		if _, err := os.Lstat(outside); err == nil {
			t.Error("the runner made a file outside the sandbox")
		}

		// Each child's end is a signal to a shell that is about to append.
		c.expect("for i in $(seq 300); do true & echo $i >>f; done; wait; wc -l <f", "300")
	})
}

// dash sets its traps without SA_RESTART, and doesn't try an open again.
func TestSignalsDoNotFailAnAppendingOpen(t *testing.T) {
	// The kernel checks the flags before it misses the program.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | runner.RestartBeforeReceipt
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, 0); errno != unix.EFAULT {
		t.Skip("this kernel can't restart a call that waits for a seccomp listener")
	}
	inTiers(t, func(t *testing.T, h *host) {
		h.claim(specAt(project), nil).expect(`trap : USR1; (while kill -USR1 $$; do :; done) &
			i=0; while [ $i -lt 2000 ]; do i=$((i+1)); echo $i >>f; done; kill $!; wc -l <f`, "2000")
	})
}

func TestTruncationShowsOnAnyDisk(t *testing.T) {
	for _, disk := range []string{"", "/dev/shm"} {
		c := openHost(t, Basic, disk).claim(specAt(project), files{"kept": "1\n", "cut": "1\n"})
		c.sh("echo 2 | tee -a kept cut new emptied; truncate -s 2 cut; echo 2 >>cut; echo 2 >emptied")
		check(t, c.Changes(func(change Change) error {
			name := filepath.Base(change.Entry.Path)
			if added := change.Entry.Writing == model.Appended; added != (name == "kept" || name == "new") {
				t.Errorf("on %q, %s was only added to: %v", disk, name, added)
			}
			return nil
		}))
	}
}

// A ramfs stands in for ZFS: neither can allocate a block beyond a file's end.
func TestNothingCountsAsAddedWhereTruncationCannotShow(t *testing.T) {
	needRoot(t)
	disk, err := os.MkdirTemp("", "lull-test-")
	check(t, err)
	t.Cleanup(func() { check(t, os.Remove(disk)) })
	if err := unix.Mount("ramfs", disk, "ramfs", 0, "mode=755"); err != nil {
		t.Skip("no ramfs here: ", err)
	}
	t.Cleanup(func() { check(t, unix.Unmount(disk, unix.MNT_DETACH)) })
	c := openHost(t, Basic, disk).claim(specAt(project), files{"cut": "1\n", "sought": "1\n", "plain": "1\n"})
	c.sh("echo 9 | tee -a cut new; seq 2 | tee cut new plain; exec 3<>sought; read -r first <&3; echo 2 >&3")
	got := map[string]model.Writing{}
	check(t, c.Changes(func(change Change) error {
		got[filepath.Base(change.Entry.Path)] = change.Entry.Writing
		return nil
	}))
	for name, want := range map[string]model.Writing{"cut": model.Unsure, "new": model.Unsure, "sought": model.Unsure, "plain": model.Rewritten} {
		if got[name] != want {
			t.Errorf("%s was written in way %d, want %d", name, got[name], want)
		}
	}
}
