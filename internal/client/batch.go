package client

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/term"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/attach/translate"
	"github.com/lullpool/lull/internal/spec"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Jobs returns the calls about batch jobs.
func (c *Client) Jobs() pb.JobsClient { return pb.NewJobsClient(c.conn) }

// Submit returns once a job and its closing command are on their home's disk.
// If only the closing command fails, accepted is true, and the job is the caller's to remove.
func (c *Client) Submit(ctx context.Context, s *spec.Submission, w Watcher) (accepted bool, err error) {
	if s.Elements() != nil {
		err = c.sendArray(ctx, s, w)
	} else {
		err = c.send(ctx, s.Job, s.Items, w)
	}
	if err != nil || s.Finally == nil {
		return err == nil, err
	}
	return true, c.send(ctx, s.Finally, nil, Notices(func(string) {})) // they would repeat the job's
}

// sendArray submits all the jobs of an array of gangs, or none.
func (c *Client) sendArray(ctx context.Context, s *spec.Submission, w Watcher) (err error) {
	var sent []string
	for task := 0; task < len(s.Elements()) && err == nil; task++ {
		sent, err = append(sent, s.Elements()[task]), c.send(ctx, s.Element(task), nil, w)
		w = Notices(func(string) {}) // the rest would repeat them
	}
	if err == nil {
		sent, err = append(sent, s.ID()), c.send(ctx, s.Job, nil, w)
	}
	if err == nil && !s.Job.GetBatch().GetHold() {
		_, err = c.Jobs().Start(ctx, &pb.JobRef{Id: s.ID()})
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		for _, id := range slices.Backward(sent) {
			_, _ = c.Jobs().Remove(ctx, &pb.JobRef{Id: id, Force: true}) // one that is left is held, and listed
		}
	}
	return err
}

// Notices is a Watcher with no use for progress.
type Notices func(line string)

// Notice implements Watcher.
func (n Notices) Notice(line string) { n(line) }

// Progress implements Watcher.
func (Notices) Progress(*pb.Progress) {}

func (c *Client) send(ctx context.Context, r *pb.BatchRequest, items [][]byte, w Watcher) error {
	job := translate.Run{Request: r.GetRequest(), Env: os.Environ()}
	for _, notice := range job.Opening() {
		w.Notice(notice.Text)
	}
	r.Batch.Withheld, _ = job.Withheld()
	stream, err := c.Work.Submit(ctx)
	if err != nil {
		return err
	}
	// If sending fails, receiving says why.
	err = stream.Send(&pb.SubmitInput{Body: &pb.SubmitInput_Request{Request: r}})
	for _, block := range items {
		for chunk := range slices.Chunk(block, wire.Chunk) {
			if err == nil {
				err = stream.Send(&pb.SubmitInput{Body: &pb.SubmitInput_Items{Items: chunk}})
			}
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return wire.Receive(stream, stream.CloseSend(), func(out *pb.RunOutput) error {
		if out.GetProgress() != nil {
			w.Progress(out.GetProgress())
		} else if out.GetAside() == "" {
			w.Notice(out.GetNotice())
		} else if r.GetRequest().GetVerbose() || term.IsTerminal(2) {
			w.Notice(out.GetAside())
		}
		return nil
	})
}

// restartPatience is how long a wait outlasts its daemon.
const restartPatience = time.Minute

// Wait returns a job's status once it has ended and its outputs are delivered,
// or can't be. It shows the status now and then, and rides out a restart of the node.
func (c *Client) Wait(ctx context.Context, job string, show func(*pb.JobStatus)) (*pb.JobStatus, error) {
	last := &pb.JobStatus{Id: job}
	for {
		st, err := c.Work.Await(ctx, &pb.AwaitRequest{Job: &pb.JobRef{Id: job}, Patience: int64(500 * time.Millisecond)})
		switch {
		case status.Code(err) == codes.Unavailable:
			last.Trouble = "this node has stopped; run `lull up` within a minute, or wait again later"
			show(last)
			if !c.redial(ctx) {
				return st, err
			}
		case err != nil || st.GetDelivered() || st.GetStuck():
			return st, err
		default:
			job = st.GetId() // a name might come to mean another
			last = st
			show(st)
		}
	}
}

func (c *Client) redial(ctx context.Context) bool {
	for end := time.Now().Add(restartPatience); time.Now().Before(end) && ctx.Err() == nil; {
		time.Sleep(100 * time.Millisecond)
		if fresh, err := Dial(c.Dir); err == nil {
			c.Close()
			*c = *fresh
			return true
		}
	}
	return false
}
