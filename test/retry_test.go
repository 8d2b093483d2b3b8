//go:build linux

package test

import (
	"fmt"
	"strings"
	"testing"
)

func (n *node) commandLine(job string) string {
	n.t.Helper()
	return decode[struct {
		Line string `json:"command_line"`
	}](n.lull("status", "--json", job)).Line
}

func TestRetryUsesTheFix(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	script := func(fix string) {
		ada.write("fit.sh", `mkdir out$1; echo "$1 `+fix+` $COLOUR" | tee out$1/value >>all.csv; ls -d out* >&2; test $1 != 2 || test `+fix+` = new`)
	}
	script("old")
	ada.write("all.csv", "header\n")
	ada.write("unused", "")
	job := strings.TrimSpace(ada.lull("submit", "--wait", "--env", "COLOUR=red", "--array", "1-3", "sh", "fit.sh", "{}").exits(1).stdout)
	dependent := ada.submit("--after", job, "-c", "grep -c new fit.sh; sort all.csv")

	script("new")
	contains(t, ada.lull("retry", "--same", "--wait", job).exits(1).stderr, "queued 1 task again")
	equal(t, "with --same", ada.read("out2/value"), "2 old red\n")

	ada.sh("rm unused").ok()
	contains(t, ada.lull("retry", job).exits(0).stderr, "; fit.sh, unused have changed")
	ada.lull("wait", job, dependent).ok()
	equal(t, "the outputs that the retry saw", ada.logs("--stderr", "--task", "2", job), "out2\n")
	const all = "1 old red\n2 new red\n3 old red\nheader"
	equal(t, "the shared file", ada.sh("sort all.csv").ok(), all)
	equal(t, "what the dependent saw", ada.logs(dependent), "1\n"+all+"\n")
	equal(t, "files", ada.list(), "all.csv fit.sh out1 out2 out3")
	ada.lull("fetch", job, "--to", "../copy").ok()
	equal(t, "a copy", ada.sh("cd ../copy; ls; sort all.csv").ok(), "all.csv\nout1\nout2\nout3\n"+all)
}

func TestRetryAfterEditingAnOutput(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.write("log", "header\n")
	job := strings.TrimSpace(ada.lull("submit", "--wait", "--array", "1-2", "-c", "echo {} >>log; test {} = 1 || grep -q mended part{} || { echo half >part{}; exit 1; }").exits(1).stdout)
	ada.write("log", "title\n1\n")
	ada.write("part2", "mended\n")
	contains(t, ada.lull("retry", "--wait", job).exits(0).stderr, "log, part2 have changed")
	equal(t, "the log", ada.read("log"), "title\n1\n2\n")
	equal(t, "the user's edit", ada.read("part2"), "mended\n")
	ada.lull("fetch", job, "--to", "../copy").ok()
	equal(t, "a copy", ada.sh("cd ../copy; ls; cat log").ok(), "log\ntitle\n1\n2")
	equal(t, "files", ada.list(), "log part2")
}

func TestRetryTakesFlags(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t, "bob", "cy")
	ada.write("list", "it's\ntwo words\n")
	ada.env = []string{"KEPT=first"}
	line := `echo {} $KEPT $ADDED $LULL_NODE $LULL_CPUS; test $LULL_CPUS = 2`
	job := strings.TrimSpace(ada.sh(`lull submit --wait --home bob --on bob --each-line - -c '` + line + `' <list`).exits(1).stdout)

	ada.env = []string{"KEPT=second"}
	ada.lull("retry", job, "--array", "1-3").fails(2, "can't change --array")
	ada.lull("retry", job, "--memory", "lots").fails(2, "--memory")
	ada.lull("retry", job, "--on", "nobody").fails(1, "was not retried", "nobody")
	equal(t, "after refusals", ada.status(job).State, "failed")
	ada.sh("cd ..; lull retry --wait " + job + " --cpus 2 --on cy --env ADDED=more").ok()
	equal(t, "logs", ada.logs(job), "it's first more cy 2\ntwo words first more cy 2\n")

	again := ada.sh("cd /; {\n" + ada.commandLine(job) + "\n} <" + ada.path("list")).ok()
	ada.lull("wait", again).ok()
	equal(t, "submitted again", ada.logs(again), "it's second more cy 2\ntwo words second more cy 2\n")
	contains(t, ada.lull("status", job).ok(), "requires   --cpus 2 --on cy", "again      cd ")
}

