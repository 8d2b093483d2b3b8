package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/peeruser"
	"github.com/lullpool/lull/internal/statedir"
	"github.com/lullpool/lull/internal/wire/pb"
)

// forwarder is a local port that forwards to a service, or to a port of a run.
type forwarder struct {
	dir    statedir.Dir
	name   string
	port   uint32 // with it, name is the run's ID
	hints  map[string]string
	anyone bool // may connect, and not only this user

	mu     sync.Mutex
	said   string
	saidAt time.Time
}

func connectCommand() *cobra.Command {
	var (
		fw     forwarder
		listen = "127.0.0.1:0"
		facts  map[string]string
	)
	command := &cobra.Command{
		Use:   "connect NAME [--listen HOST:PORT]",
		Short: "Open a local port that leads to a service",
		Long: `Open a local port that leads to a service, print its address, and stay.

The first connection starts the service. The port admits only your own programs
on this machine, unless you give --anyone.`,
		Example: `  lull connect /lab/wiki --listen 127.0.0.1:8080
  lull connect /models --fact kind=llm --hint size=large`,
		Args: cobra.MaximumNArgs(1),
		PreRunE: func(_ *cobra.Command, args []string) (err error) {
			if len(args) == 0 && facts == nil {
				return usage("give a service's name, or --fact")
			}
			if !strings.Contains(listen, ":") {
				listen = "127.0.0.1:" + listen
			}
			if fw.name, err = model.ParseName(append(args, "/")[0]); err != nil {
				return usageError{err}
			}
			return nil
		},
		RunE: connected(client.Ensure, func(ctx context.Context, c *client.Client, _ []string) error {
			if err := fw.choose(ctx, c, facts); err != nil {
				return err
			}
			listener, err := net.Listen("tcp", listen)
			if err != nil {
				return fmt.Errorf("%w; choose another --listen, as in 127.0.0.1:8080", err)
			}
			fmt.Println(listener.Addr())
			if !fw.anyone && !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
				notice("the port admits only you, and only from this machine; add --anyone to let others connect as you")
			}
			fw.dir = c.Dir
			return fw.serve(ctx, listener.(*net.TCPListener))
		}),
	}
	f := command.Flags()
	flagOf(f, &listen, nonEmpty, "listen", "HOST:PORT", "where to listen (default a free port on 127.0.0.1)")
	f.BoolVar(&fw.anyone, "anyone", false, "let whoever can reach the port connect as you")
	factsFlag(f, &facts, "fact", "choose, of the services under NAME, one that has this fact")
	factsFlag(f, &fw.hints, "hint", "tell the service's mapper this, if your connection starts it")
	return command
}

// choose settles which service it is, and refuses now one that could never be reached.
func (fw *forwarder) choose(ctx context.Context, c *client.Client, facts map[string]string) error {
	var chosen describe.Service
	if facts == nil {
		named, _, err := c.Resolve(ctx, fw.name)
		chosen = describe.ServiceOf(named)
		if err != nil {
			return err
		} else if !named.GetService() {
			return fmt.Errorf("%s is not a service; `lull service ls` lists them", fw.name)
		}
	} else {
		found, err := findServices(ctx, c, fw.name, facts)
		if err != nil {
			return err
		} else if len(found) == 0 {
			return fmt.Errorf("no service under %s has %s; `lull service ls` shows their facts", fw.name, pairs(facts))
		}
		fitness := func(s describe.Service) int { return 2*count(s.Allowed) + count(s.State == "running") }
		chosen = slices.MaxFunc(found, func(a, b describe.Service) int { return fitness(a) - fitness(b) })
		notice("chose %s", chosen.Name)
	}
	fw.name = chosen.Name
	if !chosen.Allowed {
		return fmt.Errorf("you are not allowed to connect to %s; its user, %s, decides that with --allow", fw.name, chosen.User)
	}
	return nil
}

func count(is bool) int {
	if is {
		return 1
	}
	return 0
}

func (fw *forwarder) serve(ctx context.Context, listener *net.TCPListener) error {
	for {
		conn, err := listener.AcceptTCP()
		if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
			fw.say("connections are waiting, as there are too many open files; raise ulimit -n")
			time.Sleep(100 * time.Millisecond)
			continue
		} else if err != nil {
			return err
		}
		go func() {
			if err := fw.admit(conn); err != nil {
				fw.say(err.Error())
			} else if err := fw.pass(ctx, conn); err != nil {
				fw.say(client.Explain(err).Error())
			}
		}()
	}
}

// admit resets a connection that may be someone else's, since the node would take it for this user's.
func (fw *forwarder) admit(conn *net.TCPConn) error {
	if fw.anyone {
		return nil
	}
	err := peeruser.Check(conn)
	if err == nil {
		return nil
	}
	_ = conn.SetLinger(0) // fails only once it is closed
	conn.Close()
	if fw.port != 0 {
		return fmt.Errorf("refused a connection, as %w", err)
	}
	return fmt.Errorf("refused a connection, as %w; others can run their own `lull connect`, or add --anyone to let them connect as you", err)
}

// pass hands a connection to the node. Each dials the node anew, so the port outlasts a restart of the node.
func (fw *forwarder) pass(ctx context.Context, conn *net.TCPConn) error {
	c, err := client.Ensure(fw.dir)
	if err != nil {
		conn.Close()
		return err
	}
	defer c.Close()
	socket, err := conn.File()
	conn.Close()
	if err != nil {
		return err
	}
	at, wait, err := c.Connect(ctx, &pb.Call{Name: fw.name, Hints: fw.hints, Port: fw.port}, socket)
	if err != nil {
		return err
	}
	if less := client.Shortfall(at); less != "" {
		fw.say(fw.name + ": " + less)
	}
	wait()
	return nil
}

// say prints a notice once, however many connections cause it.
func (fw *forwarder) say(line string) {
	fw.mu.Lock()
	defer fw.mu.Unlock()
	if line != fw.said || time.Since(fw.saidAt) > time.Minute {
		notice("%s", line)
	}
	fw.said, fw.saidAt = line, time.Now()
}
