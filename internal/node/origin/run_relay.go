package origin

import (
	"context"
	"io"
	"os"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/lullpool/lull/internal/node/local"
	"github.com/lullpool/lull/internal/node/resumable"
	"github.com/lullpool/lull/internal/pipes"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/codec"
	"github.com/lullpool/lull/internal/wire/pb"
)

// relay joins a host's frames to the client: the three streams go by the client's
// pipes, and all other frames by its call.
type relay struct {
	link    *resumable.Stream
	client  *local.Replies
	pipes   [3]*os.File
	outputs [2]io.Writer // the last two of those, or a way to share them
	credits chan int     // holds the sum that is not yet used
	here    bool         // the task is on this machine's own network
	writing atomic.Int64 // since when it has been writing to the client, in Unix nanoseconds, or 0
}

func (c *runCall) newRelay(ctx context.Context) *relay {
	return &relay{link: resumable.New(ctx), client: c.client, pipes: c.pipes, outputs: [2]io.Writer{c.pipes[1], c.pipes[2]}, credits: make(chan int, 1)}
}

// The fields of a Frame that carry stdout and stderr.
const stdoutField, stderrField = 7, 8

// fromHost passes frames on until the last, and returns io.EOF then. With input it also sends the client's, once the task has started.
// exit is that of a command of `lull exec`.
func (r *relay) fromHost(input bool) (exit *pb.Outcome, err error) {
	in := codec.Borrowed{Fields: []protowire.Number{stdoutField, stderrField}}
	defer in.Release()
	for written, started := 0, false; ; {
		frame := &pb.Frame{}
		in.Message = frame
		if err := r.link.Recv(&in); err != nil {
			return nil, err
		}
		if !started {
			started = true
			r.client.Send(&pb.RunOutput{Body: &pb.RunOutput_Frame{Frame: frame}, Here: r.here})
			if input {
				go r.feed()
			}
		}
		switch {
		case in.Field != 0:
			stream := in.Field - stdoutField
			if written < wire.Chunk {
				if written += len(in.Data); written >= wire.Chunk {
					pipes.Widen(r.pipes[1+stream])
				}
			}
			r.writing.Store(time.Now().UnixNano())
			_, _ = r.outputs[stream].Write(in.Data) // if nobody reads, the client tells the host
			r.writing.Store(0)
		case frame.GetCredit() > 0:
			r.grant(int(frame.GetCredit()))
		case frame.GetExit() != nil:
			return frame.GetExit(), nil
		default:
			r.client.Send(&pb.RunOutput{Body: &pb.RunOutput_Frame{Frame: frame}})
		}
	}
}

func (r *relay) grant(credit int) {
	select {
	case unused := <-r.credits:
		credit += unused
	default:
	}
	r.credits <- credit
}

// feed sends the client's input against the host's credit.
func (r *relay) feed() {
	reader := pipes.Reader{From: r.pipes[0]}
	for credit := 0; ; {
		for credit < wire.Chunk {
			select {
			case more := <-r.credits:
				credit += more
			case <-r.link.Context().Done():
				return
			}
		}
		data, err := reader.Next()
		if len(data) > 0 {
			credit -= wire.Cost(len(data))
			r.link.Send(&pb.Frame{Body: &pb.Frame_Stdin{Stdin: data}})
		}
		if err != nil {
			r.link.Send(&pb.Frame{Body: &pb.Frame_StdinEnd{StdinEnd: &pb.Empty{}}})
			return
		}
	}
}
