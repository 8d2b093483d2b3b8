//go:build linux

package test

import (
	"strings"
	"testing"
)

func TestFetch(t *testing.T) {
	t.Parallel()
	ada, hosts := newPool(t, "bob", "cy")
	bob, cy := hosts[0], hosts[1]
	bob.sees(cy, "available")
	ada.write("log", "start\n")
	ada.write("in", "not an output")
	job := ada.submit("--home", "cy", "--name", "sweep", "--array", "1-3", "-c", "mkdir -p out; seq {}0000 >out/{}; echo {} >>log")
	ada.lull("wait", job).exits(0)

	t.Log("what is missing comes again, and what was edited stays")
	ada.sh("rm out/1 log; echo mine >out/2").ok()
	contains(t, ada.lull("fetch", job).exits(0).stderr, "restored 2 files")
	equal(t, "restored", ada.sh("wc -l <out/1; cat out/2; ls out | xargs; sort log | xargs").ok(), "10000\nmine\n1 2 3\n1 2 3 start")

	t.Log("with the origin lost, any node of the user's gives a copy")
	ada.kill()
	cy.lull("fetch", "sweep").fails(1, "--to")
	for n, name := range map[*node]string{cy: "sweep", bob: job} {
		n.lull("fetch", name, "--to", "copy").exits(0)
		equal(t, "the copy on "+n.name, n.sh("cd copy; ls | xargs; cat out/* | wc -l; sort log | xargs").ok(), "log out\n60000\n1 2 3 start")
	}
}

func TestWriteToAnUnsentFileFailsTheCommand(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.write("log", "history\n")
	ada.write("s.sh", "echo new >>log")
	ada.run("--only", "sh", "s.sh").fails(125, "never saw", "--in")
	contains(t, ada.lull("submit", "--wait", "--only", "sh", "s.sh").exits(1).stderr, "never saw", "--in")
	equal(t, "the file, and the tasks' versions", ada.sh("cat log log.lull-*").ok(), "history\nnew\nnew")
}

func TestFilesThatAreOpenHereLoseNothing(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.sh("echo old >log; (lull run -c 'echo remote >>log'; echo after) >>log").ok()
	equal(t, "a log that both add to", ada.read("log"), "old\nremote\nafter\n")
	ran := ada.sh("echo 1 >db; echo 1 >wal; exec 3>>db 4>>wal; lull run -c 'echo 2 >db; rm wal' 3>&- 4>&-; code=$?; echo 3 >&3; echo 3 >&4; exit $code")
	contains(t, ran.exits(125).stderr, "open for writing", "not deleted")
	equal(t, "files that the task replaced and deleted", ada.sh("cat db wal db.lull-* | xargs").ok(), "1 3 1 3 2")
}

func TestWhatCannotBeToldIsSaid(t *testing.T) {
	t.Parallel()
	ada, _ := newStrangers(t)
	ada.sh(`seq 3 >ids; printf 'a\0' >db`).ok()
	said := ada.lull("submit", "--wait", "--array", "1-3", "-c", "seq 5 >ids; echo {} 1<>db").exits(0).stderr
	contains(t, said, `3 tasks wrote "ids", all the same`, `3 tasks wrote "db"`)
	equal(t, "advises --append for a database", strings.Contains(said, "--append"), false)

	advice(ada.run("-c", "gzip -c ids >/tmp/x.gz; : >ids").exits(125))

	ada.write("a.sh", "mkdir ../res; echo 1 >../res/f")
	first := ada.submit("sh", "a.sh")
	contains(t, ada.lull("submit", "--wait", "--after", first, "-c", "cat ../res/f | wc -l >final").exits(1).stderr, "held writes of job "+first)
	equal(t, "a result from missing inputs", exists(ada.path("final")), false)
}

func TestWaitSaysWhatHoldsItUp(t *testing.T) {
	t.Parallel()
	needRoot(t)
	ada := newNode(t, "ada")
	smallDisk(t, ada.state, "8m")
	ada.up("--lend", "never")
	newNode(t, "bob").join(ada)
	waiting := ada.start("wait", ada.submit("-c", "head -c 10M /dev/urandom >out"))
	says := func(text string) {
		eventually(t, "wait says "+text, func() bool { return strings.Contains(waiting.stderr.String(), text) })
	}
	says("not enough space")
	ada.kill()
	says("lull up")
}
