//go:build linux

package runner

import (
	"encoding/binary"
	"errors"
	"time"
)

// Name is the argv[0] that makes this binary a runner.
const Name = "lull-runner"

// The descriptors that a runner starts with.
const (
	taskFD        = 3 // stream: Warm, Setup, then Tasks, each answered
	controlFD     = 4 // packets: Signals; its end is the runner's end
	leaseFD       = 5 // a timerfd that the daemon sets; the lease has lapsed while it is unarmed
	controlPageFD = 6 // the ControlPage
	socketsFD     = 7 // packets: a Reply with the private network's interface, then Sockets, each answered
)

// Names in a runner's directory, which the daemon prepares.
const (
	SkeletonDir = "skeleton"           // a layer of mount points, and directories that aren't inputs
	StageDir    = "stage"              // where the runner keeps mounts of its own
	SystemDir   = StageDir + "/system" // there, the view's second mount
	UpperDir    = "upper"              // in each layer directory
	WorkDir     = "work"
	InboxFile   = "inbox" // a FIFO
)

// Two more FIFOs are named after the inbox, in the runner's directory and for guests.
const (
	RenewSuffix   = "-renew"   // by which a task asks to see its files as they are now
	RenewedSuffix = "-renewed" // for the answer
)

// InboxDevice is where guests in namespaces find the InboxFile.
const InboxDevice = "/dev/lull"

// Warm is the first message. It holds what is known before there is a claim.
// Relative paths, here and below, start at the runner's working directory.
type Warm struct {
	Dir        string
	Namespaces bool
	UID, GID   int // if not 0, tasks run as these
	Groups     []uint32
	Clone3     bool // Setup will name a Cgroup
	Autogroup  bool // guests have no idle cgroup, so the runner's session must yield to the owner
}

// Bind shows the host's Source at Target.
type Bind struct {
	Source, Target string
	Writable       bool
	Owned          bool // the daemon's files there are the guest's
	Sockets        bool // those in it may be used, though it is not writable
}

// Setup gives a warm runner its claim.
type Setup struct {
	Cgroup   string   // of v2, for tasks to start in
	Join     []string // cgroups of v1, for the spawning thread
	Cgroups  []CgroupMount
	Ordinary bool   // tasks don't give way to other programs
	View     bool   // the inputs come by FUSE: a first Reply has the descriptors of two mounts, and of /proc
	Layer    string // holds the first UpperDir and WorkDir
	Lower    string // the inputs, if any
	Data     string // their contents, if Lower holds stubs
	Copy     string // without namespaces, the directory that has the tasks' files
	Binds    []Bind // without namespaces, just what Landlock allows
	Devices  []Bind // further paths in /dev and /sys
	GPUs     bool   // NVIDIA's are among those
	Links    string // a directory to show as LinksDir, if any
	Verify   string // a file that must contain its own path, to prove that the mounts work
}

// CgroupMount shows the tasks' cgroup at Target, where language runtimes look for their limits.
type CgroupMount struct {
	Source, Target string
	Own            bool // it holds nothing but these tasks, so they may read all of it
}

// Ulimit is a soft limit. The runner's hard one bounds it.
type Ulimit struct {
	Resource int
	Soft     uint64
}

// Touch restores the modification time of a directory.
type Touch struct {
	Path  string
	MTime int64
}

// Task starts one task, or with no Argv only undoes the last. A descriptor comes with it for each bit of Streams.
type Task struct {
	Seq        uint64
	Dir        string
	Umask      uint32
	Argv, Env  []string
	Streams    uint8
	Terminal   bool // if set, a Reply with the master side precedes the Result
	Rows, Cols uint16
	Limit      time.Duration // on the ControlPage's Clock
	Ulimits    []Ulimit
	Private    bool   // it and all later tasks are in the private network
	Hostname   string // if not "", they see that there
	CPUs       int    // these two are what its cgroup seems to allow; 0 is no limit
	Memory     int64
	Relook     bool // the overlay must keep forgetting the names that it has missed

	// How to undo the previous task: a new Layer, or else Remove and Touch.
	Layer  string
	Remove []string
	Touch  []Touch
}

// Socket asks for one in the private network, which comes with a Reply.
type Socket struct{ Domain, Type, Protocol int }

// Reply answers Warm, with a descriptor of /dev/shm if there are namespaces, and Setup.
type Reply struct {
	Err string
}

// Result ends a Task.
type Result struct {
	Err               string // the runner can't go on
	Code, Signal      int
	TimedOut, Expired bool
	StartError        string
	CPU               time.Duration
	PeakMemory        int64
}

