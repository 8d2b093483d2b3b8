//go:build linux

package test

import (
	"errors"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func (n *node) networkFile() string { return strings.TrimPrefix(n.wrap[1], "--net=") }

// inNetworkOf makes sockets and devices in a node's network namespace, where they stay.
func inNetworkOf(n *node, work func() error) error {
	runtime.LockOSThread()
	own, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer own.Close()
	other, err := os.Open(n.networkFile())
	if err != nil {
		return err
	}
	defer other.Close()
	if err := unix.Setns(int(other.Fd()), unix.CLONE_NEWNET); err != nil {
		return err
	}
	err = work()
	if stuck := unix.Setns(int(own.Fd()), unix.CLONE_NEWNET); stuck != nil {
		return errors.Join(err, stuck) // still locked, so no other goroutine gets the thread
	}
	runtime.UnlockOSThread()
	return err
}

// addSidings adds two bridges beside the hub. Nodes on "island" reach only each other. Those on "slow"
// reach the hub through a relay, since not every kernel has netem.
func (l *lan) addSidings() {
	near, far := l.tap("near"), l.tap("far")
	l.hub.sh(`set -e
		for bridge in island slow; do ip link add name $bridge type bridge mcast_snooping 0; ip link set dev $bridge up; done
		ip link set dev near master hub up; ip link set dev far master slow up`).ok()
	go relaySlowly(near, far)
	go relaySlowly(far, near)
}

func (l *lan) plug(n *node, bridge string) {
	l.hub.sh("ip link set dev " + n.name + " master " + bridge).ok()
}

func (l *lan) tap(name string) (tap *os.File) {
	if !exists("/dev/net/tun") {
		lacking(l.t, "/dev/net/tun")
	}
	must(l.t, inNetworkOf(l.hub, func() error {
		request, err := unix.NewIfreq(name)
		if err != nil {
			return err
		}
		fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI)
		err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
		tap = os.NewFile(uintptr(fd), name) // only now can it be polled
		return err
	}))
	l.t.Cleanup(func() { tap.Close() })
	return tap
}

// relaySlowly passes each frame on after 150 to 350 ms, and so out of order, and drops one in fifty.
func relaySlowly(from, to *os.File) {
	for {
		frame := make([]byte, 1600)
		size, err := from.Read(frame)
		if err != nil {
			return
		}
		if rand.N(50) > 0 {
			time.AfterFunc(150*time.Millisecond+rand.N(200*time.Millisecond), func() { _, _ = to.Write(frame[:size]) }) // or it is lost too
		}
	}
}
