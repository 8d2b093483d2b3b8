//go:build linux

package test

import (
	"fmt"
	"strings"
	"testing"
)

// submitLine submits a shell line as a Slurm script.
func (n *node) submitLine(line string, options ...string) string {
	return n.submit(append(options, "--wrap", line)...)
}

func TestScriptDependencies(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.write("count", "0\n")
	first := ada.submitLine("echo 1 >count", "-J", "turns", "-H")
	// Each must see what the one before has written.
	turns := strings.Fields(ada.sh(`for i in 1 2 3 4; do lull submit -J turns -d singleton --wrap 'echo $(($(cat count) + 1)) >count' & done; wait`).ok())
	dropped := ada.submitLine("true", "-J", "turns", "-d", "singleton")
	last := ada.submitLine("cp count total", "-J", "turns", "-d", "singleton")
	ada.lull("cancel", dropped).ok()
	ada.lull("retry", dropped).fails(1, "singleton", last)
	ada.kill()
	ada.up()
	ada.lull("wait", ada.submitLine("true", "-J", "other", "-d", "singleton", "-b", "now + 1 second")).ok()
	contains(t, ada.lull("why", ada.submit("-f", ada.sbatch("#SBATCH --begin=now+2days\ntrue"))).ok(), "starts no task before")
	ada.lull("start", first).ok()
	ada.lull(append([]string{"wait", last}, turns...)...).ok()
	equal(t, "the turns", ada.text("total"), "5")

	array := ada.submitLine("echo $SLURM_ARRAY_TASK_ID; case $SLURM_ARRAY_TASK_ID in 12) exit 1;; 13) sleep 100;; esac", "--array", "11-13", "-o", "%b.out")
	rescue, never := ada.submitLine("true", "-d", "afternotok:"+array), ada.submitLine("true", "-d", "afternotok:"+first)
	lost := ada.submitLine("true", "-d", "afterok:"+array+"_12")
	ada.lull("wait", ada.submitLine("cat 1.out 2.out >early", "-d", "afterok:"+array+"_11,afternotok:"+array+"_12"),
		ada.submitLine("true", "-d", "after:"+array), ada.submitLine("true", "-d", "afterok:"+array+"?afterok:"+first)).ok()
	equal(t, "what single tasks left", ada.read("early"), "11\n12\n")
	contains(t, ada.lull("wait", never, lost).exits(1).stderr, "whose failure it waited for, succeeded", "task 12 of job "+array)
	contains(t, ada.lull("why", rescue).ok(), "waits for job "+array)
	ada.lull("submit", "-d", "afterok:"+array+"_14", "--wrap", "true").fails(1, "no task 14")
	ada.lull("cancel", array).ok()
	ada.lull("wait", rescue).ok()
}

func TestArrayOnSeveralHosts(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t, "bob", "cy")
	array := ada.submit("-f", ada.sbatch(`#SBATCH -N 2 -a 2-6:2%1 -o %A_%a.out
echo $((SLURM_JOB_ID - SLURM_ARRAY_JOB_ID)) $SLURM_ARRAY_TASK_{COUNT,MIN,MAX,STEP} $(srun printenv SLURM_ARRAY_TASK_ID)
test $SLURM_ARRAY_TASK_ID != 4 -o -n "$MENDED"`))
	after, early := ada.submitLine("cat *_?.out >all", "-d", "afterok:"+array), ada.submitLine("cp *_6.out sixth", "-d", "afterok:"+array+"_6")
	contains(t, ada.lull("wait", array, after).exits(1).stderr, "2 succeeded, 1 failed", "job "+array+", which it waited for, failed")
	equal(t, "the output of an element", ada.text(array+"_6.out"), "2 3 2 6 2 6 6")
	equal(t, "the logs", ada.logs(array), "0 3 2 6 2 2 2\n1 3 2 6 2 4 4\n2 3 2 6 2 6 6\n")
	equal(t, "the second's code", *ada.tasks(array)[1].ExitCode, 1)
	equal(t, "the jobs that are listed", len(decode[[]jobStatus](ada.lull("jobs", "--json"))), 3)
	contains(t, ada.lull("retry", array, "--env", "MENDED=1").exits(0).stderr, "queued 1 task again, and after them "+after)
	ada.lull("wait", array, after, early).ok()
	equal(t, "what its dependents saw", ada.read("all")+ada.read("sixth"), ada.logs(array)+"2 3 2 6 2 6 6\n")

	long := ada.submitLine("sleep 100", "-N2", "--array", "1-4%1", "-H")
	ada.lull("cancel", long+"_2").ok()
	ada.lull("start", long).ok()
	states := func() (all string) {
		for _, task := range ada.tasks(long) {
			all += fmt.Sprint(task.Index, task.State, " ")
		}
		return all
	}
	eventually(t, "one element runs", func() bool { return states() == "1running 2cancelled 3queued 4queued " })
	contains(t, ada.lull("why", long).ok(), long+"-3", "waits for job "+long+"-1")
	equal(t, "squeue", sorted(ada.lull("slurm", "squeue", "-h", "-r", "-o", "%K %t %D %r").ok()), "1 R 2 None|3 PD 2 JobArrayTaskLimit|4 PD 2 JobArrayTaskLimit")
	ada.lull("slurm", "scancel", long+"_1").ok()
	eventually(t, "the next has its turn", func() bool { return states() == "1cancelled 2cancelled 3running 4queued " })
	ada.lull("cancel", long).ok()
	equal(t, "after a cancellation", states(), "1cancelled 2cancelled 3cancelled 4cancelled ")
	ada.lull("rm", long).ok()
	equal(t, "the jobs that are left", len(decode[[]jobStatus](ada.lull("jobs", "--json"))), 3)
}
