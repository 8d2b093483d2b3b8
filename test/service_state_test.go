//go:build linux

package test

import (
	"os"
	"regexp"
	"syscall"
	"testing"
)

// shell is a service that runs what each caller sends.
const shell = `#!/usr/bin/python3
import os, socketserver, subprocess
class Shell(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(subprocess.run(["sh"], input=self.rfile.read(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout)
socketserver.TCPServer((os.environ["HOST"], int(os.environ["PORT"])), Shell).serve_forever()
`

func TestStateIsAsTheServiceLeftIt(t *testing.T) {
	t.Parallel()
	needProgram(t, "python3")
	ada, _ := newPool(t, "bob", "cy")
	for name, text := range map[string]string{"shell": shell, ".lullignore": "*.log", ".env": "secret", "s[!d]/old": "old", "s[!d]/.env": "first", "s[!d]/gone.log": "gone"} {
		ada.write(name, text)
	}
	must(t, os.Symlink("s[!d]", ada.path("sd")))
	ada.addService("/sh", "--state", "sd", "./shell")
	d := ada.connect("/sh")
	const list = "cat .env 2>/dev/null; cd sd; grep -r . . | LC_ALL=C sort"
	equal(t, "its first state", d.ask(list), "./.env:first\n./gone.log:gone\n./old:old\n")
	// The ignored write is dropped, and must not take the deletions with it.
	equal(t, "its changes", d.ask("echo other >outside.log; cd sd; rm old gone.log; mkdir .git; echo z >.git/z; echo second >.env; echo new >new.log"), "")
	for _, verb := range []string{"move", "stop"} {
		ada.lull("service", verb, "/sh").ok()
		equal(t, "its state after a "+verb, d.ask(list), "./.env:second\n./.git/z:z\n./new.log:new\n")
	}
	contains(t, ada.logs("/sh"), "it was stopped to move to another host", "it was stopped by `lull service stop`")
	contains(t, ada.lull("service", "rm", "/sh").exits(0).stderr, "/sh: its state is now in "+ada.path("s[!d]"))
	equal(t, "what came back", ada.read("sd/.env")+ada.read("sd/.git/z")+ada.read("sd/new.log"), "second\nz\nnew\n")
	for _, name := range []string{"sd/old", "sd/gone.log", "outside.log"} {
		equal(t, name+" is there", exists(ada.path(name)), false)
	}
}

func TestACheckpointIsAsTheTaskLeftIt(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.write(".env", "secret")
	ada.write("step", `#!/bin/sh
test -e .env && echo shipped
cd "$LULL_CHECKPOINT"
if test $LULL_ATTEMPT = 1; then rm old; mkdir .git; echo z >.git/z; exit 85; fi
grep -r . . | LC_ALL=C sort
`)
	for dir, flags := range map[string][]string{"ck": {"--checkpoint", "ck"}, "ck-1": {"--array", "1-1", "--checkpoint", "ck-{}"}} {
		ada.write(dir+"/old", "old")
		ada.write(dir+"/.env", "first")
		job := ada.submit(append(flags, "./step")...)
		ada.lull("wait", job).ok()
		equal(t, "the second attempt's "+dir, ada.lull("logs", job).ok(), "./.env:first\n./.git/z:z")
		equal(t, "what came back", ada.read(dir+"/.git/z"), "z\n")
		equal(t, "the deleted file is there", exists(ada.path(dir+"/old")), false)
	}
	job := ada.submit("--checkpoint", ".", "-c", "test -e .env || echo no secret")
	ada.lull("wait", job).ok()
	equal(t, "with the working directory as the checkpoint", ada.lull("logs", job).ok(), "no secret")
}

