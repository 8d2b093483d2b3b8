//go:build linux

package test

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// scriptPool has a trusted host, bob, and one that is not, cy. Neither has the users' files. Guests on bob may mount cues.
func scriptPool(t *testing.T) (ada, bob *site, cues string) {
	t.Helper()
	ada = newSite(t, "ada", false, "")
	ada.up("--lend", "never")
	bob = newSite(t, "bob", false, "")
	cues = tempDir(t)
	must(t, os.Chmod(cues, 0o755))
	bob.configure(fmt.Sprintf("[lend]\nmounts = [%q]\n", cues)).join(ada.node, "--cpus", "16").needView()
	newSite(t, "cy", true, "").joinAsStranger(ada.node, "--cpus", "4").needView()
	return ada, bob, cues
}

// inProject returns a new user of a site, in an empty directory.
func (s *site) inProject(t *testing.T) *node {
	t.Helper()
	ada := s.login(t)
	ada.sh("mkdir project; lull slurm install bin").ok()
	ada.work, ada.wrap = ada.path("project"), append(ada.wrap, "env", "-C", "project")
	return ada
}

// script submits a bash script with sbatch, and returns its ID. `until_there FILE` waits in it for one of the user's files.
func (n *node) script(options, text string) string {
	n.t.Helper()
	return n.sh("sbatch --parsable " + options + " " + n.sbatch(`until_there() { until ls | grep -qx "$1"; do sleep 0.1; done; }`+"\n"+text)).ok()
}

func (n *node) comesToHave(name, text string) {
	n.t.Helper()
	eventually(n.t, fmt.Sprintf("%s has %q", name, text), func() bool { return exists(n.path(name)) && n.read(name) == text })
}

// endsWith waits for a job, and insists on its state and on a file's text. No version of any file may have been kept beside another.
func (n *node) endsWith(job, state, name, text string) {
	n.t.Helper()
	n.lull("wait", job)
	equal(n.t, name, n.read(name), text)
	equal(n.t, "the job's state", n.status(job).State, state)
	equal(n.t, "the conflicts", n.sh("find . -name '*.lull-*'").ok(), "")
}

func TestScriptsCallSlurmsCommands(t *testing.T) {
	t.Parallel()
	site, _, _ := scriptPool(t)
	for name, test := range map[string]func(*testing.T, *node){
		"requeues": scriptRequeues, "fixed": scriptWithFixedFiles, "cancels": scriptCancels, "submits": scriptSubmits, "untrusted": scriptOnAnUntrustedHost,
		"grows": outputGrows, "arrays": outputsOfArrays, "changed": outputIsChanged, "gang": gangRequeues, "newcomers": gangKeepsNewFiles,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, site.inProject(t))
		})
	}
}

const counts3 = `n=$(( $(cat count 2>/dev/null) + 1 )); echo $n >count; echo "run $n, restart ${SLURM_RESTART_COUNT:-0}"
if [ $n -lt 3 ]; then scontrol requeue $SLURM_JOB_ID; exit 0; fi`

const ran3 = "run 1, restart 0\nrun 2, restart 1\nrun 3, restart 2\n"

func scriptRequeues(t *testing.T, ada *node) {
	job := ada.script("-w cy -o out --open-mode=append", counts3)
	ada.endsWith(job, "succeeded", "out", ran3)
	equal(t, "the count", ada.read("count"), "3\n")
	ada.sh("scontrol requeue " + job).ok()
	ada.endsWith(job, "succeeded", "out", ran3+"run 4, restart 3\n")

	ada.sh("rm count").ok()
	ada.endsWith(ada.script("-w bob -o out", counts3), "succeeded", "out", "run 3, restart 2\n")

	job = ada.script("-w bob -o out --no-requeue", "scontrol requeue $SLURM_JOB_ID; exit 0")
	ada.lull("wait", job).exits(1)
	contains(t, ada.read("out"), "--no-requeue")
}

