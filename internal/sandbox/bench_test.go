//go:build linux

package sandbox

import (
	"fmt"
	"os/exec"
	"testing"
)

func (c claim) cycle(task Task) {
	p, err := c.Run(task)
	check(c.t, err)
	_, err = p.Wait()
	check(c.t, err)
	_, err = c.Changes(func(Change) error { return nil })
	check(c.t, err)
}

// BenchmarkTask is one task of many through a runner, beside a bare fork and exec.
func BenchmarkTask(b *testing.B) {
	for _, argv := range [][]string{{"/bin/true"}, {"/bin/sh", "-c", "echo 1 > out"}} {
		name := argv[0][len("/bin/"):]
		b.Run(name+"/bare", func(b *testing.B) {
			dir := b.TempDir()
			for b.Loop() {
				cmd := exec.Command(argv[0], argv[1:]...)
				cmd.Dir, cmd.Env = dir, []string{}
				check(b, cmd.Run())
			}
		})
		for _, tier := range []Tier{System, User, Basic} {
			b.Run(name+"/"+string(tier), func(b *testing.B) {
				c := openHost(b, tier, "").claim(specAt(project), files{"./": "", "a": "A"})
				for b.Loop() {
					c.cycle(Task{Argv: argv})
				}
			})
		}
	}
}

// BenchmarkClaim is Start, Run, Wait and Changes with a warm spare and a kept
// tree of 10,000 files. Give it -benchtime=50x.
func BenchmarkClaim(b *testing.B) {
	for _, tier := range []Tier{System, User} {
		b.Run(string(tier), func(b *testing.B) {
			h := openHost(b, tier, "")
			inputs := files{}
			for i := range 10_000 {
				inputs[fmt.Sprintf("%d/%d", i/100, i)] = "x"
			}
			spec := specAt(project)
			spec.Tree = h.tree(project, inputs)
			for b.Loop() {
				b.StopTimer()
				h.warm()
				h.mu.Lock()
				spare := h.spare
				h.mu.Unlock()
				spare <- <-spare
				b.StartTimer()
				c := h.claim(spec, nil)
				c.cycle(Task{Argv: []string{"/bin/true"}})
				check(b, c.Close())
				b.StopTimer()
				<-c.gone
				b.StartTimer()
			}
		})
	}
}
