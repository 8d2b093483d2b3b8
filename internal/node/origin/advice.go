package origin

import (
	"context"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// advise says what the user would want to know before walking away.
func (s *submission) advise(ctx context.Context) {
	if s.Batch.GetFinally() {
		return
	}
	s.adviseOnLeaving(ctx)
	if why := s.prospects(ctx); (why.Hopeless() || why.TooFew) && s.Pool.CutOff() != nil {
		s.client.Notice("the job is queued, but it needs other hosts")
	} else if why.Hopeless() && why.Service {
		s.client.Notice("%s is added, but no known host can run it: %s", s.Batch.GetName(), why.Line())
	} else if why.Hopeless() {
		s.client.Notice("the job is queued, but no known host can run it: %s", why.Line())
	} else if why.TooFew {
		s.client.Notice("the job is queued, but %s; `lull why` has each host's reason", why.Summary)
	}
	for i, id := range s.Batch.GetAfter() {
		a, _ := s.Forwarder.jobsOn(s.home).Status(ctx, &pb.JobRef{Id: id, User: s.user.Name})
		if model.State(a.GetState()) > model.Succeeded && !store.TermsOf(s.Batch).Tolerates(i) {
			s.client.Notice("job %s did not succeed, so this one is cancelled; `lull retry %[1]s` revives both", id)
			return
		}
	}
}

// adviseOnLeaving says whether this machine can be switched off.
func (s *submission) adviseOnLeaving(ctx context.Context) {
	st, _ := s.Forwarder.jobsOn(s.home).Status(ctx, &pb.JobRef{Id: s.GetRequest().GetId(), User: s.user.Name}) // advice can be done without
	ws, here, copies := s.Batch.GetJob().GetWorkspace(), s.home == s.Pool.Self().ID, strings.Join(st.GetStandbys(), " and ")
	var line string
	switch {
	case st == nil || model.State(st.GetState()).Final():
		return
	case ws.GetLive():
		line = "keep this machine on: the job reads its files as they are"
	case here && copies == "" && sensor.OnBattery():
		s.client.Notice("this machine is on its battery, and no new task starts while it sleeps: %s", st.GetUncopied())
		return
	case here && copies == "":
		line = "keep this machine on for now: " + st.GetUncopied()
	case here && st.GetWitnessed():
		line = "this machine can be switched off: " + copies + " can take over"
	case here:
		line = "this machine can be shut down or put to sleep, but not unplugged: it hands over to " + copies + " first"
	default:
		line = "this machine can be switched off: the job's home is " + st.GetHome()
	}
	if ws.GetOnDemand() && !ws.GetLive() && (copies != "" || !here) {
		line += "; a task that needs more of its files than the directory and those named waits for it"
	}
	s.client.Send(&pb.RunOutput{Body: &pb.RunOutput_Aside{Aside: wire.Text(line)}})
}

// prospects gives a search of other clusters a moment to end, if the job depends on it.
func (s *submission) prospects(ctx context.Context) model.Why {
	for pause := time.Millisecond; ; pause *= 2 {
		reply, _ := s.Forwarder.jobsOn(s.home).Why(ctx, &pb.JobRef{Id: s.GetRequest().GetId(), User: s.user.Name}) // advice can be done without
		if why := wire.Why(reply); !why.Undecided() || pause > 500*time.Millisecond {
			return why
		}
		time.Sleep(pause)
	}
}