func gangRequeues(_ *testing.T, ada *node) {
	ada.endsWith(ada.script("-N 2 -o out --open-mode=append", "srun true\n"+counts3), "succeeded", "out", ran3)
	// In an array of gangs, by a step on the other host.
	job := ada.script("-N 2 -a 4 -o out%a --open-mode=append", `echo "run ${SLURM_RESTART_COUNT:-0}"
[ -n "$SLURM_RESTART_COUNT" ] || srun -Q -r 1 -N 1 -n 1 scontrol requeue $SLURM_JOB_ID 2>/dev/null; exit 0`)
	ada.endsWith(job, "succeeded", "out4", "run 0\nrun 1\n")
}

// Files that the user makes meanwhile look new to each host, as those of a step do.
func gangKeepsNewFiles(t *testing.T, ada *node) {
	ada.write("doomed", "")
	ada.sh("ln -s project ../link").ok()
	ada.wrap = append(ada.wrap, "sh", "-c", `cd ../link && exec "$@"`, "sh")
	job := ada.script("-N 2 -o out", `echo began; until_there notes
srun sh -c 'until ls | grep -qx notes; do sleep 0.1; done; echo >made$SLURM_PROCID'; srun -r 1 -N 1 -n 1 rm doomed`)
	ada.comesToHave("out", "began\n")
	ada.write("new/file", "dear\n")
	ada.write("notes", "precious\n")
	ada.endsWith(job, "succeeded", "notes", "precious\n")
	equal(t, "files", ada.sh("echo made* new/*; test ! -e doomed").ok(), "made0 made1 new/file")
}

func scriptWithFixedFiles(_ *testing.T, ada *node) {
	job := ada.submit("--on", "bob", "-f", ada.sbatch("#SBATCH -o out --open-mode=append\n"+counts3+`
sbatch --parsable -w bob -o next --wrap 'cat count late' >child; echo late >late`))
	ada.endsWith(job, "succeeded", "out", ran3)
	ada.endsWith(ada.text("child"), "succeeded", "next", "3\nlate\n")
}

func scriptCancels(t *testing.T, ada *node) {
	ada.endsWith(ada.script("-w cy -o out", "echo before; scancel $SLURM_JOB_ID; exit 0"), "cancelled", "out", "before\n")
	job := ada.script("-w cy -a 0-2 -o out%a", "[ $SLURM_ARRAY_TASK_ID != 1 ] || scancel $SLURM_JOB_ID; exit 0")
	ada.endsWith(job, "cancelled", "out1", "")
	equal(t, "the counts", ada.status(job).Counts, counts{Succeeded: 2, Cancelled: 1})
}

func scriptSubmits(t *testing.T, ada *node) {
	// Each link writes before it submits the next, which has no dependency on it, and changes the same file.
	first := ada.script("-w bob -o out --open-mode=append", `n=$(( $(cat count 2>/dev/null) + 1 )); echo $n >count; echo "link $n"
if [ $n -lt 3 ]; then sbatch -Q -w bob -o out.$n "$0"; fi`)
	ada.endsWith(first, "succeeded", "out", "link 1\n")
	ada.comesToHave("out.2", "link 3\n")
	ada.comesToHave("count", "3\n")

	job := ada.script("-w bob -o out -c 2", `mkdir stage; echo gone >gone; echo early >stage/in; printf '#!/bin/sh\ncat in; echo $MODE $OMP_NUM_THREADS' >stage/next.sh
(cd stage; MODE=fast sbatch --parsable -w bob -o out -d afterok:$SLURM_JOB_ID next.sh) >child
rm gone; echo late >stage/in
sbatch -W -Q -w bob -o waited --wrap 'cat stage/in; exit 3'; echo $?
squeue -h -o '%t %r' -j $(cat child); sinfo -h -N -n cy -o %N
sbatch <<END
#!/bin/sh
#LULL --in $HOME/.ssh
END
exit 0`)
	ada.lull("wait", job).ok()
	contains(t, ada.read("out"), "3\nPD Dependency\ncy\n", "can't give one that it submits", ".ssh")
	ada.endsWith(ada.text("child"), "succeeded", "stage/out", "late\nfast 1\n")
	equal(t, "what the waited job saw", ada.read("waited"), "late\n")
	equal(t, "whether the deleted file is there", exists(ada.path("gone")), false)
}