func TestStateIsSavedUnasked(t *testing.T) {
	t.Parallel()
	needProgram(t, "python3")
	ada, bob := newPair(t)
	ada.write("shell", shell)
	ada.addService("/unsaved", "--state", "other", "--save-every", "off", "./shell")
	ada.addService("/saved", "--state", "data", "./shell")
	unsaved, saved := ada.connect("/unsaved"), ada.connect("/saved")
	unsaved.ask("echo lost >other/word")
	saved.ask("echo kept >data/word")
	eventually(t, "a copy of the state is home", func() bool { return ada.lastSave("/saved") != "" })
	equal(t, "the copy with --save-every off", ada.lastSave("/unsaved"), "")
	bob.kill()
	bob.up() // which tells the home sooner than its lease would
	equal(t, "its state after its host crashed", saved.ask("cat data/word"), "kept\n")
}

// lastSave says when in a service's running instance its home's copy was made, or is empty.
func (n *node) lastSave(name string) string {
	n.t.Helper()
	return regexp.MustCompile(`\S+ into this attempt`).FindString(n.lull("tasks", "--json", name).ok())
}

// A save doesn't read a large file again unless it may have changed, which its size and date don't always show.
func TestASaveMissesNoChange(t *testing.T) {
	t.Parallel()
	needProgram(t, "python3")
	ada, bob := newPair(t)
	ada.write("shell", shell)
	ada.write("mapper", `import mmap, os, time
f = open("data/mapped", "r+b"); m = mmap.mmap(f.fileno(), 0)
m[:3] = b"one"; os.utime("data/mapped", (1e9, 1e9))
open("/tmp/ready", "w")
while not os.path.exists("/tmp/go"): time.sleep(0.05)
m[:3] = b"two"
open("/tmp/done", "w"); time.sleep(1000)`)
	ada.addService("/sh", "--state", "data", "--save-every", "1s", "./shell")
	d := ada.connect("/sh")
	saves := func(script string) {
		t.Helper()
		equal(t, script, d.ask(script), "")
		for range 2 { // the first may have been under way
			before := ada.lastSave("/sh")
			d.ask("echo >>data/count")
			eventually(t, "there is a new copy", func() bool { return ada.lastSave("/sh") != before })
		}
	}
	saves(`for f in still dated mapped; do yes one | head -c 100000 >data/$f; touch -d 2020-01-01 data/$f; done
		python3 mapper >/dev/null 2>&1 & until test -e /tmp/ready; do sleep 0.05; done`)
	saves(`yes two | head -c 100000 >data/dated; touch -d 2020-01-01 data/dated /tmp/go; until test -e /tmp/done; do sleep 0.05; done`)
	bob.kill()
	bob.up()
	equal(t, "its files after its host crashed", d.ask("cd data; head -qn1 still dated mapped"), "one\ntwo\ntwo\n")
}

// Either node may come back with another protocol, so the state must be at the home before the first has gone.
func TestAShutdownKeepsAServicesState(t *testing.T) {
	t.Parallel()
	needProgram(t, "python3")
	down := func(n *node) { n.lull("down").exits(0) }
	terminate := func(n *node) {
		pid := n.signal(syscall.SIGTERM)
		eventually(n.t, n.name+" exits", func() bool { return processState(pid) == "" })
	}
	for name, c := range map[string]struct {
		stop      func(*node)
		host, old bool
	}{
		"lull down at its home":  {stop: down},
		"SIGTERM at its home":    {stop: terminate},
		"SIGTERM at its host":    {stop: terminate, host: true},
		"the previous release's": {stop: down, old: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ada, bob := newNode(t, "ada"), newNode(t, "bob")
			if c.old {
				ada.program = previous(t)
				bob.program = ada.program
			} else {
				ada.configure("[jobs]\nstandbys = 0\n")
			}
			bob.join(ada.up("--lend", "never"))
			ada.write("shell", shell)
			ada.addService("/sh", "--always", "--state", "data", "--save-every", "1h", "./shell")
			equal(t, "the service's write", ada.connect("/sh").ask("echo kept >data/note"), "")

			ada.program = ""
			if c.host {
				c.stop(bob)
			} else {
				c.stop(ada)
				equal(t, "its processes once its home has gone", len(ada.guests()), 0)
				bob.kill()
				ada.up()
			}
			ada.lull("service", "rm", "/sh").ok()
			equal(t, "the service's state", ada.read("data/note"), "kept\n")
		})
	}
}
