package web

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// How much of the end of a log is shown, alone and among others.
const (
	logTail   = 64 << 10
	shortTail = 4 << 10
)

type logEnd struct {
	Task    int64  `json:"task"`
	Text    string `json:"text"`
	Skipped int64  `json:"skipped"` // bytes before it
}

func readEnd(ctx context.Context, c *client.Client, job *pb.JobRef, task int64, name string, most int) (logEnd, error) {
	var (
		data    []byte
		skipped int64
	)
	stream, err := c.Jobs().Logs(ctx, &pb.LogsRequest{Job: job, Index: &task, Stderr: name == "stderr", Tail: uint32(most)})
	err = wire.Receive(stream, err, func(text *pb.Text) error {
		data = append(data, text.GetData()...)
		extra := max(len(data)-most, 0)
		data, skipped = data[extra:], skipped+text.GetSkipped()+int64(extra)
		return nil
	})
	return logEnd{task, string(data), skipped}, err
}

func tail(ctx context.Context, c *client.Client, r request) (logEnd, error) {
	index, err := r.task()
	if err != nil {
		return logEnd{}, err
	} else if index == nil {
		return logEnd{}, badRequest{errors.New("give task=INDEX, and perhaps stream=stdout or stream=stderr")}
	}
	name, err := r.choice("stream", "stdout", "stderr")
	if err != nil {
		return logEnd{}, err
	}
	return readEnd(ctx, c, r.job(), *index, name, logTail)
}

type logList struct {
	Logs []logEnd `json:"logs"`
	paging
}

// tails reads the end of each log on one page of tasks. One stream of all the logs
// would cost as much as the job is large, and a talkative task would crowd out the rest.
func tails(ctx context.Context, c *client.Client, r request) (logList, error) {
	name, err := r.choice("stream", "stdout", "stderr")
	if err != nil {
		return logList{}, err
	}
	page, err := tasks(ctx, c, r)
	if err != nil {
		return logList{}, err
	}
	begun := slices.DeleteFunc(page.Tasks, func(t describe.Task) bool { return t.State == model.Queued.String() })
	logs, failures := make([]logEnd, len(begun)), make([]error, len(begun))
	var calls sync.WaitGroup
	for i, t := range begun {
		calls.Go(func() { logs[i], failures[i] = readEnd(ctx, c, r.job(), t.Index, name, shortTail) })
	}
	calls.Wait()
	return logList{logs, page.paging}, cmp.Or(failures...)
}