// Signal is for the task numbered Seq, which may not have started yet.
// The zero Signal says that the ControlPage has changed.
type Signal struct {
	Seq    uint64
	Number int
	All    bool // not just the process group
	// Exec stands in for a signal. It comes with a stream socket for one more command in the task's sandbox: a Task,
	// which is answered as on the runner's own, and then Signals. The socket's end is the command's end.
	Exec bool
	// Relook stands in for a signal too. It comes with a stream socket, which gets a byte once the overlay has forgotten its misses.
	Relook bool
}

// Message is one of the types above.
type Message interface{ code(*coder) }

func (m *Warm) code(c *coder) {
	text(c, &m.Dir)
	flag(c, &m.Namespaces, &m.Clone3, &m.Autogroup)
	number(c, &m.UID, &m.GID)
	list(c, &m.Groups, func(g *uint32) { number(c, g) })
}

func (m *Setup) code(c *coder) {
	text(c, &m.Layer, &m.Lower, &m.Data, &m.Copy, &m.Links, &m.Verify, &m.Cgroup)
	flag(c, &m.Ordinary, &m.View, &m.GPUs)
	list(c, &m.Join, func(s *string) { text(c, s) })
	list(c, &m.Cgroups, func(g *CgroupMount) {
		text(c, &g.Source, &g.Target)
		flag(c, &g.Own)
	})
	for _, l := range []*[]Bind{&m.Binds, &m.Devices} {
		list(c, l, func(b *Bind) {
			text(c, &b.Source, &b.Target)
			flag(c, &b.Writable, &b.Owned, &b.Sockets)
		})
	}
}

func (m *Task) code(c *coder) {
	number(c, &m.Seq)
	number(c, &m.Streams)
	number(c, &m.Rows, &m.Cols)
	number(c, &m.Limit)
	flag(c, &m.Terminal, &m.Private, &m.Relook)
	number(c, &m.CPUs)
	number(c, &m.Memory)
	list(c, &m.Ulimits, func(u *Ulimit) {
		number(c, &u.Resource)
		number(c, &u.Soft)
	})
	number(c, &m.Umask)
	text(c, &m.Dir, &m.Layer, &m.Hostname)
	for _, l := range []*[]string{&m.Argv, &m.Env, &m.Remove} {
		list(c, l, func(s *string) { text(c, s) })
	}
	list(c, &m.Touch, func(t *Touch) {
		text(c, &t.Path)
		number(c, &t.MTime)
	})
}

func (m *Socket) code(c *coder) { number(c, &m.Domain, &m.Type, &m.Protocol) }

func (m *Reply) code(c *coder) { text(c, &m.Err) }

func (m *Result) code(c *coder) {
	text(c, &m.Err, &m.StartError)
	number(c, &m.Code, &m.Signal)
	number(c, &m.CPU)
	number(c, &m.PeakMemory)
	flag(c, &m.TimedOut, &m.Expired)
}

func (m *Signal) code(c *coder) {
	number(c, &m.Seq)
	number(c, &m.Number)
	flag(c, &m.All, &m.Exec, &m.Relook)
}

func (m *Opened) code(c *coder) {
	text(c, &m.Path)
	number(c, &m.Size, &m.MTime, &m.Born, &m.Mark)
	flag(c, &m.Made, &m.Appended, &m.Seeks)
}

// A coder writes or reads fields, so one method describes both directions.
// JSON would mangle names that aren't UTF-8, and gob's first use in a process
// costs as much as starting a task.
type coder struct {
	buf     []byte
	reading bool
	bad     bool
}

func decode(buf []byte, m Message) error {
	c := coder{buf: buf, reading: true}
	m.code(&c)
	if c.bad || len(c.buf) > 0 {
		return errors.New("malformed message")
	}
	return nil
}

func number[T ~int | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64](c *coder, fields ...*T) {
	for _, f := range fields {
		if !c.reading {
			c.buf = binary.AppendVarint(c.buf, int64(*f))
		} else if v, n := binary.Varint(c.buf); n > 0 {
			*f, c.buf = T(v), c.buf[n:]
		} else {
			c.bad = true
		}
	}
}

func flag(c *coder, fields ...*bool) {
	for _, f := range fields {
		n := 0
		if *f {
			n = 1
		}
		number(c, &n)
		if c.reading {
			*f = n != 0
		}
	}
}

func length(c *coder, n int) int {
	number(c, &n)
	if c.reading && (n < 0 || n > len(c.buf)) {
		c.bad = true
		return 0
	}
	return n
}

func text(c *coder, fields ...*string) {
	for _, f := range fields {
		if n := length(c, len(*f)); c.reading {
			*f, c.buf = string(c.buf[:n]), c.buf[n:]
		} else {
			c.buf = append(c.buf, *f...)
		}
	}
}

func list[T any](c *coder, l *[]T, item func(*T)) {
	if n := length(c, len(*l)); c.reading {
		*l = make([]T, n)
	}
	for i := range *l {
		item(&(*l)[i])
	}
}