func TestRetryReadsAScriptAgain(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	job := strings.TrimSpace(ada.lull("submit", "--wait", "-f", ada.sbatch("#SBATCH -o out\necho old; exit 1"), "one").exits(1).stdout)
	ada.sbatch("#SBATCH -o out\n#SBATCH --array=1-2\ntrue")
	ada.lull("retry", job).fails(1, "other tasks")
	ada.sbatch("#SBATCH -o out\n#SBATCH -c 2\necho $1 $SLURM_CPUS_PER_TASK $SLURM_JOB_ID")
	contains(t, ada.lull("retry", "--wait", job).exits(0).stderr, "; job.sh has changed")
	equal(t, "its output", ada.read("out"), "one 2 "+job+"\n")
	contains(t, ada.commandLine(job), "&& lull submit -f job.sh -- one")
}

func TestRetryTakesItsFailureOutOfAFileThatOthersAddedTo(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.write("rows", "header\n")
	ada.write("a.sh", "echo old $1 >>rows; test $1 = 1")
	job := strings.TrimSpace(ada.lull("submit", "--wait", "--array", "1-2", "sh", "a.sh", "{}").exits(1).stdout)
	ada.sh("echo other >>rows").ok()
	ada.write("a.sh", "echo new $1 >>rows")
	ada.lull("retry", "--wait", job).exits(0)
	equal(t, "rows", ada.read("rows"), "header\nold 1\nother\nnew 2\n")

	t.Log("a job of one task, and a file that it made")
	job = strings.TrimSpace(ada.lull("submit", "--wait", "-c", "echo try $LULL_ATTEMPT >>log; test $LULL_ATTEMPT = 2").exits(1).stdout)
	ada.sh("echo other >>log").ok()
	ada.lull("retry", "--wait", job).exits(0)
	equal(t, "the log", ada.read("log"), "other\ntry 2\n")

	t.Log("a binary part that can't be told from what came after it")
	job = strings.TrimSpace(ada.lull("submit", "--wait", "-c", `printf '\0b' >>bin; test $LULL_ATTEMPT = 2`).exits(1).stdout)
	ada.sh(`printf 'a\0bc' >>bin`).ok()
	contains(t, ada.lull("retry", "--wait", job).exits(1).stderr, "still has what a failed task added")
	equal(t, "the file", ada.read("bin"), "\x00ba\x00bc\x00b")
}

func TestRetryReadsAJobFileAgain(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.write("list", "a\n")
	file := func(mode string) {
		ada.write("job.toml", fmt.Sprintf("each_line = \"list\"\nenv = {MODE = %q}\ncommand = 'echo {} $MODE $SIZE; test $MODE = good'\n", mode))
		ada.write("graph.toml", fmt.Sprintf("[jobs.first]\ncommand = 'test %s = good'\n[jobs.second]\nafter = ['first']\ncommand = 'echo %[1]s'\n", mode))
	}
	file("bad")
	job := strings.TrimSpace(ada.lull("submit", "--wait", "-f", "job.toml", "--env", "SIZE=1").exits(1).stdout)
	ada.lull("submit", "--wait", "-f", "graph.toml").exits(1)
	file("good")
	ada.write("list", "b\n")
	ada.lull("retry", "--same", "--wait", "--env", "SIZE=2", job).exits(1)
	contains(t, ada.lull("retry", "--wait", job).exits(0).stderr, "job.toml", "keeps its tasks")
	equal(t, "what it saw", ada.logs(job), "a good 2\n")
	ada.lull("retry", "first").exits(0)
	ada.lull("wait", "second").ok()
	equal(t, "what the dependent ran", ada.logs("second"), "good\n")
}

func TestACopyOfOutputsFollowsTheTask(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	job := ada.submit("-c", "echo x >part.tmp; echo ready; until test -e go; do sleep 0.05; done; rm go; mv part.tmp part.csv")
	eventually(t, "it has written", func() bool { return ada.logs(job) != "" })
	ada.lull("fetch", job, "--to", ".").fails(1, "another directory")
	ada.write("file", "")
	ada.lull("fetch", job, "--to", "file").fails(1, "it is a file")
	ada.lull("fetch", job, "--to", "../look").ok()
	equal(t, "the first copy", ada.sh("ls ../look").ok(), "part.tmp")
	ada.lull("exec", job, "touch", "go")
	ada.lull("wait", job).ok()
	ada.lull("fetch", job, "--to", "../look").ok()
	equal(t, "the second", ada.sh("ls ../look").ok(), "part.csv")
}
