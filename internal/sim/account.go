package sim

import (
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// Lost is Wasted, and for a rigid gang that has ended also the tasks that succeeded in a try that did not.
func (j *Job) Lost() time.Duration {
	lost := j.Wasted
	if !j.Gang.Enabled() || j.Gang.Elastic || !j.State.Final() {
		return lost
	}
	for _, runs := range j.runs {
		for i, run := range runs {
			if run.success && (i < len(runs)-1 || j.State != model.Succeeded) {
				lost += j.Length
			}
		}
	}
	return lost
}
