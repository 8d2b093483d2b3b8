package describe

import (
	"math"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Guest is one element of `lull guests --json`.
type Guest struct {
	Job        string      `json:"job"`
	Task       *int64      `json:"task"`
	User       string      `json:"user"`
	Home       string      `json:"home"`
	Pool       string      `json:"pool,omitempty"` // if it is a peer
	Program    string      `json:"program"`
	State      string      `json:"state"`
	Reason     string      `json:"reason,omitempty"`
	CPUs       int         `json:"cpus"`
	Memory     model.Bytes `json:"memory"`
	GPUs       []string    `json:"gpus"`
	Priority   float64     `json:"priority"`
	Seconds    float64     `json:"seconds"`
	UsedCPUs   float64     `json:"used_cpus"`
	UsedMemory model.Bytes `json:"used_memory"`
}

// GuestOf decodes one.
func GuestOf(g *pb.Guest) Guest {
	return Guest{
		Job: g.GetJob(), Task: g.Task, User: g.GetUser(), Home: g.GetHome(), Pool: g.GetPool(), Program: g.GetProgram(), State: g.GetState(), Reason: g.GetReason(),
		CPUs: int(g.GetSize().GetCpus()), Memory: model.Bytes(g.GetSize().GetMemory()), GPUs: append([]string{}, g.GetGpus()...), Priority: g.GetPriority(),
		Seconds: time.Duration(g.GetRan()).Seconds(), UsedCPUs: math.Round(10*g.GetCores()) / 10, UsedMemory: model.Bytes(g.GetMemory()),
	}
}

// Lent is one element of `lull guests --lent --json`.
type Lent struct {
	User       string  `json:"user"`
	Tasks      int64   `json:"tasks"`
	CPUSeconds float64 `json:"cpu_seconds"`
	Recent     float64 `json:"recent_cpu_seconds"` // what fair share goes by
}

// LentOf decodes one.
func LentOf(l *pb.Lent) Lent {
	return Lent{l.GetUser(), l.GetTasks(), time.Duration(l.GetCpu()).Seconds(), l.GetRecent()}
}

// Policy is `lull policy --json`.
type Policy struct {
	State   string `json:"state"`
	Summary string `json:"summary"`
	Rules   []Rule `json:"rules"`
	Trouble string `json:"trouble,omitempty"`
}

// Rule is one line of a Policy.
type Rule struct {
	Topic string `json:"topic"`
	Text  string `json:"text"`
}

// PolicyOf decodes one.
func PolicyOf(reply *pb.PolicyReply) Policy {
	rules := wire.Each(reply.GetRules(), func(r *pb.Rule) Rule { return Rule{r.GetTopic(), r.GetText()} })
	return Policy{reply.GetState(), reply.GetSummary(), rules, reply.GetTrouble()}
}
