package host

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/codec"
	"github.com/lullpool/lull/internal/wire/pb"
)

const (
	// scriptGrace is how long a script that is requeued, or has cancelled itself, has between TERM and KILL.
	scriptGrace = 2 * time.Second
	// scriptConnections is how many of a script's commands its host listens to at once. More wait.
	scriptConnections = 256
	// callsAtOnce is how many of their calls it takes at once.
	callsAtOnce = 8
)

// script serves one attempt of a Slurm script, on a socket in its sandbox. A nil one does nothing.
type script struct {
	pb.UnimplementedLauncherServer
	c       *claim
	as      model.Assignment
	began   time.Time
	server  *grpc.Server
	listens atomic.Bool
	signals chan *pb.Signal // for its launcher

	unfinished atomic.Bool // it has asked in vain to be requeued, so its work is not done

	turns   chan struct{} // bounds the calls that are read and passed on
	outputs outputs
	sharing sync.Mutex
	shared  map[string]model.Entry // what has been delivered for the jobs that it has submitted

	mu      sync.Mutex
	verdict model.Ending // Requeued or Aborted, whatever its exit code; else Exited
	closed  bool
}

// serveScript returns nil unless the task is a script's.
func (c *claim) serveScript(as model.Assignment) (*script, error) {
	if c.Job.Command.Script == nil || c.Job.Attached {
		return nil, nil
	}
	listener, err := c.runner.ListenInTools()
	if err != nil {
		return nil, err
	}
	s := &script{c: c, as: as, signals: make(chan *pb.Signal, 16), turns: make(chan struct{}, callsAtOnce), began: time.Now()}
	s.server = grpc.NewServer(codec.ServerOptions(grpc.MaxConcurrentStreams(2), grpc.MaxHeaderListSize(16<<10), grpc.WaitForHandlers(true),
		grpc.ConnectionTimeout(5*time.Second), grpc.UnknownServiceHandler(s.call), grpc.StreamInterceptor(s.oneListener),
		grpc.StaticStreamWindowSize(64<<10), grpc.StaticConnWindowSize(64<<10), grpc.MaxRecvMsgSize(wire.MaxLocalMessage))...)
	pb.RegisterLauncherServer(s.server, s)
	go func() { _ = s.server.Serve(netutil.LimitListener(listener, scriptConnections)) }() // until close
	c.mu.Lock()
	defer c.mu.Unlock()
	c.script = s
	return s, nil
}

// leads reports whether this task runs the script. A gang's others run only its steps.
func (s *script) leads() bool { return !s.c.Job.Gang.Enabled() || s.as.Task == 0 }

// close is for when the script has ended. It returns its verdict.
func (s *script) close() model.Ending {
	if s == nil {
		return model.Exited
	}
	s.server.Stop()
	s.outputs.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return s.verdict
}

// oneListener leaves Listen to the launcher, which calls before the script starts.
func (s *script) oneListener(server any, stream grpc.ServerStream, call *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	if call.FullMethod == pb.Launcher_Listen_FullMethodName && s.listens.Swap(true) {
		return status.Error(codes.AlreadyExists, "the script's launcher is listening already")
	}
	return handle(server, stream)
}

// Listen implements pb.LauncherServer.
func (s *script) Listen(r *pb.Listener, call pb.Launcher_ListenServer) error {
	s.watch(r.GetOutputs())
	for signal := new(pb.Signal); ; {
		if err := call.Send(signal); err != nil {
			return err
		}
		select {
		case signal = <-s.signals:
		case <-call.Context().Done():
			return nil
		}
	}
}

func (s *script) sender() *pb.Sender {
	return &pb.Sender{Job: string(s.c.Job.ID), LeaseId: uint64(s.c.LeaseID), Attempt: s.as.N}
}

func (s *script) home() pb.ScriptsClient {
	return pb.NewScriptsClient(s.c.s.Pool.Conn(s.c.home(), rpc.Bulk))
}

// end settles how the attempt ends, and then stops it. So nothing that the script does next can make it a success.
func (s *script) end(verdict model.Ending) error {
	if verdict == model.Requeued {
		if err := s.c.Job.CheckRequeue(); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errNotRunning
	}
	if s.verdict == model.Exited {
		if _, process, _ := s.c.parts(); process != nil { // the script may be quicker than the news of its start
			process.Signal(unix.SIGTERM)
		}
		time.AfterFunc(scriptGrace, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if !s.closed {
				s.c.kill(true)
			}
		})
	}
	s.verdict = max(s.verdict, verdict) // a cancellation stands
	return nil
}

// overrule gives an outcome the ending that was settled before the script had ended.
func (c *claim) overrule(o *model.Outcome, verdict model.Ending) {
	o.Ending, o.Code, o.Text = verdict, model.CodeLull, "the task was "+verdict.String()
	o.Saved = verdict == model.Requeued && c.Job.RequeuesByCheckpoint()
}

// Interrupt signals or requeues a task for its home.
func (s *Service) Interrupt(ctx context.Context, r *pb.Interruption) error {
	in, leave, err := s.enter(ctx, r.GetLeaseId(), r.GetAttempt())
	if err != nil {
		return err
	}
	defer leave()
	in.mu.Lock()
	script := in.script
	in.mu.Unlock()
	signal := r.GetSignal()
	switch number := unix.SignalNum(signal.GetName()); {
	case script != nil && script.as.N != r.GetAttempt(), script == nil && signal == nil:
		return errNotRunning
	case signal == nil:
		return script.end(model.Requeued)
	case number == 0:
		return fmt.Errorf("%q is no signal on %s; give one by its name, such as USR1", wire.Text(signal.GetName()), s.Pool.Self().Name)
	case script == nil:
		in.process.Signal(number)
		return nil
	}
	select {
	case script.signals <- signal:
		return nil
	default:
		return status.Error(codes.ResourceExhausted, "the script has yet to take its earlier signals; try again later")
	}
}
