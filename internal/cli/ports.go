package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"strings"

	"github.com/lullpool/lull/internal/statedir"
)

// port is one --port.
type port struct{ local, task int }

func parsePort(text string) (port, error) {
	local, task, both := strings.Cut(text, ":")
	if !both {
		task = local
	}
	from, wrong := between(1, math.MaxUint16)(local)
	to, err := between(1, math.MaxUint16)(task)
	if wrong != nil || err != nil {
		return port{}, errors.New("give a port from 1 to 65535, as in 8888, or this machine's and the task's, as in 9000:8888")
	}
	return port{from, to}, nil
}

func (p port) listen() (*net.TCPListener, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: p.local})
	if err != nil {
		return nil, fmt.Errorf("--port: %w; choose another on this machine, as in --port %d:%d", err, max(p.local+1, 8000), p.task)
	}
	return listener, nil
}

// forwardPorts checks that the ports are free, and returns what opens them once the run has started.
// Until then nobody knows whether the task will be on this machine's own network, where it needs them itself.
func forwardPorts(job string, ports []port) (started func(here bool), err error) {
	dir, err := statedir.Find()
	if err != nil {
		return nil, err
	}
	for _, p := range ports {
		listener, err := p.listen()
		if err != nil {
			return nil, err
		}
		defer listener.Close()
	}
	return func(here bool) {
		for _, p := range ports {
			if here && p.local == p.task {
				continue
			}
			fw := &forwarder{dir: dir, name: job, port: uint32(p.task)}
			if listener, err := p.listen(); err != nil {
				notice("%v", err)
			} else {
				go func() { notice("--port: %v", fw.serve(context.Background(), listener)) }()
			}
		}
	}, nil
}
