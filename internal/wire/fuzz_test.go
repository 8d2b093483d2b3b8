package wire

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/pb"
)

func seed(f *testing.F, m proto.Message) {
	data, err := proto.Marshal(m)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(data)
}

func allPrintable(t *testing.T, texts ...string) {
	t.Helper()
	if i := slices.IndexFunc(texts, func(text string) bool { return !printable(text) }); i >= 0 {
		t.Errorf("text %d is %q", i, texts[i])
	}
}

// What a manager says of a host is fit to print, and its figures are in range.
func FuzzNode(f *testing.F) {
	seed(f, FromNode(report.Correction, model.Learnt{RTT: 1, Bandwidth: 2}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var info pb.NodeInfo
		if proto.Unmarshal(data, &info) != nil {
			return
		}
		ad, learnt := Node(&info)
		p := ad.Profile
		allPrintable(t, slices.Concat([]string{string(ad.Node), ad.Name, ad.Cluster, ad.Platform, ad.Tier, ad.Closed.Text, p.Owner, p.OS, p.CPU}, p.Groups, p.Devices)...)
		for key, value := range ad.Labels {
			allPrintable(t, key, value)
		}
		if free := ad.FreeCPUs(); !(free <= model.MaxCPUs) || !(ad.Power >= 0) || !(ad.Worth >= 0) || ad.Spare < 0 || learnt.RTT < 0 || len(ad.Labels) > 2*model.MaxFacts {
			t.Errorf("ad %+v", ad)
		}
		if again, _ := Node(FromNode(&ad, learnt)); again.Lent != ad.Lent || again.Claimed != ad.Claimed || again.Power != ad.Power {
			t.Errorf("%+v was passed on as %+v", ad, again)
		}
	})
}

// A batch that is handed over can't take another owner's name, or pass Check from beyond a limit.
func FuzzBatch(f *testing.F) {
	job := FromJob(order.Ask.Job)
	seed(f, &pb.Batch{Job: job, Tasks: 3, Steering: FromSteering(&model.Steering{Require: "true", Mapper: "pack", With: []model.JobID{"j"}})})
	seed(f, &pb.Batch{Job: &pb.Job{Id: "job", HandedBy: "eve", Command: job.GetCommand(), Gang: &pb.Gang{Least: 1, Most: 2, Speeds: []float64{1, 2}}}})
	f.Fuzz(func(t *testing.T, data []byte) {
		var b pb.Batch
		if proto.Unmarshal(data, &b) != nil {
			return
		}
		j := Batch(sender, &b)
		allPrintable(t, string(j.ID), j.Name, j.Class, j.User.Name, j.HandedBy, j.Steering.Mapper)
		if j.Attached || j.User.Pool != sender.Pool || j.User.Owner != sender.Owner && j.User.Owner != j.HandedBy+" via "+sender.Owner {
			t.Errorf("job %+v", j)
		}
		if g := j.Gang; j.Check() == nil && (g.Least > g.Most || g.Most > model.MaxHosts || g.Ranks > model.MaxRanks || len(j.Facts) > model.MaxFacts) {
			t.Errorf("%+v passed", j)
		}
	})
}

// Nothing that a home says of a job can steer a terminal.
func FuzzWhy(f *testing.F) {
	seed(f, &pb.WhyReply{Summary: "waits\x1b[2J", Hosts: []*pb.HostReason{FromHostReason(model.HostReason{Host: "bob", Refusal: report.Refusal})},
		Status: &pb.JobStatus{Id: "job", Name: "n", Title: "t\n", After: []string{"a"}, Tasks: 3, State: 1}})
	f.Fuzz(func(t *testing.T, data []byte) {
		var r pb.WhyReply
		if proto.Unmarshal(data, &r) != nil {
			return
		}
		why, s := Why(&r), CleanStatus(r.GetStatus())
		allPrintable(t, append(s.GetAfter(), why.Summary, s.GetId(), s.GetName(), s.GetUser(), s.GetTitle(), s.GetDir(), s.GetHome(), s.GetReason())...)
		for _, h := range why.Hosts {
			allPrintable(t, h.Host, h.Text)
		}
		if model.State(s.GetState()) > model.Cancelled {
			t.Errorf("state %d", s.GetState())
		}
	})
}
