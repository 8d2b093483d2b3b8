package slurmcli

import (
	"os"
	"strconv"
)

// ownTask returns the task that this command runs in, if that is what an ID names. The script's host can
// requeue or cancel it with no other node's help, so nothing is looked up first.
func ownTask(id jobID) (s selection, is bool) {
	job := os.Getenv("LULL_JOB")
	index, err := strconv.ParseInt(os.Getenv("LULL_TASK"), 10, 64)
	// The first task of an array has the array's own number, and means itself by it.
	named := id.text == os.Getenv("SLURM_JOB_ID") || id.text == os.Getenv("SLURM_ARRAY_JOB_ID")+"_"+os.Getenv("SLURM_ARRAY_TASK_ID")
	return selection{job, []int64{index}}, named && job != "" && err == nil
}
