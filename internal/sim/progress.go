package sim

import (
	"encoding/binary"
	"time"

	"github.com/lullpool/lull/internal/core/host"
	"github.com/lullpool/lull/internal/core/model"
)

func (n *Node) speed(j *Job) float64 {
	if j.Scales {
		return n.offer.Power / 100
	}
	return 1
}

// catchUp counts the work that a runner's task has done by now.
func (n *Node) catchUp(r *runner) {
	if task := r.task; task != nil {
		if !r.frozen {
			task.done += time.Duration(float64(n.w.now-task.doneAt) * n.speed(r.job))
		}
		task.doneAt = n.w.now
	}
}

// proceed arranges the end of a runner's task, unless it is frozen first.
func (n *Node) proceed(r *runner) {
	task := r.task
	if task == nil {
		return
	}
	task.stretch++
	if stretch := task.stretch; !r.frozen {
		after := n.after
		if n.w.Skips {
			after = n.w.Later
		}
		after(time.Duration(float64(r.job.Length-task.done)/n.speed(r.job)), func() {
			if task.stretch == stretch {
				n.end(r, task, task.result)
			}
		})
	}
}

func (n *Node) freeze(r *runner, frozen bool) {
	n.catchUp(r)
	n.w.frozen += map[bool]int{true: 1, false: -1}[frozen]
	r.frozen = frozen
	n.proceed(r)
}

// checkpoint stands for a task's files by the work that it has done.
func (n *Node) checkpoint(r *runner) model.Outcome {
	n.catchUp(r)
	save := model.Outcome{Ending: model.Evicted, Saved: true, Remote: r.job.Outputs, Ran: n.w.now - r.task.beganAt}
	save.Changes.Size, r.task.saved = int64(r.task.done), r.task.done
	binary.BigEndian.PutUint64(save.Changes.Hash[:], uint64(r.task.done))
	return save
}

func (n *Node) keepSaving(r *runner, task *execution) {
	if every := r.job.Command.Checkpoint.Every; every > 0 {
		n.after(every, func() {
			if r.task == task {
				n.stepHost(host.Checkpointed{LeaseID: r.leaseID, Outcome: n.checkpoint(r)})
				n.keepSaving(r, task)
			}
		})
	}
}

// warn has a task save and leave, if it knows how.
func (n *Node) warn(r *runner) {
	task := r.task
	if task == nil {
		return
	}
	task.leaving = true
	if r.job.Gang.Elastic || r.job.Service.Enabled() {
		n.after(r.job.Lingers, func() { n.end(r, task, model.Outcome{}) })
	}
	if r.job.Command.Checkpoint.Signal == "" {
		return
	}
	n.after(n.w.upTo(time.Second), func() {
		if r.task == task && !r.frozen {
			n.end(r, task, n.checkpoint(r))
		}
	})
}
