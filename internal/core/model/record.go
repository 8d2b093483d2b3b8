package model

// TaskRecord is what a home stores of one task. A task that has none is queued
// and has never been tried.
type TaskRecord struct {
	Job      JobID
	Task     int
	State    State
	Tries    int
	Failures int // attempts that used up a retry
	Losses   int // attempts on hosts that vanished

	Host     NodeID
	HostName string
	// Of a running task: enough to take up its claim again after a restart.
	Attempt AttemptID
	LeaseID Serial

	Outcome Outcome // the latest
	// Checkpoint takes the place of the stored one. With nil, that stays.
	Checkpoint *Checkpoint
}

// Interim reports whether the record has changes to deliver although the task has no result yet.
func (r *TaskRecord) Interim() bool {
	return r.Outcome.Changes.Size > 0 && (r.State == Running || r.State == Queued && r.Outcome.Ending == Requeued && !r.Outcome.Saved)
}

// Counts is how many of a job's tasks are in each State.
type Counts struct {
	Queued    int `json:"queued"`
	Running   int `json:"running"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Cancelled int `json:"cancelled"`
}

// HostReason is why one host isn't running a job.
type HostReason struct {
	Host string
	Refusal
}

// Why is the answer to "why is this job waiting?".
type Why struct {
	Summary string       // what the job as a whole waits for
	Hosts   []HostReason // those that run none of its tasks, or refuse more
	TooFew  bool         // too few hosts could ever do, for a gang
	Service bool         // the job is a service
}
