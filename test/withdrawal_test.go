//go:build linux

package test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// unread returns the most bytes that wait in any one of a process's TCP connections.
func unread(pid int) (most int64) {
	fds, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for i, fd := range fds {
		fds[i], _ = os.Readlink(fd)
	}
	for _, table := range []string{"tcp", "tcp6"} {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, table))
		for line := range strings.Lines(string(text)) {
			if f := strings.Fields(line); len(f) > 9 && slices.Contains(fds, "socket:["+f[9]+"]") {
				_, queue, _ := strings.Cut(f[4], ":")
				n, _ := strconv.ParseInt(queue, 16, 64)
				most = max(most, n)
			}
		}
	}
	return most
}

func TestAStoppedHomeTakesNoJobThatWasWithdrawnMeanwhile(t *testing.T) {
	t.Parallel()
	l := newLAN(t)
	ada, _ := l.pool(0)
	bob := l.node("bob").join(ada)
	ada.batch("--home", "bob", "true") // so bob need fetch nothing for the next
	pid := bob.signal(syscall.SIGSTOP)
	t.Cleanup(func() { _ = syscall.Kill(pid, syscall.SIGCONT) })
	const size = 30_000
	submit := ada.start("submit", "--home", "bob", "--env", "PADDING="+strings.Repeat("x", size), "true")
	eventually(t, "the job has been sent", func() bool { return unread(pid) > size })
	l.cut(ada) // or the news that the call is over would race with the call
	submit.signal(syscall.SIGINT)
	submit.wait()
	bob.signal(syscall.SIGCONT)
	ada.sees(bob, "down")

	l.mend(ada)
	ada.sees(bob, "available")
	ada.batch("--home", "bob", "true")
	equal(t, "jobs that bob has accepted", strings.Count(bob.log(), "job accepted"), 2)
}

func TestAJobThatItsOriginHasForgottenEnds(t *testing.T) {
	t.Parallel()
	ada, bob := newPair(t)
	bob.needNamespaces()
	job := ada.submit("--home", "bob", "--hold", "--live", "--on", "bob", "true")
	ada.kill()
	removeAll(filepath.Join(ada.state, "jobs"))
	ada.up()
	bob.lull("start", job).ok()
	eventually(t, "the job has ended", func() bool { return bob.status(job).State == "failed" })
	contains(t, bob.lull("status", job).stdout, "ada, where the job was submitted, no longer has it")
}
