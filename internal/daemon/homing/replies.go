package homing

import (
	"fmt"
	"sync"

	"github.com/lullpool/lull/internal/files"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Replies is the way to a waiting `lull submit`.
type Replies struct {
	mu     sync.Mutex
	stream pb.Work_SubmitServer
}

// NewReplies returns the way to the client behind stream.
func NewReplies(stream pb.Work_SubmitServer) *Replies { return &Replies{stream: stream} }

func (c *Replies) send(out *pb.RunOutput) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.stream.Send(out)
}

// Notice sends a line for stderr.
func (c *Replies) Notice(format string, args ...any) {
	c.send(&pb.RunOutput{Body: &pb.RunOutput_Notice{Notice: wire.Text(fmt.Sprintf(format, args...))}})
}

// Progress returns a Progress that shows a long step.
func (c *Replies) Progress(doing string) files.Progress {
	return Throttled(doing, func(p *pb.Progress) { c.send(&pb.RunOutput{Body: &pb.RunOutput_Progress{Progress: p}}) })
}
