package homing

import (
	"fmt"
	"sync"
	"time"

	"github.com/lullpool/lull/internal/files"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// client is the way to a waiting `lull run`. If it has gone, its call's
// context says so, which makes the errors of sending of no interest.
type client struct {
	mu     sync.Mutex
	stream pb.Work_RunServer
}

func (c *client) send(out *pb.RunOutput) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.stream.Send(out)
}

func (c *client) notice(format string, args ...any) {
	c.send(&pb.RunOutput{Body: &pb.RunOutput_Notice{Notice: wire.Text(fmt.Sprintf(format, args...))}})
}

func (c *client) progress(doing string) files.Progress {
	return Throttled(doing, func(p *pb.Progress) { c.send(&pb.RunOutput{Body: &pb.RunOutput_Progress{Progress: p}}) })
}

// Throttled returns a Progress that is silent for a short step, and shows a
// long one a few times a second, and its end.
func Throttled(doing string, show func(*pb.Progress)) files.Progress {
	var mu sync.Mutex
	next, shown := time.Now().Add(500*time.Millisecond), false
	return func(done, total int64) {
		mu.Lock()
		defer mu.Unlock()
		if now := time.Now(); now.After(next) || shown && done >= total {
			next, shown = now.Add(200*time.Millisecond), done < total
			show(&pb.Progress{Doing: doing, Done: done, Total: total})
		}
	}
}