func scriptOnAnUntrustedHost(t *testing.T, ada *node) {
	other := ada.script("-H -J private", "")
	job := ada.script("-w cy -o out -e err -J own", `squeue -h -j $SLURM_JOB_ID -o '%j %t'; scontrol show job $SLURM_JOB_ID | grep -o 'JobState=[A-Z]*'
for command in squeue sacct sinfo "squeue -j `+other+`" "scancel `+other+`" "scontrol release `+other+`" "sbatch --wrap true"; do $command; echo $?; done | xargs`)
	ada.endsWith(job, "succeeded", "out", "own R\nJobState=RUNNING\n1 1 1 1 1 1 1\n")
	equal(t, "the refusals in "+ada.read("err"), strings.Count(ada.read("err"), "run `lull trust cy` on ada"), 7)
	equal(t, "the other job", ada.sh("squeue -h -o %r -j "+other).ok(), "JobHeldUser")
	ada.sh("scancel " + other).ok()
}

func outputGrows(t *testing.T, ada *node) {
	ada.write("out", "of the last run\n")
	job := ada.script("-w cy -o out -e logs/err", "echo one; echo oops >&2; until_there go; echo two; seq 300000 >&2; exit 3")
	ada.comesToHave("out", "one\n")
	ada.comesToHave("logs/err", "oops\n")
	inode := ada.sh("stat -c %i out; touch go").ok()
	ada.endsWith(job, "failed", "out", "one\ntwo\n")
	equal(t, "the file that tail -f has open", ada.sh("stat -c %i out").ok(), inode)
	ada.sh("(echo oops; seq 300000) | cmp - logs/err").ok()

	const waits = "echo run ${SLURM_RESTART_COUNT:-0}; sleep 1000"
	job = ada.script("-w bob -o out --open-mode=append", waits)
	ada.comesToHave("out", "one\ntwo\nrun 0\n")
	ada.sh("scontrol requeue " + job).ok()
	ada.comesToHave("out", "one\ntwo\nrun 0\nrun 1\n")
	ada.sh("scancel " + job).ok()
	ada.endsWith(job, "cancelled", "out", "one\ntwo\nrun 0\nrun 1\n")

	ada.endsWith(ada.script("-w bob -o out -t 0:02", waits), "failed", "out", "run 0\nlull: the script was stopped at its time limit of 2s\n")
}

func outputsOfArrays(t *testing.T, ada *node) {
	job := ada.script("-w bob -a 1-3 -o all -e err%a --open-mode=append", "echo same; echo $SLURM_ARRAY_TASK_ID >&2; until_there go; echo same; [ $SLURM_ARRAY_TASK_ID != 2 ]")
	ada.comesToHave("all", strings.Repeat("same\n", 3))
	ada.comesToHave("err3", "3\n")
	ada.write("go", "")
	ada.endsWith(job, "failed", "all", strings.Repeat("same\n", 6))
	equal(t, "the tasks' own files", ada.sh("cat err?").ok(), "1\n2\n3")
}

func outputIsChanged(t *testing.T, ada *node) {
	job := ada.script("-w bob -o out -e err", "echo one; echo one >&2; until_there go; mv out moved; echo two; echo rewritten >err")
	ada.comesToHave("out", "one\n")
	ada.comesToHave("err", "one\n")
	ada.write("go", "")
	ada.endsWith(job, "succeeded", "moved", "one\ntwo\n")
	equal(t, "the files", ada.sh("ls | xargs; cat err").ok(), "err go job.sh moved\nrewritten")

	job = ada.script("-w bob -o out -e err", "echo one; echo one >&2; until_there on; echo two; echo two >&2")
	ada.comesToHave("out", "one\n")
	ada.comesToHave("err", "one\n")
	ada.sh("rm out; echo my own notes >err; touch on").ok()
	ada.lull("wait", job)
	equal(t, "the files", ada.sh("cat out err err.lull-*").ok(), "one\ntwo\nmy own notes\none\ntwo")
}

