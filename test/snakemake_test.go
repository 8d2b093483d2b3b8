//go:build linux

package test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// TestSnakemake has a user whose Snakemake, plugin and files no host has. Bob is trusted, and cy is not.
func TestSnakemake(t *testing.T) {
	t.Parallel()
	plugin, err := filepath.Abs("../python/src/snakemake_executor_plugin_lull")
	must(t, err)
	venv, site := needPythonTools(t), newSites(t, false)
	launch(t, site.command("/bin/sh", "-ec", `mkdir /opt/venv /opt/plugins; mount --bind "$0" /opt/venv; cp -r "$1" /opt/plugins
		printf '#!/bin/sh\nPYTHONPATH=/opt/plugins exec /opt/venv/bin/python -m snakemake "$@"\n' >/usr/local/bin/snakemake
		chmod +x /usr/local/bin/snakemake`, venv, plugin)).wait().ok()
	for name, test := range map[string]func(*testing.T, *node){
		"recipe": snakemakeRecipe, "workflow": snakemakeWorkflow, "failures": snakemakeFailures, "interrupted": snakemakeInterrupted,
	} {
		t.Run(name, func(t *testing.T) {
			ada := site.login(t)
			ada.sh("mkdir project").ok()
			ada.work, ada.wrap = ada.path("project"), append(ada.wrap, "env", "-C", "project")
			test(t, ada)
			ada.snakemakeLeftNoMess()
		})
	}
}

const snakemake = "snakemake --executor lull --jobs 10 "

// snakemakeLeftNoMess insists that no job is listed, and that no file came back in conflict.
func (n *node) snakemakeLeftNoMess() {
	n.t.Helper()
	equal(n.t, "jobs", n.lull("jobs", "--json").ok(), "[]")
	equal(n.t, "conflicts", n.sh("find ~ -name '*.lull-*'").ok(), "")
}

func snakemakeRecipe(t *testing.T, ada *node) {
	ada.write("Snakefile", recipe(t, "rule sort:")+"\nprint('read on', os.getenv('LULL_NODE'))\n")
	ada.write("data/words.txt", "b\na\n")
	ada.write("../bin/lull", fmt.Sprintf("#!/bin/sh\necho \"$@\" >>~/calls\nexec %s \"$@\"\n", binary()))
	ada.sh(recipe(t, "snakemake --executor")).ok()
	equal(t, "the result", ada.read("sorted/words.txt"), "a\nb\n")
	equal(t, "the log", ada.read("logs/words.log"), "")
	contains(t, ada.read("../calls"), "--name=sort", "--cpus=2 --memory=500M --time=10m")
	ranOnAHost(t, ada.sh(`sed -n 's/^read on //p' .snakemake/log/lull/sort-*.log`).ok())
}

func snakemakeWorkflow(t *testing.T, ada *node) {
	must(t, os.CopyFS(ada.work, os.DirFS("testdata/snakemake")))
	ada.write("../outside.txt", "outside\n")
	ada.write("unrelated.bin", strings.Repeat("x", 1<<20))
	ada.env = append(ada.env, "API_TOKEN=sesame")
	if said := ada.sh(snakemake + "--lull-flags='--on cy'").exits(0).stderr; strings.Contains(said, "lull:") {
		t.Errorf("Lull had something to say:\n%s", said)
	}

	equal(t, "a script's report, and whether it saw data/", ada.read("report.txt"), "# Words\nONE\nTWO\nTrue\n")
	equal(t, "a temp() output stayed", exists(ada.path("upper/a.txt")), false)
	where, seen, _ := strings.Cut(ada.read("logs/b c.log"), "\n")
	ranOnAHost(t, where)
	contains(t, where, " 2 sesame")
	contains(t, seen, "./unrelated.bin", "./data/a.txt")
	host, joined := strings.CutPrefix(ada.read("parts.txt"), "1 2 1 ")
	equal(t, "a run: rule read a checkpoint's directory", joined, true)
	ranOnAHost(t, host)
	equal(t, "a group, in one job", ada.read("../results/new/grouped.txt"), "outside 2 "+ada.read("../logs/first.log"))
	contains(t, ada.read("../logs/first.tsv"), "max_rss")

	equal(t, "markers of unfinished jobs", ada.sh("ls .snakemake/incomplete").ok(), "")
	contains(t, ada.sh(snakemake).exits(0).stderr, "Nothing to be done")
}

func snakemakeFailures(t *testing.T, ada *node) {
	// The Snakefile is not where its jobs run.
	ada.write("Snakefile", `
workdir: "the work"
rule bad:
    output: "bad.txt"
    log: "bad.log"
    shell: "echo half >{output}; echo $LULL_NODE >{log}; echo $((6 * 7)) is wrong >&2; exit 3"
rule told:
    input: lambda _: ["extra"] if os.path.exists("flag") else []
    output: "told.txt"
    resources: lull="--on cy"
    shell: "test -n '{input}'; echo $LULL_NODE >{output}"
rule stubborn:
    retries: 1
    shell: "echo tried; exit 1"
`)
	ada.write("the work/flag", "")
	ada.write("the work/extra", "")
	said := ada.sh(snakemake + "--keep-going bad told stubborn").exits(1).stderr
	contains(t, said, "bad failed on ", "42 is wrong", ".snakemake/log/lull/bad-")
	equal(t, "tries of a rule with one retry", ada.sh("cat 'the work'/.snakemake/log/lull/stubborn-* | grep -cx 'tried'").ok(), "2")
	ranOnAHost(t, ada.read("the work/bad.log"))
	equal(t, "files", ada.sh("cd 'the work' && echo *").ok(), "bad.log extra flag told.txt")
	equal(t, "the host that a rule named", ada.read("the work/told.txt"), "cy\n")
}

func snakemakeInterrupted(t *testing.T, ada *node) {
	ada.write("Snakefile", `
rule slow:
    output: "slow.txt"
    shell: "echo $LULL_NODE >{output}; NAPPING=yes sleep $NAP"
rule train:
    output: "model"
    resources: gpus=64
    shell: "touch {output}"
`)
	p := launch(t, ada.command("/usr/bin/env", "NAP=1000", "snakemake", "--executor", "lull", "--jobs", "2", "slow", "train", "--default-resources"))
	p.await("Submitted job 0").await("Submitted job 1").await("no known host can run it").await("GPU")
	eventually(t, "the rule runs", func() bool { return len(processesWith(ada.mark()+"\x00", "NAPPING=yes")) > 0 })
	type job struct{ Name string }
	if status := ada.lull("status", "slow").ok(); strings.Contains(status, "--memory") {
		t.Errorf("Snakemake's guess became a limit:\n%s", status)
	}
	equal(t, "a job has its rule's name", slices.Contains(decode[[]job](ada.lull("jobs", "--json")), job{"train"}), true)

	must(t, syscall.Kill(-p.command.Process.Pid, syscall.SIGINT))
	p.wait().exits(1)
	ada.snakemakeLeftNoMess()
	ada.leftNothing()
	equal(t, "files", ada.list(), ".snakemake Snakefile")

	ada.sh("NAP=0 " + snakemake + "slow").ok()
	ranOnAHost(t, ada.read("slow.txt"))
}
