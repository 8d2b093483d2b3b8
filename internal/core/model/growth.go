package model

// Growth is how far one of a live script's output files has come at the origin while the script ran.
// The host keeps it, and sends it with each addition and with the outcome, so the origin stores nothing.
type Growth struct {
	Path    string
	Mode    uint32
	Appends bool // others may add to the file too; otherwise it is emptied first, and is the attempt's alone
	Begun   bool // the origin has answered
	// The origin's file as it last said, or before that as the task saw it.
	Version uint64
	Size    int64

	// Only in an outcome. The task's file ends with Unsure bytes that were sent with no answer, and then the Rest.
	Unsure, Rest int64
	// BackTo is set if the task has rewritten, moved or deleted its file. It is the size before the additions, which are void.
	BackTo *int64
}

// MaxOutputFiles is how many files grow: those of -o and -e.
const MaxOutputFiles = 2

// OutputsGrow reports whether a job's output files grow at its origin. A checkpoint would take them back in time.
func (j *Job) OutputsGrow() bool { return j.Command.Script != nil && !j.RequeuesByCheckpoint() }
