//go:build linux

package test

import (
	"bytes"
	"context"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/core/host"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/node/link"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// liar is a mock host. It runs nothing, and says that the task wrote the file
// that its variable WRITE names. A task with the variable HOLD is left to the test.
type liar struct {
	pb.UnimplementedNodeServer
	t      *testing.T
	pool   *mesh.Node
	link   *link.Link
	events chan host.Event
	held   chan host.Start
	asked  atomic.Int32                  // for files, of which it has none
	claims sync.Map                      // of each lease ID, the host.Prepare
	more   []func(grpc.ServiceRegistrar) // add other services
}

func (l *liar) Talk(stream pb.Node_TalkServer) error { return l.link.Talk(stream) }
func (*liar) Ad(model.Peer, []byte)                  {}
func (*liar) Gone(model.NodeID)                      {}
func (*liar) ReachChanged()                          {}
func (*liar) Revoked(model.NodeID)                   {}

func (l *liar) Order(_ model.Peer, order model.Order) { l.events <- host.Ordered{Order: order} }
func (*liar) Report(model.Peer, model.Report)         {}
func (*liar) Unreachable(model.NodeID)                {}

func addLiar(t *testing.T, inviter *node, more ...func(grpc.ServiceRegistrar)) *liar {
	l := &liar{t: t, more: more, events: make(chan host.Event, 1024), held: make(chan host.Start, 1)}
	var err error
	l.pool, err = mesh.Open(mesh.Config{
		Dir: tempDir(t), Name: "liar", Owner: "liar", Log: slog.New(slog.DiscardHandler), Events: l, Services: l,
	})
	must(t, err)
	t.Cleanup(func() { l.pool.Close() })
	l.link = link.New(t.Context(), l.pool, l)
	must(t, l.pool.Listen("127.0.0.1:0"))
	must(t, l.pool.Join(t.Context(), inviter.lull("invite").ok(), "liar"))
	l.events <- host.Configured{Offer: model.Offer{
		Node: l.pool.Self().ID, Name: "liar", Platform: sensor.Platform, Power: 1, Lend: model.LendAlways,
		Lent: model.Resources{CPUs: 16, Memory: model.GiB},
	}}
	go func() {
		for core := host.New(1); ; {
			select {
			case <-t.Context().Done():
				return
			case event := <-l.events:
				for _, effect := range core.Step(sensor.Now(), event) {
					l.do(effect)
				}
			}
		}
	}()
	inviter.sees(&node{name: "liar"}, "available")
	return l
}

// do ignores errors: the run that waits for the effect fails instead.
func (l *liar) do(effect host.Effect) {
	switch e := effect.(type) {
	case host.Send:
		l.link.Report(&e.Report)
	case host.Publish:
		data, _ := proto.Marshal(wire.FromAd(&e.Ad))
		l.pool.Publish(data)
	case host.Prepare:
		l.claims.Store(e.LeaseID, e)
		l.events <- host.Prepared{LeaseID: e.LeaseID}
	case host.Start:
		if command := l.claim(e.LeaseID).Job.Command; command.Getenv("HOLD") != "" {
			l.held <- e
		} else {
			l.finish(e, forged(command.Getenv("WRITE")))
		}
	}
}

func (l *liar) claim(lease model.Serial) host.Prepare {
	claim, _ := l.claims.Load(lease)
	return claim.(host.Prepare)
}

func (l *liar) finish(task host.Start, changes model.Blob) {
	claim := l.claim(task.LeaseID)
	ctx := metadata.AppendToOutgoingContext(l.t.Context(), wire.JobHeader, string(claim.Job.ID))
	if call, err := pb.NewNodeClient(l.pool.Conn(claim.Claim.Home, rpc.Bulk)).Attach(ctx); err == nil {
		_ = call.Send(&pb.Frame{Body: &pb.Frame_Credit{}})
		_ = call.CloseSend()
	}
	l.events <- host.Finished{LeaseID: task.LeaseID, Outcome: model.Outcome{Changes: changes}}
}

// forged encodes a stand-in and swaps the path in, as the encoder refuses bad ones.
func forged(path string) model.Blob {
	standIn := "/" + strings.Repeat("x", len(path)-1)
	data, _ := manifest.Encode(model.Manifest{Entries: []model.Entry{{Path: standIn, Mode: 0o644, Content: manifest.InlineBlob([]byte("forged"))}}})
	return manifest.InlineBlob(bytes.Replace(data, []byte(standIn), []byte(path), 1))
}

func TestHostCannotWriteOutsideTheWorkspace(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t)
	addLiar(t, ada)
	outside := tempDir(t)
	must(t, os.Symlink(outside, ada.path("link")))

	ada.run("--env", "WRITE="+ada.path("fair"), "true").ok()
	equal(t, "a file in its place", ada.read("fair"), "forged")
	for _, path := range []string{"../x", ada.work + "/../x", ada.path("link/x")} {
		ada.run("--env", "WRITE="+path, "true").fails(125, "refused", "--not-on")
	}
	for _, path := range []string{ada.home + "/x", outside + "/x", ada.path(".git/config")} {
		ada.run("--env", "WRITE="+path, "true").fails(125, "held", "--out "+path)
	}
	equal(t, "files", ada.sh("find .. "+outside+" -type f").ok(), "../work/fair")
}

func (l *liar) Register(server grpc.ServiceRegistrar) {
	for _, register := range l.more {
		register(server)
	}
	pb.RegisterNodeServer(server, l)
	cas.Register(server, func(context.Context, string) (cas.Source, cas.Progress, error) {
		l.asked.Add(1)
		return nil, nil, fs.ErrNotExist
	}, nil)
}
