package wire

import (
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/pb"
)

var (
	sender = model.Peer{ID: "id", Pool: "pool", Name: "ada", Owner: "lab"}
	claim  = model.ClaimID{Home: sender.ID, Serial: 7}
	blob   = model.Blob{Hash: model.Hash{1}, Size: 2, Data: []byte("hi")}
	order  = model.Order{
		Claim: claim, Serial: 8, LeaseID: 9, Renews: 10, Add: []model.Assignment{{N: 1, Task: 2, Try: 3,
			Resume: &model.Checkpoint{Try: 2, Ran: 5, Changes: blob, Stdout: blob, Stderr: blob}}},
		Recall: []uint64{4}, Known: 5, Keep: []uint64{6}, Close: true, Move: true, Booking: model.Booking{Kind: model.Watch, From: opens, Ticket: 4}, Worth: 0.5,
		HostList: &model.HostList{Version: 3, Members: []model.Member{{Task: 1, Node: "id", Name: "bob", Address: "::1", Port: 2, Ranks: 3, Power: 4, Leaving: true}}},
		Ask: &model.Ask{Believed: 1.5, Wait: true, Waited: 4, Succeeds: 5, Job: &model.Job{
			Service: model.Service{Idle: 1, Patience: 2, Always: true, Allow: []string{"%staff"}, Wanted: model.Resources{CPUs: 8}},
			Gang: model.Gang{Least: 1, Most: 2, Elastic: true, Vacant: true, Ranks: 3, MPI: "mpich", Speedup: model.Speedup{Serial: 0.1, Table: []float64{1, 2}},
				Power: 4, TTL: 5, From: "grant", Slots: []model.Slot{{Name: "bob", Ranks: 1, Power: 2}}},
			ID: "job", User: model.User{Pool: "pool", Owner: "lab", Name: "eve"}, Priority: -1, Attached: true, Once: true, Home: sender, Tasks: 3,
			Name: "n", Class: "c", Facts: map[string]string{"f": "v"},
			Command: model.Command{Argv: []string{"cat", "\xff"}, Env: []string{"A=\xfe"}, Time: time.Hour,
				Checkpoint: model.Checkpointing{Path: "/c", Signal: "SIGUSR1", Every: 9},
				Streams:    model.Streams{NoInput: true, Merged: true, Rows: 24, Cols: 80, Terminal: [3]bool{true, false, true}}},
			Workspace: model.Workspace{
				Dir: "/\xff", Home: "/h", Umask: 0o27, Inputs: blob, InputBytes: 3, Returns: []string{"/r"}, Ignore: []string{"*.o"},
				Program: "cat", Mounts: []model.Mount{{Path: "/m", Writable: true}}, Caches: []string{"/c"}, Needs: []string{"/n"}, Offline: true,
			},
			Needs: model.Needs{CPUs: model.AllCPUs, Memory: model.GiB, Platform: "linux/arm64", On: []string{"a"}, NotOn: []string{"b"}, GPUs: 2, Apart: []model.JobID{"x"},
				Exclusive: true, Role: model.Worker},
		}},
	}
	share  = model.Resources{CPUs: 2, Memory: model.GiB, GPUs: 1, Exclusive: 1, Workers: 1}
	report = model.Report{
		Claim: claim, Job: "job", LeaseID: 9, Serial: 11, Stamp: 12, Renewal: true, Phase: model.Ended, Seen: 13, Port: 80, Watching: true, Opening: opens, HostList: 3,
		Priority: -2, Staged: model.Transfer{Bytes: 3, Took: 4}, Facts: map[string]string{"b": "2"},
		Refusal: model.Refusal{Reason: model.Full, Text: "is full"}, Running: &model.Assignment{N: 2, Try: 1},
		Headway:    model.Headway{Age: 4, Using: model.Using{CPU: 5, Cores: 1.5, Memory: 6}, Ran: 3, AtRisk: 2, Stalled: 1, Frozen: model.Refusal{Reason: model.Paused, Text: "is paused"}, Leaving: true, Listening: true, Connections: 2},
		Checkpoint: &model.Outcome{Ending: model.Checkpointed, Saved: true, Changes: blob},
		Correction: &model.Ad{
			Offer: model.Offer{Node: sender.ID, Name: sender.Name, Platform: "p", Power: 2.5, Lend: model.LendSpare, Lent: share,
				Tier: "user", Labels: map[string]string{"k": "v"}, Draining: true, Terms: 7,
				Profile: &model.Profile{Owner: "lab", OS: "debian", OSVersion: "12", Kernel: "6", CPU: "c", Features: []string{"avx2", "sve"}, Devices: []string{"kvm"},
					GPUMemory: 5, Speed: model.Speed{Scalar: 1.5, GFLOPS: 3.5, MemoryBandwidth: 20 * model.GiB}, Facts: map[string]string{"a": "1"}}},
			Load:     model.Load{Owner: 0.5, Spare: model.MiB, Claimed: share, Worth: 0.25, Yields: share, Ticket: 9, Outlook: model.Outlook{Frees: [4]time.Duration{0, time.Second, time.Hour, model.Forever}, Reserved: true, Beside: 2, Opening: opens}, OwnerGPUs: 1, Disk: 4, Averages: [3]float32{1, 2, 3}, Closed: model.Refusal{Reason: model.Paused, Text: "is paused"}},
			Holdings: []model.Holding{{Home: "other", Resources: share}},
		},
		Outcomes: []model.Outcome{{
			Assignment: model.Assignment{N: 1, Task: 2, Try: 3}, Ending: model.Signalled, Code: 137, Text: "é", Ran: 1, CPU: 2, PeakMemory: 3,
			Changes: blob, Stdout: blob, Stderr: blob, Remote: true, Dismissed: true, Listened: true, Skipped: 9,
		}},
	}
)

