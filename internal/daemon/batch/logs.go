package batch

import (
	"bufio"
	"context"
	"io"
	"time"

	"github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/rpc"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

const (
	followInterval = 200 * time.Millisecond
	peekPatience   = 3 * time.Second
)

// logWriter writes a job's logs in order, and remembers how much it has written
// of a task that is still running.
type logWriter struct {
	*bufio.Writer
	s      *Service
	stderr bool
	resume bool // an attempt's stream goes on from the last one's
	try    int
	offset int64
}

type textStream struct{ pb.Jobs_LogsServer }

func (t textStream) Write(data []byte) (int, error) { return len(data), t.Send(&pb.Text{Data: data}) }

// Logs implements pb.JobsServer.
func (s *Service) Logs(r *pb.LogsRequest, stream pb.Jobs_LogsServer) error {
	ctx := stream.Context()
	j, err := s.authorised(ctx, r.GetJob())
	if err != nil {
		return err
	}
	if j.Service {
		return s.serviceLogs(&j, r, stream)
	}
	first, end := 0, j.Tasks
	b, _, err := s.Store.Spec(j.Key)
	if err != nil {
		return err
	}
	command := wire.Command(b.GetJob().GetCommand())
	if r.Index != nil {
		if first, err = position(&j, command.Array, r.GetIndex()); err != nil {
			return err
		}
		end = first + 1
	}
	w := &logWriter{Writer: bufio.NewWriterSize(textStream{stream}, wire.Chunk), s: s, stderr: r.GetStderr(), resume: command.Checkpoint.Enabled()}
	for first < end {
		tasks, err := s.tasks(j, first, end)
		if err != nil {
			return err
		}
		for ; len(tasks) > 0; tasks, first = tasks[1:], first+1 {
			open := r.GetFollow() && !tasks[0].State.Final()
			if r.GetTail() > 0 && r.Index != nil && !r.GetFollow() {
				if done, err := w.skipToTail(ctx, &tasks[0], r.GetTail(), stream); done || err != nil {
					return err
				}
			}
			if err := w.write(ctx, &tasks[0], open); err != nil {
				return err
			} else if open {
				break
			}
			w.try, w.offset = 0, 0
		}
		if len(tasks) > 0 {
			if err := w.Flush(); err != nil {
				return err
			}
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(followInterval):
			}
			if j, err = s.Store.Job(j.ID); err != nil {
				return err
			} else if r.Index == nil {
				end = j.Tasks // an elastic group may have grown
			}
		}
	}
	return w.Flush()
}

// write goes on with one task's stream. An open task will be looked at again.
func (w *logWriter) write(ctx context.Context, t *task, open bool) error {
	if t.attempt == nil && open {
		return nil
	}
	if t.Tries != w.try {
		w.try, w.offset = t.Tries, min(w.offset, w.inherited(t))
	}
	if t.attempt != nil {
		w.offset += w.s.peek(ctx, w, *t.attempt, w.stderr, w.offset)
		return nil
	}
	blob := w.stored(t)
	if w.offset >= blob.Size {
		return nil
	}
	log, err := w.s.Contents.Read(blob)
	if err != nil {
		return err
	}
	defer log.Close()
	if _, err = log.Seek(w.offset, io.SeekStart); err == nil {
		// Hiding the fast paths keeps each message within the buffer's size.
		_, err = io.Copy(struct{ io.Writer }{w}, struct{ io.Reader }{log})
	}
	return err
}

func (w *logWriter) stored(t *task) model.Blob {
	if w.stderr {
		return t.Outcome.Stderr
	}
	return t.Outcome.Stdout
}

// skipToTail leaves only the end of a task's stream to be written, unless it is done because it has sent that.
func (w *logWriter) skipToTail(ctx context.Context, t *task, tail uint32, stream pb.Jobs_LogsServer) (done bool, err error) {
	if r := t.attempt; r != nil {
		ctx, cancel := context.WithTimeout(ctx, peekPatience)
		defer cancel()
		text, _ := pb.NewNodeClient(w.s.pool.Conn(r.Host, rpc.Bulk)).Peek(ctx, &pb.PeekRequest{Grant: uint64(r.Grant), Attempt: r.N, Stderr: w.stderr, Tail: tail})
		if len(text.GetData()) > int(tail) { // an older host, which can only start at the beginning
			return false, nil
		}
		return true, stream.Send(&pb.Text{Data: text.GetData(), Skipped: text.GetSkipped()})
	}
	w.try, w.offset = t.Tries, max(w.stored(t).Size-int64(tail), 0)
	return false, stream.Send(&pb.Text{Skipped: w.offset})
}

// inherited returns how much of an attempt's stream is a copy of the last one's.
func (w *logWriter) inherited(t *task) int64 {
	switch {
	case w.resume && t.attempt == nil: // it came and went unseen
		return w.offset
	case t.attempt == nil || t.attempt.Resume == nil:
		return 0
	case w.stderr:
		return t.attempt.Resume.Stderr.Size
	}
	return t.attempt.Resume.Stdout.Size
}

// peek copies what a running task has written from offset on, and returns how
// much that was. A host that doesn't answer has nothing to show.
func (s *Service) peek(ctx context.Context, to io.Writer, r home.Running, stderr bool, offset int64) (n int64) {
	ctx, cancel := context.WithTimeout(ctx, peekPatience)
	defer cancel()
	host := pb.NewNodeClient(s.pool.Conn(r.Host, rpc.Bulk))
	for offset+n < int64(model.MaxLogHalf) {
		text, _ := host.Peek(ctx, &pb.PeekRequest{Grant: uint64(r.Grant), Attempt: r.N, Stderr: stderr, Offset: offset + n})
		written, err := to.Write(text.GetData())
		if n += int64(written); err != nil || written < wire.Chunk {
			break
		}
	}
	return n
}
