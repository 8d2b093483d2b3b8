package model

// Succession says that a job has a new home. Each begins an epoch, and hosts and origins go by the highest that they have seen.
type Succession struct {
	Job   JobID
	Key   string // the job's; only its homes and standbys can sign with it
	Epoch uint32 // from 1
	Home  NodeID
	// Proof is all of it as it was signed, to be passed on.
	Proof string
}

// Relay is a node that was a job's home. It could have changed the job, so the job has no more standing than it has.
type Relay struct {
	Owner  string
	Groups []string
}

// Inherited returns a claim's serial under its job's new home. Both sides can work it out, and no home's own serials are as high.
func Inherited(host NodeID, leaseID Serial) Serial {
	return Serial(PathKey(string(host))+uint64(leaseID)) | 1<<63
}

// OneHomeOnly reports whether a job would break a promise if two homes ran it at once. For any other, that only repeats work.
func (j *Job) OneHomeOnly() bool {
	return j.Once || j.Fenced() || j.Gang.Enabled() || j.Workspace.InTurn
}

// Standby is how well a node suits that role.
type Standby uint8

// The grades. Their numbers are sent.
const (
	NoStandby Standby = iota // its owner refuses, or it won't stay
	MaySleep                 // it runs on its battery
	StaysOn
)
