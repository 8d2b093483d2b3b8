//go:build linux

package test

import (
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

// It runs alone, as its tasks need some seconds of idle CPU time.
func TestDemo(t *testing.T) {
	begin := func(t *testing.T, user *node) (demo *process, tidy func()) {
		temp := tempDir(t)
		user.own(temp)
		user.env = append(user.env, "TMPDIR="+temp)
		return user.start("demo"), func() {
			left, err := os.ReadDir(temp)
			must(t, err)
			equal(t, "files left", len(left), 0)
			equal(t, "processes left", len(processesWith("HOME="+temp)), 0)
			equal(t, "the user's own node", user.sh(`ls "$LULL_DIR"`).ok(), "")
		}
	}
	t.Run("whole", func(t *testing.T) {
		t.Parallel()
		demo, tidy := begin(t, newNode(t, "user").ordinary())
		story := demo.wait().ok()
		tidy()
		if !regexp.MustCompile(`Row \d+ began on bob, and was finished on (cleo|dan)\.`).MatchString(story) {
			t.Errorf("no work moved:\n%s", story)
		}
		_, picture, _ := strings.Cut(story, "cat row-{1..21}.txt\n")
		rows := strings.Split(picture, "\n")
		// The real axis is in the set from -2 to 1/4.
		contains(t, rows[10], strings.Repeat("@", 35))
		equal(t, "the top row reaches the set", strings.Contains(rows[0], "@"), false)
	})
	t.Run("interrupted", func(t *testing.T) {
		t.Parallel()
		demo, tidy := begin(t, newNode(t, "user"))
		demo.await("lull submit").signal(syscall.SIGINT)
		demo.wait().fails(1, "interrupted")
		tidy()
	})
}
