//go:build linux

package runner

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Offsets in struct seccomp_data. An argument's low half comes first on both
// supported architectures.
const (
	atNumber = 0
	atArch   = 4
	atArgs   = 16
)

// filter is a seccomp program. It is assembled here because the library for
// it fills its tables of system calls at the start of every lull command.
type filter []unix.SockFilter

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func jump(test uint16, value uint32, ifTrue, ifFalse int) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: uint8(ifTrue), Jf: uint8(ifFalse)}
}

func verdict(v uint32) unix.SockFilter { return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: v} }

func fail(errno unix.Errno) unix.SockFilter { return verdict(unix.SECCOMP_RET_ERRNO | uint32(errno)) }

func (f *filter) deny(errno unix.Errno, calls ...uint32) {
	for _, call := range calls {
		*f = append(*f, jump(unix.BPF_JEQ, call, 0, 1), fail(errno))
	}
}

// denyIf refuses call if its argument number arg passes test against any of values.
func (f *filter) denyIf(call, arg uint32, test uint16, values ...uint32) {
	*f = append(*f, jump(unix.BPF_JEQ, call, 0, 2*len(values)+2), load(atArgs+8*arg))
	for _, v := range values {
		*f = append(*f, jump(test, v, 0, 1), fail(unix.EPERM))
	}
	*f = append(*f, load(atNumber))
}

// These are calls of amd64. On arm64 there are only their successors.
const (
	sysOpen   = 2
	sysRename = 82
)

// install filters the calling thread's system calls, and returns the listener if flags ask for one.
func (f filter) install(flags uintptr) (int, error) {
	program := unix.SockFprog{Len: uint16(len(f)), Filter: &f[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags|unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return -1, fmt.Errorf("install the seccomp filter: %w", errno)
	}
	return int(fd), nil
}

// RestartBeforeReceipt is SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV, which Linux 7.3 still lacks. With it, a call that a signal
// interrupts before the runner has taken it is made again. Without it that call may fail with EINTR, and the runner never learns of it.
const RestartBeforeReceipt = 1 << 6

// installWithListener also sends the marker's calls to the listener that it returns, and the renamer's if those are wanted.
// That fails in a container that has a listener of its own, and before Linux 5.6.
func (f filter) installWithListener(renames bool) (listener, error) {
	// A kernel that has this call, which the marker needs, can also let a call go on.
	root, err := unix.Openat2(unix.AT_FDCWD, "/", &unix.OpenHow{Flags: openDirPath})
	if err != nil {
		return -1, err
	}
	_ = unix.Close(root)
	opens, moves := notifyOpen(unix.SYS_OPENAT, 2), slices.Concat(notify(unix.SYS_RENAMEAT), notify(unix.SYS_RENAMEAT2))
	if runtime.GOARCH == "amd64" {
		opens, moves = append(opens, notifyOpen(sysOpen, 1)...), append(moves, notify(sysRename)...)
	}
	if !renames {
		moves = nil
	}
	const waits = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	all := slices.Concat(f[:preamble], opens, moves, f[preamble:])
	fd, err := all.install(waits | RestartBeforeReceipt)
	if err != nil {
		fd, err = all.install(waits)
	}
	if err != nil { // before Linux 5.19 a signal interrupts a call that the runner has taken, which only the marker can bear
		fd, err = slices.Concat(f[:preamble], opens, f[preamble:]).install(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	}
	return listener(fd), err
}

func notify(call uint32) filter {
	return filter{jump(unix.BPF_JEQ, call, 0, 1), verdict(unix.SECCOMP_RET_USER_NOTIF)}
}

// notifyOpen picks the marker's calls by the flags in their argument number arg.
func notifyOpen(call, arg uint32) filter {
	return filter{
		jump(unix.BPF_JEQ, call, 0, 5), load(atArgs + 8*arg),
		jump(unix.BPF_JSET, unix.O_TRUNC|unix.O_EXCL|unix.O_DIRECTORY|unix.O_PATH, 2, 0),
		jump(unix.BPF_JSET, unix.O_APPEND|unix.O_CREAT, 0, 1),
		verdict(unix.SECCOMP_RET_USER_NOTIF),
		verdict(unix.SECCOMP_RET_ALLOW),
	}
}

// preamble is how many instructions of a guestFilter check the architecture and load the call's number.
const preamble = 6

// guestFilter is the filter for the calling thread and its children.
func guestFilter(namespaces, clone3 bool) (filter, error) {
	arch, ok := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	if !ok {
		return nil, fmt.Errorf("no seccomp filter for %s; hosts must be amd64 or arm64", runtime.GOARCH)
	}
	const x32 = 0x40000000
	f := filter{
		load(atArch), jump(unix.BPF_JEQ, arch, 1, 0), verdict(unix.SECCOMP_RET_KILL_PROCESS),
		load(atNumber), jump(unix.BPF_JGE, x32, 0, 1), fail(unix.ENOSYS),
	}
	// A filter can't see what these are asked to do. Libraries fall back on older calls.
	f.deny(unix.ENOSYS, unix.SYS_IO_URING_SETUP)
	// Only clone3 starts a task in a cgroup. It can't make a user namespace for
	// a guest either, as the kernel refuses that to a process in a chroot.
	if !clone3 || !namespaces {
		f.deny(unix.ENOSYS, unix.SYS_CLONE3)
	}
	// Anyone may leave the idle I/O class. This seems to succeed, so that ionice still runs its command.
	f.deny(0, unix.SYS_IOPRIO_SET)
	// Much of the kernel's attack surface, and state shared with the owner.
	// Mounting and its kin need capabilities, which only a user namespace could give.
	f.deny(unix.EPERM, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG,
		unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_OPEN_BY_HANDLE_AT)
	// Only this thread has the capability to enter a network namespace.
	f = append(f, jump(unix.BPF_JEQ, unix.SYS_SETNS, 0, 4), load(atArgs+8), jump(unix.BPF_JEQ, unix.CLONE_NEWNET, 1, 0), fail(unix.EPERM), load(atNumber))
	f.denyIf(unix.SYS_CLONE, 0, unix.BPF_JSET, unix.CLONE_NEWUSER)
	f.denyIf(unix.SYS_UNSHARE, 0, unix.BPF_JSET, unix.CLONE_NEWUSER)
	f.denyIf(unix.SYS_IOCTL, 1, unix.BPF_JEQ, unix.TIOCSTI, unix.TIOCLINUX)
	f.denyIf(unix.SYS_SOCKET, 0, unix.BPF_JEQ, unix.AF_VSOCK, unix.AF_ALG)
	if !namespaces {
		f.denyIf(unix.SYS_KILL, 0, unix.BPF_JEQ, ^uint32(0)) // kill(-1)
	}
	// Landlock can't protect this thread, which shares the guests' domain.
	for _, call := range []uint32{unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO,
		unix.SYS_RT_TGSIGQUEUEINFO, unix.SYS_PIDFD_OPEN} {
		f.denyIf(call, 0, unix.BPF_JEQ, uint32(os.Getpid()), uint32(unix.Gettid()))
	}
	// Limits may be read for any process, but set only for oneself.
	f = append(f, jump(unix.BPF_JEQ, unix.SYS_PRLIMIT64, 0, 7),
		load(atArgs), jump(unix.BPF_JEQ, 0, 5, 0),
		load(atArgs+16), jump(unix.BPF_JEQ, 0, 0, 2),
		load(atArgs+20), jump(unix.BPF_JEQ, 0, 1, 0),
		fail(unix.EPERM),
		verdict(unix.SECCOMP_RET_ALLOW))
	return f, nil
}
