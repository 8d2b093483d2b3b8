//go:build linux

package test

import (
	"regexp"
	"strings"
	"testing"
)

var fetchAdvice = regexp.MustCompile("`(lull fetch (\\w+) --out [^`]+)`")

// advice returns the command that a message gives for held writes, and their job.
func advice(r result) (line, job string) {
	r.t.Helper()
	found := fetchAdvice.FindStringSubmatch(r.stderr)
	if found == nil {
		r.t.Fatalf("%s: no `lull fetch` in:\n%s", r.command, r.stderr)
	}
	return found[1], found[2]
}

func TestMovedInputsAreHeld(t *testing.T) {
	t.Parallel()
	ada, _ := newStrangers(t)
	ada.write(".lullignore", "*.gz\n__pycache__\n")
	for i, c := range []struct{ line, look string }{
		{"mv d/m ../old; echo fresh >d/m", "cat old"},
		{"mv d/m /dev/shm/m; echo fresh >d/m", "cat /dev/shm/m"},
		{"mv d/m ~/store/m; echo fresh >d/m", "cat store/m"},
		{"mv d/m /tmp/other", "cat /tmp/other"},
		{"mv d ~/other", "cat other/m"},
		{"mv d/m .env", "cat work/.env"},
		{"gzip d/m", "gunzip <work/d/m.gz"},
		{"tar cf /tmp/all d; rm -r d", "tar xOf /tmp/all"},
	} {
		ada.write("d/m", "precious")
		_, job := advice(ada.run("--cache", ada.path("../store"), "-c", c.line).exits(125))
		// Under a directory of the test's own, since the real /tmp is everyone's.
		to := ada.path("../copy" + string(rune('a'+i)))
		ada.lull("fetch", job, "--to", to).exits(0)
		look := strings.NewReplacer(" /", " "+to+"/lull-outside/", "work/", to+"/").Replace(c.look)
		equal(t, c.line, ada.sh("cd "+to+"/lull-outside"+ada.home+" 2>/dev/null; "+look).ok(), "precious")
	}
	ada.write("d/m", "precious")
	junk := "rm d/m; mkdir -p __pycache__ ~/.cache; echo 1234567 | tee /tmp/junk /dev/shm/junk ~/.cache/junk >__pycache__/a.pyc"
	equal(t, "notices", ada.run("-c", junk).exits(0).stderr, "")
	equal(t, "deleted", exists(ada.path("d/m")), false)
}

func TestHeldWrites(t *testing.T) {
	t.Parallel()
	ada, bob := newStrangers(t)
	ada.write("s.sh", `mkdir -p ../results; echo x >../results/x; echo y >"$HOME/a y"; echo z >z`)

	ran := ada.run("sh", "s.sh")
	ran.fails(125, "results/x", "a y")
	equal(t, "what is within reach", ada.read("z"), "z\n")
	equal(t, "written unasked", exists(ada.path("../results")), false)
	line, job := advice(ran)
	ada.lull("rm", job).fails(1, "not delivered", "--force")
	ada.lull("fetch", job, "--out", "../nothing").fails(1, "no held writes")
	ada.lull("down").exits(0)
	ada.up()
	ada.lull("fetch", job, "--out", "../results").exits(0)
	equal(t, "the named path", ada.read("../results/x"), "x\n")
	ada.lull("wait", job).fails(1, "a y")
	ada.sh(line).exits(0)
	equal(t, "the other", ada.read("../a y"), "y\n")
	ada.lull("wait", job).exits(0)
	ada.lull("rm", job).exits(0)
	ada.sees(bob, "available")

	t.Log("a task's own exit code stands")
	ada.run("-c", "echo >~/b; exit 3").fails(3, "--out")

	t.Log("a file that the task never saw stays")
	ada.write("add.sh", "mkdir ../results; echo new >>../results/x")
	line, _ = advice(ada.run("--only", "sh", "add.sh").exits(125))
	contains(t, ada.sh(line).exits(0).stderr, "x.lull-")
	equal(t, "the unseen file", ada.read("../results/x"), "x\n")

	t.Log("a batch")
	ada.write("t.sh", `mkdir -p ~/sweep/$1 ~/.ssh; echo $1 >~/sweep/$1/x; echo key >~/.ssh/authorized_keys`)
	waited := ada.lull("submit", "--wait", "--array", "1-6", "sh", "t.sh", "{}").exits(1)
	line, job = advice(waited)
	equal(t, "the advice", line, "lull fetch "+job+" --out "+ada.home+"/sweep")
	ada.lull("fetch", job, "--out", ada.home).exits(0)
	equal(t, "its outputs", ada.sh("cat ../sweep/*/x | xargs").ok(), "1 2 3 4 5 6")
	equal(t, "a hidden path came with $HOME", exists(ada.path("../.ssh")), false)
	ada.lull("wait", job).exits(0)

	t.Log("tools' state is held and reported, and fails nothing")
	line, _ = advice(ada.run("-c", "mkdir ~/.tool; echo 1 >~/.tool/state").exits(0))
	ada.sh(line).exits(0)
	equal(t, "the tool's state", ada.read("../.tool/state"), "1\n")
}

func TestHeldWritesOutlastACheckpoint(t *testing.T) {
	t.Parallel()
	// Her machine has a /tmp/dev, which bob may not see.
	ada := newSite(t, "ada", false, `cd "$1"; mkdir -p tmp ./`+scratch+`; touch tmp/dev; mount --rbind `+scratch+` ./`+scratch+`; chmod 1777 tmp; mount --rbind tmp /tmp`).up("--lend", "never")
	ada.wrap = append(ada.wrap, "env", "-C", ada.work)
	newNode(t, "bob").joinAsStranger(ada).needView()
	ada.write("in", "precious")
	ada.write("s.sh", "[ -e st ] && exit; echo 1 >~/first; mv in /dev/shm/moved; echo >st; exit 85")
	ran := ada.lull("submit", "--wait", "--checkpoint", "st", "sh", "s.sh").exits(1)
	contains(t, ran.stderr, " /dev/shm/moved")
	_, job := advice(ran)
	ada.lull("fetch", job, "--to", "../copy").exits(0)
	equal(t, "held", ada.sh("cd ../copy; cat $(find . -name first) $(find . -name moved)").ok(), "1\nprecious")
}

func TestRunThatCannotDeliverKeepsItsFiles(t *testing.T) {
	t.Parallel()
	needRoot(t)
	ada, _ := newPair(t)
	smallDisk(t, ada.work, "1m")
	ada.sh("head -c 600k /dev/zero | tr '\\0' x >filler").ok()
	ran := ada.run("--only", "-c", "head -c 600k /dev/urandom >out").exits(125)
	again := regexp.MustCompile("`(lull fetch \\w+)`").FindStringSubmatch(ran.stderr)
	if again == nil {
		t.Fatalf("no advice in:\n%s", ran.stderr)
	}
	ada.sh("rm filler; " + again[1]).exits(0)
	equal(t, "the output's size", len(ada.read("out")), 600<<10)
}
