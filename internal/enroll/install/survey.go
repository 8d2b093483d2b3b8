package install

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/trust"
	"github.com/lullpool/lull/internal/statedir"
	"github.com/lullpool/lull/internal/wire/pb"
)

// askPatience bounds a question to the host's daemon or service manager.
const askPatience = 30 * time.Second

// node is the host's node, as it was found.
type node struct {
	dir     statedir.Dir
	home    string
	founded bool // it has an identity
	member  bool // in the sender's pool

	daemon  *client.Client // nil if none was running
	version string         // the daemon's
	up      bool           // it was not just started on demand

	supervisor  *unit  // the unit that the installer has let run it, if that was idle
	former      string // the daemon's program
	interrupted bool   // the daemon has been stopped
}

func (n *node) system() bool { return n.dir == statedir.System }

// sharedHome reports whether other machines see the same home.
func (n *node) sharedHome() bool { return !n.system() && statedir.OnNetwork(n.home) }

func (n *node) close() {
	if n.daemon != nil {
		n.daemon.Close()
	}
}

// survey finds the node that the order is about, and refuses one that must be left alone.
func (i *installer) survey(ctx context.Context) (*node, error) {
	n := &node{home: os.Getenv("HOME")}
	hadStandIn := exists(string(statedir.StandIn()))
	var err error
	if n.dir, err = i.findDir(); err != nil {
		return nil, err
	}
	if n.dir == statedir.StandIn() && !hadStandIn { // looking for it has made it
		i.undo = append(i.undo, func() error { return os.Remove(string(n.dir)) })
	}
	if err := n.readPool(i.Pool); err != nil {
		return nil, err
	}
	if n.daemon, err = client.Dial(n.dir); errors.Is(err, client.ErrNoDaemon) {
		if statedir.OnNetwork(string(n.dir)) {
			return nil, fmt.Errorf("its node's state, %s, is on a network file system, so it may be another machine's; move that to a local disk of the machine whose it is", n.dir)
		}
		return n, nil
	} else if err != nil {
		return nil, err
	}
	self, up, err := ask(ctx, n.daemon)
	if err != nil {
		n.close()
		return nil, fmt.Errorf("its node doesn't answer (%w); run `lull doctor` there", client.Explain(err))
	}
	n.version, n.up, n.former = self.GetVersion(), up, programOf(n.dir)
	return n, nil
}

// findDir chooses between the system's node and the user's own. Two on one machine would want the same port.
func (i *installer) findDir() (statedir.Dir, error) {
	dir, err := statedir.Find()
	if os.Geteuid() != 0 {
		if i.System {
			return "", errors.New("only root can run the system's node; add --sudo")
		}
		if dir == statedir.System || exists(statedir.System.Path("pool")) && os.Getenv("LULL_DIR") == "" {
			return "", errors.New("it has a node for all its users, which only root may change; add --sudo")
		}
		return dir, err
	}
	if err == nil && !i.System && exists(dir.Path("pool")) {
		return dir, nil
	}
	if caller, err := user.LookupId(os.Getenv("SUDO_UID")); err == nil && caller.Uid != "0" && !exists(statedir.System.Path("pool")) {
		for _, own := range statedir.DefaultsOf(caller.HomeDir, caller.Uid) {
			if hasMembers(own) {
				return "", fmt.Errorf("%s's own node there is in a pool; leave out --sudo to upgrade it, or run `lull leave` there to make way for the system's", caller.Username)
			}
		}
	}
	return statedir.System, nil
}

// readPool goes by the files, since starting a daemon to ask it would migrate them.
func (n *node) readPool(wanted string) error {
	self, err := n.identity()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	n.founded, n.member = true, self.Pool == wanted
	if !n.member && hasMembers(n.dir) {
		return fmt.Errorf("it is in another pool, as %s; run `lull leave` there first", self.Name)
	}
	return nil
}

func (n *node) identity() (model.Peer, error) {
	if _, err := os.Stat(n.dir.Path("pool/identity.json")); err != nil { // opening would make one
		return model.Peer{}, err
	}
	store, err := trust.Open(n.dir.Path("pool"), model.Peer{})
	if err != nil {
		return model.Peer{}, err
	}
	return store.Self().Peer, nil
}

// hasMembers reports whether the node in dir knows of any other. If its file can't be read, `lull up` is left to judge.
func hasMembers(dir statedir.Dir) bool {
	file, _ := trust.Load[struct{ Members []json.RawMessage }](dir.Path("pool/members.json"))
	return len(file.Members) > 0
}

// ask returns what a daemon says of itself, and whether `lull up` has been run on it.
func ask(ctx context.Context, daemon *client.Client) (self *pb.NodeInfo, up bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	list, err := daemon.Nodes(ctx, &pb.Empty{})
	if at := slices.IndexFunc(list.GetNodes(), (*pb.NodeInfo).GetSelf); at >= 0 {
		self = list.GetNodes()[at]
	}
	return self, self.GetAddress() != "" && !list.GetOnDemandMember(), err
}

// programOf returns the path of the lull that the daemon in dir was started from, or "".
func programOf(dir statedir.Dir) string {
	lock, err := filepath.EvalSymlinks(dir.Path(statedir.DaemonLock))
	if err != nil {
		return ""
	}
	open, _ := filepath.Glob("/proc/[0-9]*/fd/*") // the pattern is well formed
	for _, fd := range open {
		if target, _ := os.Readlink(fd); target == lock { // processes come and go
			program, _ := os.Readlink(filepath.Join(fd, "../../exe"))
			return strings.TrimSuffix(program, " (deleted)")
		}
	}
	return ""
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
