package lull

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Resources are a share of a host.
type Resources struct {
	CPUs, GPUs int
	Memory     int64
}

func resourcesOf(encoded *pb.Resources) Resources {
	r := wire.Resources(encoded)
	return Resources{CPUs: r.CPUs, GPUs: r.GPUs, Memory: int64(r.Memory)}
}

// Name is what the pool's tree has under a name: a service or a job.
type Name struct {
	Name    string // as /lab/wiki, or /jobs/ID
	Job     string // the ID, which a service has too
	Service bool
	State   string // for a service: asleep, starting or running
	Home    string
	User    string // as USER@OWNER
	Facts   map[string]string

	// Of a service.
	Node            string // where it runs, if it does
	Granted, Wanted Resources
	Allowed         bool // you may connect

	// Only Resolve gives these, as HOST:PORT. Dial needs neither.
	HomeAddress, Address string
}

func nameOf(n *pb.Named) Name {
	return Name{
		Name: n.GetName(), Job: n.GetJob(), Service: n.GetService(), State: n.GetState(), Home: n.GetHome(), User: n.GetUser(), Facts: n.GetFacts(),
		Node: n.GetNode(), Granted: resourcesOf(n.GetGranted()), Wanted: resourcesOf(n.GetWanted()), Allowed: n.GetAllowed(),
	}
}

// Resolve looks a name up. It starts no service.
func (c *Client) Resolve(ctx context.Context, name string) (found Name, err error) {
	err = c.call(ctx, func(ctx context.Context, node *client.Client) error {
		named, addresses, err := node.Resolve(ctx, name)
		found = nameOf(named)
		found.HomeAddress, found.Address = addresses.Home, addresses.Service
		return err
	})
	return found, err
}

// Find lists the names under a prefix, such as "/", that have all those facts.
// A home that doesn't answer is a notice, not an error.
func (c *Client) Find(ctx context.Context, prefix string, facts map[string]string) (found []Name, err error) {
	err = c.call(ctx, func(ctx context.Context, node *client.Client) error {
		names, notices, err := node.List(ctx, prefix, facts)
		for _, line := range notices {
			c.notice(line)
		}
		found = wire.Each(names, nameOf)
		return err
	})
	return found, err
}

// Conn is a connection to a service. It has CloseWrite, for a half-close.
type Conn struct {
	*net.UnixConn
	Node            string // where the service runs
	Granted, Wanted Resources
}

// Dial connects to a service, and starts it if it is asleep. Each hint is NAME=VALUE, for the
// service's mapper. ctx bounds only this call; the connection lasts until it or the client is closed.
func (c *Client) Dial(ctx context.Context, name string, hints ...string) (*Conn, error) {
	told := map[string]string{}
	for _, hint := range hints {
		key, value, err := model.ParseFact(hint)
		if err != nil {
			return nil, err
		}
		told[key] = value
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	life, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	taken, ended := make(chan *pb.Endpoint, 1), make(chan error, 1)
	go func() {
		defer hangUp()
		offered := false
		err := c.call(life, func(ctx context.Context, node *client.Client) error {
			offered = true
			at, wait, err := node.Connect(ctx, &pb.Call{Name: name, Hints: told}, theirs)
			if err == nil {
				taken <- at
				wait()
			}
			return err
		})
		if !offered {
			theirs.Close()
		}
		ended <- err
	}()
	var at *pb.Endpoint
	select {
	case at = <-taken:
	case err = <-ended:
		if len(taken) > 0 { // it has said all that it had to say already
			at = <-taken
		}
	case <-ctx.Done():
		hangUp()
		err = ctx.Err()
	}
	if at == nil {
		ours.Close()
		return nil, err
	}
	return &Conn{UnixConn: ours, Node: at.GetHostName(), Granted: resourcesOf(at.GetGranted()), Wanted: resourcesOf(at.GetWanted())}, nil
}

func socketPair() (ours *net.UnixConn, theirs *os.File, err error) {
	syscall.ForkLock.RLock() // not every system can make them close-on-exec at once
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	file, theirs := os.NewFile(uintptr(fds[0]), "service"), os.NewFile(uintptr(fds[1]), "service")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return conn.(*net.UnixConn), theirs, nil
}
