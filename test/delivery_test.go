//go:build linux

package test

import (
	"os"
	"testing"
)

func TestAppendThatIsHeldUpAddsEachResultOnce(t *testing.T) {
	t.Parallel()
	ada, bob := newPair(t)
	bob.up("--lend", "never")
	job := ada.submit("--append", "a", "--append", "b", "--append", "new/c", "-c", "mkdir -p new; echo ok | tee -a a b new/c")
	must(t, os.Mkdir(ada.path("b"), 0o755))
	bob.up("--lend", "always")
	contains(t, ada.lull("wait", job).exits(1).stderr, "can't add to", "lull fetch")

	// Neither an edit to a file that is done, nor the same line in one that isn't, may confuse it.
	ada.write("a", "# note\n"+ada.read("a"))
	ada.batch("--only", "--append", "new/c", "-c", "echo ok >>new/c")
	ada.lull("fetch", job).exits(1)
	ada.kill()
	must(t, os.Remove(ada.path("b")))
	ada.up().lull("wait", job).ok()
	equal(t, "files", ada.read("a")+"|"+ada.read("b")+"|"+ada.read("new/c"), "# note\nok\n|ok\n|ok\nok\n")
}

func TestDependentSeesAllThatWasAppended(t *testing.T) {
	t.Parallel()
	ada, bob := newPair(t)
	first := ada.batch("--append", "r", "-c", "echo A >>r")
	ada.write("r", ada.read("r")+"mine\n")
	bob.up("--lend", "never")
	second := ada.submit("--append", "r", "-c", "echo B >>r")
	last := ada.submit("--after", first+","+second, "sed", "-i", "s/^/-/", "r")
	bob.up("--lend", "always")
	ada.lull("wait", last).exits(0)
	equal(t, "files", ada.list()+" "+ada.read("r"), "r -A\n-mine\n-B\n")
}

func TestRetryTakesBackItsFailuresFiles(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.sh("mkdir dir; echo data >in; echo kept >dir/kept").ok()
	job := ada.submit("-c", "test $LULL_ATTEMPT = 2 && exit; mkdir half; echo x >half/x; : >in; rm -r dir; exit 1")
	ada.lull("wait", job).exits(1)
	equal(t, "after the failure", ada.list(), "half in")
	ada.lull("retry", job).exits(0)
	ada.lull("wait", job).ok()
	equal(t, "after the retry", ada.list()+" "+ada.read("in")+ada.read("dir/kept"), "dir in data\nkept\n")
}

func TestDependentNeverRunsWithoutARemovedAncestor(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	first := ada.submit("touch", "a")
	second := ada.submit("--after", first, "-c", "test $LULL_ATTEMPT = 2")
	third := ada.submit("--after", second, "true")
	ada.lull("wait", third).exits(1)
	contains(t, ada.lull("submit", "--after", second, "true").exits(0).stderr, "lull retry "+second)
	eventually(t, "the first can be removed", func() bool { return ada.lull("rm", first).code == 0 })
	ada.lull("retry", second).exits(0)
	contains(t, ada.lull("wait", third).exits(1).stderr, "removed", "submit this one again")
}

func TestBatchThatCantStartSaysWhy(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.lull("submit", "--array", "1-2", "echo {} >x").fails(2, "-c")
	ada.start("wait", ada.submit("nosuchprogram")).await("bob has no nosuchprogram")
	ada.write("script", "#!/bin/sh\r\necho\r\n")
	ada.lull("submit", "./script").fails(1, "CRLF")
	job := ada.submit("--after", ada.submit("cp", "script", "later"), "./later")
	ada.lull("wait", job).exits(1)
	contains(t, ada.logs("--stderr", job), "CRLF")
}

func TestBatchTaskPastItsScratchFails(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t)
	nodeOnSmallDisk(t, "bob").configure("[lend]\nscratch = \"2M\"\n").join(ada, "--cpus", "1")
	job := ada.submit("--array", "1-2", "-c", "test {} = 2 || { head -c 5000000 /dev/zero >large; exec sleep 1000; }")
	contains(t, ada.lull("wait", job).exits(1).stderr, "1 succeeded, 1 failed")
	contains(t, ada.tasks(job)[0].Reason, "its host allows 2 MiB")
	equal(t, "files", ada.list(), "")
}
