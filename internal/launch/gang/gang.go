// Package gang owns how the hosts of an MPI job or a Slurm script reach each other: the agent on
// each host, the commands that it runs for the others, and a script's shared working directory.
package gang

import (
	"cmp"
	"crypto/tls"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/launch"
	"github.com/lullpool/lull/internal/spec/jobfile"
)

// Variable names the file in which an MPI job's task describes itself to its helpers.
const Variable = "LULL_GANG"

// Gang is the content of that file. The key is there rather than in the environment, which
// MPICH sends across the network in the clear.
type Gang struct {
	Key       string
	Members   []jobfile.Member
	Argv, Env []string // of the task
	Submitted []string // a script's variables, less those of its host and its launcher
	Dir       string
	Tools     string        // the directory of the helpers
	Input     string        // a path to the task's input, if that is a pipe
	Interface string        // by which this host reaches the others; "" if that is unknown
	Batch     *launch.Batch // nil unless Argv is a Slurm script
	Began     time.Time     // when the task started
}

// InGang reports whether this process is part of an MPI job.
func InGang() bool { return os.Getenv(Variable) != "" }

// Load reads the description of the gang that this process is in.
func Load() (*Gang, error) {
	file, err := os.Open(os.Getenv(Variable))
	if err != nil {
		return nil, fmt.Errorf("find the MPI job that $%s names: %w", Variable, err)
	}
	defer file.Close()
	g := &Gang{}
	if err := gob.NewDecoder(file).Decode(g); err != nil {
		return nil, fmt.Errorf("read %s: %w", file.Name(), err)
	}
	g.Key = cmp.Or(os.Getenv(model.KeyVariable), g.Key)
	return g, nil
}

// Alias is what mpirun calls a member that shares a machine with another. It must
// not seem local, and a name would be looked up in DNS, so it is a reserved
// address. Nothing is ever sent there.
func Alias(task int) string { return fmt.Sprintf("240.0.%d.%d", task>>8, task&0xff) }

// Find takes a member's name, address or alias.
func (g *Gang) Find(host string) (jobfile.Member, error) {
	i := slices.IndexFunc(g.Members, func(m jobfile.Member) bool { return host == m.Node || host == m.Address || host == Alias(m.Task) })
	if i >= 0 {
		return g.Members[i], nil
	}
	var names []string
	for _, m := range g.Members {
		names = append(names, m.Node)
	}
	return jobfile.Member{}, fmt.Errorf("%s is not in this gang; its hosts are %s", host, strings.Join(names, ", "))
}

func endpoint(m jobfile.Member) string { return net.JoinHostPort(m.Address, strconv.Itoa(m.Port)) }

// dial connects to a member's agent.
func (g *Gang) dial(m jobfile.Member) (*conn, error) {
	config, err := trusting(g.Key, callerName, agentName(m.Task))
	if err != nil {
		return nil, err
	}
	socket, err := tls.DialWithDialer(&net.Dialer{Timeout: handshakeTime}, "tcp", endpoint(m), config)
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return nil, fmt.Errorf("%s at %s does not have the same %s", m.Node, endpoint(m), model.KeyVariable)
	} else if err != nil {
		return nil, fmt.Errorf("reach %s: %w", m.Node, err)
	}
	return &conn{Conn: socket}, nil
}

// InterfaceWith names this machine's interface with an address, if it has one.
func InterfaceWith(address string) string {
	ip := net.ParseIP(address)
	links, _ := net.Interfaces() // MPI then chooses for itself
	for _, link := range links {
		addresses, _ := link.Addrs()
		if ip.IsLoopback() && link.Flags&net.FlagLoopback != 0 || slices.ContainsFunc(addresses, func(a net.Addr) bool {
			network, ok := a.(*net.IPNet)
			return ok && network.IP.Equal(ip)
		}) {
			return link.Name
		}
	}
	return ""
}
