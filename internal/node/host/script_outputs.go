package host

import (
	"context"
	"hash/maphash"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/spec/slurm"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

const (
	// growInterval is how often a script's output files are looked at. A task that is shorter costs no call.
	growInterval = 500 * time.Millisecond
	// growBudget bounds what is sent of one file each time. The task's result has whatever is left.
	growBudget = 4 << 20
	// growPatience is how long the origin has to answer, and lastGrowPatience how long once the task has ended.
	growPatience     = 30 * time.Second
	lastGrowPatience = 2 * time.Second
)

// outputs are a live script's -o and -e files, whose additions its host sends to the origin as they come.
type outputs struct {
	mu   sync.Mutex // for the next two, until stop
	halt func()
	all  []*output
}

// output is one of them. The offsets are in the task's file.
type output struct {
	model.Growth
	start, sent int64
	unsure      []byte       // follows sent, and has had no answer
	tried       bool         // the origin may have done something
	refused     bool         // it will do no more
	sum         maphash.Hash // of the bytes from start to the end of unsure
}

func (o *outputs) stop() {
	o.mu.Lock()
	halt := o.halt
	o.mu.Unlock()
	if halt != nil {
		halt()
	}
}

func (o *outputs) has(path string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.ContainsFunc(o.all, func(f *output) bool { return f.Path == path })
}

// watch starts to send the additions to the files that the launcher has opened.
func (s *script) watch(files []*pb.OutputFile) {
	job := s.c.Job
	if !job.OutputsGrow() || s.c.viewed == nil {
		return
	}
	var all []*output
	patterns := []string{job.Command.Script.Stdout, job.Command.Script.Stderr}
	for i, file := range files[:min(len(files), model.MaxOutputFiles)] {
		f := &output{Growth: model.Growth{Path: string(file.GetPath()), Appends: job.Command.Script.Append}}
		if f.Path == "" || !f.Appends && job.Command.Array.Len() > 1 && !slurm.NamesTask(patterns[i]) { // each task would empty it
			continue
		}
		if seen, ok := s.c.runner.View().Seen(f.Path); ok {
			f.Version = seen.Version
		}
		if f.Appends {
			f.start = max(file.GetSize(), 0)
			f.sent, f.Size = f.start, f.start
		}
		all = append(all, f)
	}
	ctx, cancel := context.WithCancel(s.c.ctx)
	over, end := context.WithCancel(ctx)
	var sending sync.WaitGroup
	s.outputs.mu.Lock()
	defer s.outputs.mu.Unlock()
	s.outputs.all = all
	s.outputs.halt = func() {
		late := time.AfterFunc(lastGrowPatience, cancel) // an answer that is on its way is worth a moment
		defer late.Stop()
		end()
		sending.Wait()
	}
	sending.Go(func() {
		defer cancel()
		for {
			select {
			case <-over.Done():
				return
			case <-time.After(growInterval):
			}
			for _, f := range all {
				s.send(ctx, f)
			}
		}
	})
}

// send brings the origin's file up to date, as far as it can.
func (s *script) send(ctx context.Context, f *output) {
	file, info, err := s.open(f)
	if err != nil {
		return
	}
	defer file.Close()
	f.Mode = uint32(info.Mode().Perm())
	for budget := growBudget; budget > 0 && !f.refused && info.Size() >= f.sent; budget -= wire.Chunk {
		again := f.unsure != nil
		if !again {
			data := make([]byte, min(info.Size()-f.sent, wire.Chunk))
			if _, err := file.ReadAt(data, f.sent); err != nil || len(data) == 0 && f.Begun {
				return
			}
			// If an answer is lost, the addition is looked for among all that has come since the last one. So that must be recent.
			if f.Appends && len(data) > 0 && budget == growBudget && !s.grow(ctx, f, nil, false) {
				return
			}
			f.unsure = data
			_, _ = f.sum.Write(data) // it never fails
		}
		if !s.grow(ctx, f, f.unsure, again) {
			return
		}
		f.sent, f.unsure = f.sent+int64(len(f.unsure)), nil
	}
}

// grow makes one call, and reports whether the origin has the data.
func (s *script) grow(ctx context.Context, f *output, data []byte, again bool) bool {
	ctx, cancel := context.WithTimeout(ctx, growPatience)
	defer cancel()
	grown, err := s.home().Grow(ctx, &pb.RelayedGrowth{Sender: s.sender(), Growth: wire.FromGrowth(f.Growth), Data: data, Again: again})
	if f.tried, f.refused = true, status.Code(err) == codes.FailedPrecondition; err == nil {
		f.Begun, f.Size, f.Version = true, grown.GetSize(), grown.GetVersion()
	}
	return err == nil
}

func (s *script) open(f *output) (*os.File, os.FileInfo, error) {
	file, err := s.c.runner.OpenWritten(f.Path)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err != nil {
		file.Close()
	}
	return file, info, err
}

// finishOutputs is for a script that is closed. It sends the last additions, since the attempt may bring no files home,
// and returns how far each file has come.
func (s *script) finishOutputs(succeeded bool) (grown []model.Growth) {
	if s == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(s.c.ctx, lastGrowPatience)
	defer cancel()
	for _, f := range s.outputs.all {
		if !f.tried && succeeded && (!f.Appends || s.c.Job.Command.HasItems()) { // it comes as any file does
			continue
		}
		rest, intact := s.restOf(f)
		if intact && (f.tried || !succeeded) {
			s.send(ctx, f)
			rest, intact = s.restOf(f)
		}
		g := f.Growth
		switch {
		case intact:
			g.Unsure, g.Rest = int64(len(f.unsure)), rest
		case f.Begun && f.Size == f.sent: // so nobody else has added to it
			g.BackTo = &f.start
		default:
			continue
		}
		grown = append(grown, g)
	}
	return grown
}

// restOf returns how much of a file has not been sent, if it still has all that has been.
func (s *script) restOf(f *output) (rest int64, intact bool) {
	file, info, err := s.open(f)
	if err != nil {
		return 0, false
	}
	defer file.Close()
	f.Mode = uint32(info.Mode().Perm())
	var sum maphash.Hash
	sum.SetSeed(f.sum.Seed())
	end := f.sent + int64(len(f.unsure))
	_, err = io.Copy(&sum, io.NewSectionReader(file, f.start, end-f.start))
	return info.Size() - end, err == nil && info.Size() >= end && sum.Sum64() == f.sum.Sum64()
}
