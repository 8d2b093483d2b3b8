//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sandbox/runner"
)

// helper is the daemon's end of a runner process.
type helper struct {
	sandbox *Sandbox
	dir     string // relative to Config.Dir
	process *os.Process
	owner
	account        *Account // may be nil
	cgroup         *claimCgroup
	page           *runner.ControlPage
	inbox          inbox
	shm            *os.File // the guests' /dev/shm; with namespaces only
	tasks          *runner.Conn
	control        *runner.Conn
	lease          *os.File
	skeleton       *skeleton
	privateNetwork        // with namespaces only
	layer          string // relative to Config.Dir; with namespaces only
}

// newHelper starts a runner and does all that can be done before a claim.
func (s *Sandbox) newHelper(account *Account) (*helper, error) {
	h := &helper{sandbox: s, dir: s.newName(runDir), account: account}
	if err := h.warm(); err != nil {
		h.destroy()
		return nil, fmt.Errorf("start a runner: %w", err)
	}
	return h, nil
}

func (h *helper) warm() error {
	s := h.sandbox
	if err := os.MkdirAll(s.path(h.dir+"/"+runner.StageDir), 0o700); err != nil {
		return err
	}
	if err := h.spawn(); err != nil {
		return err
	}
	err := errors.Join(h.inbox.create(h.inboxPath()), makeFIFO(h.renewPath(), 0o622), makeFIFO(h.renewedPath(), 0o644))
	if err == nil {
		err = h.useCgroup(s.expectOrdinary.Load())
	}
	if err != nil {
		return err
	}
	m := runner.Warm{Dir: h.dir, Namespaces: s.tier != Basic, Clone3: h.cgroup.unified != "", Autogroup: s.guestsCgroup.cpu == nil}
	if a := h.account; a != nil {
		h.owner, m.Groups = owner{int(a.UID), int(a.GID)}, a.Groups
	} else if s.tier == System {
		h.owner = owner{firstGuestUID + h.process.Pid, firstGuestUID + h.process.Pid}
	}
	m.UID, m.GID = h.uid, h.gid
	if err := h.tasks.Send(&m); err != nil {
		return err
	}
	h.skeleton = newSkeleton(s.path(h.dir+"/"+runner.SkeletonDir), h.owner)
	h.skeleton.addScratch()
	if s.tier != Basic {
		h.skeleton.addMountPoints(s.host.system)
		if err := h.newLayer(); err != nil {
			return err
		}
	}
	fds, err := h.reply()
	if len(fds) == 1 {
		h.shm = os.NewFile(uintptr(fds[0]), "/dev/shm")
	}
	if err == nil && s.tier != Basic {
		h.takeInterface()
	}
	return errors.Join(err, h.skeleton.err)
}

// useCgroup gives the runner, which has not joined any yet, a cgroup among the idle guests or the ordinary ones.
func (h *helper) useCgroup(ordinary bool) (err error) {
	among := h.sandbox.guestsCgroup
	if ordinary {
		among = h.sandbox.ordinaryCgroup
	}
	if h.cgroup != nil && h.cgroup.guestsCgroup == among {
		return nil
	} else if h.cgroup != nil {
		if err := h.cgroup.remove(); err != nil {
			return err
		}
	}
	h.cgroup, err = among.newClaimCgroup(filepath.Base(h.dir))
	return err
}