func TestScriptsOutlastTheirOriginAndHost(t *testing.T) {
	t.Parallel()
	site, bob, cues := scriptPool(t)
	ada := site.inProject(t)
	// These wait for a file of the host's, since the origin will be away.
	onCue := "#LULL --mount " + cues + "\ncues=" + cues + "\n"
	cue := func(name string) { must(t, os.WriteFile(cues+"/"+name, nil, 0o644)) }
	submit := func(options, text string) string {
		return ada.sh("sbatch --parsable -w bob " + options + " " + ada.sbatch(onCue+text)).ok()
	}
	const text = `echo run ${SLURM_RESTART_COUNT:-0}; until [ -e $cues/away ]; do sleep 0.1; done; echo away; until [ -e $cues/end ]; do sleep 0.1; done; echo end`
	appends, empties := submit("-o appends --open-mode=append", text), submit("-o empties", text)
	ada.comesToHave("appends", "run 0\n")
	ada.comesToHave("empties", "run 0\n")
	bob.lull("evict").ok()
	ada.comesToHave("appends", "run 0\nrun 1\n")
	ada.comesToHave("empties", "run 1\n")

	requeues := submit("-o requeues --open-mode=append", `squeue -h -j $SLURM_JOB_ID -o %t; [ -z "$SLURM_RESTART_COUNT" ] || exit 0
until [ -e $cues/away ]; do sleep 0.1; done; squeue -h -j $SLURM_JOB_ID -o '%t %r'; scontrol requeue $SLURM_JOB_ID; exit 0`)
	ada.comesToHave("requeues", "R\n")
	site.kill()
	cue("away")
	eventually(t, "the script has requeued itself", func() bool { return len(processesWith("lull-launcher", "requeues")) == 0 })
	site.up()
	ada.comesToHave("appends", "run 0\nrun 1\naway\n")
	cue("end")
	ada.endsWith(appends, "succeeded", "appends", "run 0\nrun 1\naway\nend\n")
	ada.endsWith(empties, "succeeded", "empties", "run 1\naway\nend\n")
	ada.endsWith(requeues, "succeeded", "requeues", "R\nR HomeUnreachable\nR\n")
}

// On the origin's own node, a task's files lie over the very ones that grow.
func TestScriptsOnTheUsersOwnMachine(t *testing.T) {
	t.Parallel()
	site := newSite(t, "bob", false, "")
	site.up("--cpus", "8").needView()
	newNode(t, "cy").join(site.node)
	for name, test := range map[string]func(*testing.T, *node){
		"submits": scriptSubmits, "arrays": outputsOfArrays, "changed": outputIsChanged,
		"requeues": func(_ *testing.T, ada *node) {
			for _, mode := range []string{"append", "truncate"} {
				ada.sh("rm -f count; echo old >out").ok()
				want := map[string]string{"append": "old\n" + ran3, "truncate": "run 3, restart 2\n"}[mode]
				ada.endsWith(ada.script("-w bob -o out --open-mode="+mode, counts3), "succeeded", "out", want)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, site.inProject(t))
		})
	}
}

func TestAScriptRequeuesItselfInTheBasicTier(t *testing.T) {
	t.Parallel()
	ada := newPoolFor(t, "basic")
	newNode(t, "bob").ordinary().configure("[lend]\nsandbox = \"basic\"\n").join(ada)
	ada.endsWith(ada.submit("-f", ada.sbatch("#SBATCH -o out --open-mode=append\n"+counts3)), "succeeded", "out", ran3)
}
