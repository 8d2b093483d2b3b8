// Package policy owns the owner's rules: when the machine is lent, and to whom.
package policy

import (
	"fmt"
	"time"

	"github.com/lullpool/lull/internal/core/hours"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/rule"
)

// The defaults.
const (
	IdleAfter  = 10 * time.Minute
	EvictAfter = 5 * time.Minute
	Grace      = 30 * time.Second
)

// Policy is what an owner has chosen, beyond what the host's ad says.
type Policy struct {
	Hours            hours.Week
	Accept, Priority *rule.Expr         // nil for everyone, and for 0
	Clusters         []Imposed          // on top of Accept
	Peers            map[string]Lending // by pool; any other gets nothing
	IdleAfter        time.Duration
	YieldTo          []string
	OnBattery        bool // lend then too
	Pause            Pause
	// Outlined says that jobs come as outlines, so a rule that turns on more than that passes them.
	Outlined bool

	Reserve    model.Bytes   // memory that guests must leave free
	EvictAfter time.Duration // how long a guest stays frozen
	Grace      time.Duration // how long it then has for a checkpoint
}

// Pause is a `lull pause`. The zero Pause is none.
type Pause struct {
	By    string    `json:"by"`
	Admin bool      `json:"admin"`
	Until time.Time `json:"until,omitzero"`
}

// Holds reports whether the pause is in force at that time.
func (p *Pause) Holds(wall time.Time) bool {
	return p.By != "" && (p.Until.IsZero() || wall.Before(p.Until))
}

// Judge says whether a job is welcome on a host, and with what priority. A job
// that was handed to its home is judged as its submitter's and as its home's,
// and gets the worse of the two: neither can borrow the other's standing.
func (p *Policy) Judge(job *model.Job, ad *model.Ad, local bool) (float64, model.Refusal) {
	if longest := p.Hours.Longest(); len(p.Hours) > 0 && job.Command.Time > longest {
		return 0, model.Refusal{Reason: model.TooLong, Text: fmt.Sprintf("lends for at most %s at a time", model.Brief(longest))}
	}
	if refusal := p.judgePeer(job, ad); refusal.Reason != model.Accepted {
		return 0, refusal
	}
	return p.Welcomes(job, ad, local)
}

// Welcomes is the part of Judge that the accept and priority rules decide.
func (p *Policy) Welcomes(job *model.Job, ad *model.Ad, local bool) (priority float64, refusal model.Refusal) {
	if p.Accept == nil && p.Priority == nil && len(p.Clusters) == 0 {
		return 0, model.Refusal{}
	}
	host, seen := rule.HostOf(ad), rule.JobOf(job)
	host.Local, seen.Local = local, local
	priority, refusal = p.judge(&host, &seen)
	if job.HandedBy == "" {
		return priority, refusal
	}
	for _, home := range append([]model.Relay{{Owner: job.Home.Owner, Groups: job.Home.Groups}}, job.Relays...) {
		if refusal.Reason == model.Accepted {
			seen.Owner, seen.Groups = home.Owner, home.Groups
			var asHome float64
			asHome, refusal = p.judge(&host, &seen)
			priority = min(priority, asHome)
		}
	}
	return priority, refusal
}

func (p *Policy) judge(host *rule.Host, job *rule.Job) (priority float64, refusal model.Refusal) {
	unwelcome := func(format string, args ...any) (float64, model.Refusal) {
		return 0, refuse(model.Unwelcome, format, args...)
	}
	holds := (*rule.Expr).True
	if p.Outlined {
		holds = (*rule.Expr).Possible
	}
	if p.Accept != nil {
		if welcome, err := holds(p.Accept, host, job); err != nil {
			return unwelcome("does not accept this job, as its owner's accept rule failed on it (%v)", err)
		} else if !welcome {
			return unwelcome("does not accept this job")
		}
	}
	for _, c := range p.Clusters {
		if welcome, err := holds(c.Accept, host, job); err != nil {
			return 0, refuse(model.Barred, "does not accept this job, as the accept rule of cluster %s failed on it (%v)", c.By, err)
		} else if !welcome {
			return 0, refuse(model.Barred, "does not accept this job, by the rule of cluster %s", c.By)
		}
	}
	if p.Priority != nil {
		var err error
		if priority, err = p.Priority.Value(host, job); err != nil {
			return unwelcome("does not accept this job, as its owner's priority rule failed on it (%v)", err)
		}
	}
	return priority, model.Refusal{}
}

// Overruns refuses a task whose time limit runs past the end of the hours.
func (p *Policy) Overruns(limit time.Duration, wall time.Time) model.Refusal {
	if limit == 0 || len(p.Hours) == 0 {
		return model.Refusal{}
	}
	if open, until := p.Hours.At(wall); open && !until.IsZero() && until.Sub(wall) < limit {
		return model.Refusal{Reason: model.AfterHours, Text: "stops lending " + At(until, wall) + ", before the task's --time would be up"}
	}
	return model.Refusal{}
}

// At words a moment that is near now.
func At(t, now time.Time) string {
	switch t = t.In(now.Location()); {
	case t.YearDay() == now.YearDay() && t.Sub(now).Abs() < 48*time.Hour:
		return t.Format("at 15:04")
	case t.Sub(now).Abs() < 6*24*time.Hour:
		return t.Format("on Mon at 15:04")
	}
	return t.Format("on 2 Jan at 15:04")
}
