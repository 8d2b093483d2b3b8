package sim

import (
	"testing"
	"time"

	"github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
)

// asScript makes a job a live Slurm script.
func asScript(j *Job) *Job {
	j.Command.Script, j.Workspace.Live = &model.Script{}, true
	return j
}

// endTask has a running task end as its host says when the script has requeued or cancelled itself.
func endTask(t *testing.T, j *Job, task int, ending model.Ending) {
	t.Helper()
	run := j.runs[task][len(j.runs[task])-1]
	for _, r := range run.node.runners {
		if r.task == run {
			run.node.end(r, run, model.Outcome{Ending: ending, Code: model.CodeLull, Changes: model.Blob{Size: 1}, Remote: j.Outputs})
			return
		}
	}
	t.Fatalf("task %d is not running", task)
}

func TestARequeueUsesNoRetryAndStoresWhatWasWritten(t *testing.T) {
	for seed := range uint64(10) {
		for name, j := range map[string]*Job{"batch": batch(1, time.Hour), "gang": gang(2, time.Hour)} {
			w, ada, _, _ := pool(t, seed, 2)
			j.Outputs = seed%2 == 0
			ada.Submit(asScript(j))
			for range 3 {
				pass(t, w, time.Minute)
				j.home.stepHome(home.Held{Job: j.ID, On: true})
				endTask(t, j, 0, model.Requeued)
				if pass(t, w, time.Minute); !new(j.Records[0]).Interim() {
					t.Errorf("seed %d, %s: stored as %+v", seed, name, j.Records[0])
				}
				j.home.stepHome(home.Held{Job: j.ID})
			}
			if finish(t, w, j); j.State != model.Succeeded || j.Records[0].Tries != 4 || j.Records[0].Failures != 0 {
				t.Errorf("seed %d, %s: %v, with %+v", seed, name, j.State, j.Records[0])
			}
		}
	}
}

func TestAScriptThatCancelsItselfEndsItsJob(t *testing.T) {
	for name, j := range map[string]*Job{"batch": batch(1, time.Hour), "gang": gang(2, time.Hour)} {
		w, ada, _, _ := pool(t, 1, 2)
		j.Retries = 3
		ada.Submit(asScript(j))
		pass(t, w, time.Minute)
		j.cancelledIn = ada.starts
		endTask(t, j, 0, model.Aborted)
		if pass(t, w, time.Minute); j.State != model.Cancelled || withFiles(j) != j.Tasks || total(j.Starts()) != j.Tasks {
			t.Errorf("%s: %v, with %+v", name, j.State, j.Records)
		}
	}
}

func TestCancellingSomeTasksLetsTheOthersGoOn(t *testing.T) {
	for seed := range uint64(20) {
		w, ada, _, _ := pool(t, seed, 2)
		j := batch(12, time.Hour)
		j.Outputs, j.Retries = seed%2 == 0, 2
		ada.Submit(j)
		pass(t, w, time.Minute)
		w.Network = Network{Loss: 0.05, Repeat: 0.2, Delay: 20 * time.Millisecond}
		j.cancelledIn = ada.starts
		ada.stepHome(home.Withdrawn{Job: j.ID, Tasks: []int{0, 11}}) // one runs, and one has never been taken
		if pass(t, w, time.Minute); withFiles(j) != 1 || j.Records[11].State != model.Cancelled || j.ended() {
			t.Errorf("seed %d: %v, with %+v", seed, j.State, j.Records)
		}
		if w.Network = (Network{}); seed%4 == 0 {
			ada.Crash()
			ada.Boot()
		}
		finish(t, w, j)
		if j.State != model.Cancelled || len(j.runs[0]) != 1 || len(j.runs[11]) != 0 || pastOf(j.Records).Succeeded != 10 {
			t.Errorf("seed %d: %v, with %+v", seed, j.State, j.Records)
		}
	}
}