func (h *helper) spawn() error {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	var tasks, control, sockets *os.File
	if h.tasks, tasks, err = socketPair(unix.SOCK_STREAM); err != nil {
		return err
	}
	defer tasks.Close()
	if h.control, control, err = socketPair(unix.SOCK_SEQPACKET); err != nil {
		return err
	}
	defer control.Close()
	if h.sockets, sockets, err = socketPair(unix.SOCK_SEQPACKET); err != nil {
		return err
	}
	defer sockets.Close()
	timer, err := unix.TimerfdCreate(unix.CLOCK_BOOTTIME, unix.TFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("timerfd_create", err)
	}
	h.lease = os.NewFile(uintptr(timer), "lease")
	// Only now, or Go would poll it too, and make it block again for the child.
	if err := unix.SetNonblock(timer, true); err != nil {
		return err
	}
	h.setLease(model.Never)
	memory, err := unix.MemfdCreate("control page", unix.MFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	page := os.NewFile(uintptr(memory), "control page")
	defer page.Close()
	if h.page, err = runner.MapControlPage(memory); err != nil {
		return err
	}
	// Go's monitor thread naps for 20 microseconds at a time after each wake-up,
	// and every nap ends by preempting the guest. Slack, which the runner
	// inherits, lengthens them.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	runner.SetTimerSlack(5 * time.Millisecond)
	defer runner.SetTimerSlack(runner.UsualSlack)
	h.process, err = os.StartProcess("/proc/self/exe", []string{runner.Name}, &os.ProcAttr{
		Dir:   h.sandbox.dir,
		Env:   []string{"GOMAXPROCS=4"}, // more than it has busy threads, so that none waits for an idle-class one
		Files: []*os.File{null, null, null, tasks, control, h.lease, page, sockets},
		Sys:   namespaces(h.sandbox.tier),
	})
	return err
}

func namespaces(tier Tier) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setsid: true} // away from the daemon's terminal and autogroup
	if tier != Basic {
		attr.Cloneflags = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC
	}
	if tier == User {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP,
			unix.CAP_DAC_OVERRIDE, unix.CAP_DAC_READ_SEARCH, unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_CHOWN, unix.CAP_MKNOD, unix.CAP_SYS_PTRACE}
	}
	return attr
}

func socketPair(kind int) (*runner.Conn, *os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	_ = unix.SetNonblock(fds[0], true) // can't fail on a new socket
	return runner.NewConn(fds[0]), os.NewFile(uintptr(fds[1]), "runner socket"), nil
}

func (h *helper) reply() (fds []int, err error) {
	var reply runner.Reply
	if fds, err = h.tasks.Receive(&reply); err != nil {
		return nil, died(err)
	}
	if reply.Err != "" {
		return nil, errors.New(reply.Err)
	}
	return fds, nil
}

func died(err error) error { return fmt.Errorf("the runner died or was closed: %w", err) }

// newLayer makes an empty upper layer.
func (h *helper) newLayer() error {
	h.layer = h.sandbox.newName(h.dir)
	dir := h.sandbox.path(h.layer)
	if err := os.MkdirAll(dir+"/"+runner.WorkDir, 0o700); err != nil {
		return err
	}
	return makeDir(dir+"/"+runner.UpperDir, plainDirMode, h.owner)
}

// setLease sets a timer that the runner shares, so no message can be late or lost.
func (h *helper) setLease(deadline model.Time) {
	if deadline == 0 {
		deadline = model.Never
	}
	if raw, err := h.lease.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // fails only once closed
			_ = unix.TimerfdSettime(int(fd), unix.TFD_TIMER_ABSTIME, &unix.ItimerSpec{Value: unix.NsecToTimespec(max(int64(deadline), 1))}, nil)
		})
	}
}

// alive is false if, say, the OOM killer chose the spare.
func (h *helper) alive() bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_PID, h.process.Pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) == nil && info.Signo == 0
}

// hangUp makes the runner kill its guests and exit.
func (h *helper) hangUp() {
	for _, conn := range []*runner.Conn{h.control, h.tasks} {
		if conn != nil {
			_ = conn.Close()
		}
	}
}

// stop ends the process.
func (h *helper) stop() {
	h.hangUp()
	if h.lease != nil {
		_ = h.lease.Close()
	}
	h.inbox.close()
	_ = h.shm.Close() // may be nil
	if h.process == nil {
		return
	}
	// A pid namespace dies with its first process. Without one, the runner
	// must first be given time to kill the guests.
	patience := time.Duration(0)
	if h.sandbox.tier == Basic {
		_ = h.process.Signal(unix.SIGCONT)
		patience = 30 * time.Second
	} else if h.sandbox.guestsCgroup.cpu == nil { // and it alone can hurry their death
		patience = time.Second
	}
	defer time.AfterFunc(patience, func() { _ = h.process.Kill() }).Stop()
	_, _ = h.process.Wait()
	if h.cgroup != nil {
		if err := h.cgroup.remove(); err != nil {
			h.sandbox.log.Warn("can't remove a guest's cgroup", "error", err)
		}
	}
}

func (h *helper) destroy() {
	h.stop()
	h.disconnect()
	h.sandbox.remove(h.dir)
}