func sample(t testing.TB) []byte {
	data, err := proto.Marshal(&pb.Envelope{Orders: []*pb.Order{FromOrder(&order)}, Reports: []*pb.Report{FromReport(&report)}})
	if err != nil {
		t.Fatal(err)
	}
	return data
}

var opens = model.Opening{Latest: model.Forever, Expected: time.Minute, Stuck: true, Never: true}

func TestRoundTrip(t *testing.T) {
	var e pb.Envelope
	if err := proto.Unmarshal(sample(t), &e); err != nil {
		t.Fatal(err)
	}
	if got := Order(sender, e.GetOrders()[0]); !reflect.DeepEqual(got, order) {
		t.Errorf("got  %+v %+v\nwant %+v %+v", got, got.Ask.Job, order, order.Ask.Job)
	}
	if got := Report(sender, sender.ID, e.GetReports()[0]); !reflect.DeepEqual(got, report) {
		t.Errorf("got  %+v\nwant %+v", got, report)
	}
}

func printable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl) && utf8.RuneCountInString(text) <= maxText+3
}

func TestText(t *testing.T) {
	for _, text := range []string{"\x1b[2J\n", "\xff", "\u009b", "x" + strings.Repeat("é", maxText)} {
		if got := Text(text); !printable(got) {
			t.Errorf("%.20q gives %.20q", text, got)
		}
	}
}

// Whatever another node sends, what is decoded is within bounds.
func FuzzEnvelope(f *testing.F) {
	f.Add(sample(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		var e pb.Envelope
		if proto.Unmarshal(data, &e) != nil {
			return
		}
		for _, m := range e.GetOrders() {
			o := Order(sender, m)
			if o.Claim.Home != sender.ID || len(o.Add) > 2*model.MaxAttempts {
				t.Errorf("order %+v", o)
			}
			if o.Ask == nil {
				continue
			}
			if j := o.Ask.Job; !(o.Ask.Believed >= 0) || j.User.Owner != sender.Owner || j.Needs.CPUs == 0 || j.Needs.Memory < 0 || j.Command.Time < 0 {
				t.Errorf("ask %+v for %+v", o.Ask, j)
			}
		}
		for _, m := range e.GetReports() {
			r := Report(sender, "home", m)
			if r.Phase > model.Gone || !printable(r.Refusal.Text) {
				t.Errorf("report %+v", r)
			}
			if ad := r.Correction; ad != nil && (ad.Node != sender.ID || !(ad.Power >= 0) || !(ad.Owner >= 0) || ad.Lent.CPUs < 0) {
				t.Errorf("ad %+v", ad)
			}
			for _, o := range r.Outcomes {
				if o.Code < 0 || o.Code > 255 || o.Ending > model.LastEnding || o.Changes.Size < 0 || o.Ran < 0 || !printable(o.Text) {
					t.Errorf("outcome %+v", o)
				}
			}
		}
	})
}
