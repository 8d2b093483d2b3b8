package main

import (
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// slowLink joins two new network namespaces, 10.9.0.1 and 10.9.0.2, with packets of 1,500 bytes.
// It carries them itself, since not every kernel has netem.
func (p *pool) slowLink(roundTrip *atomic.Int64) (enter [2][]string, cut func()) {
	var ends [2]*os.File
	var namespaces [2]string
	for i := range ends {
		namespaces[i] = filepath.Join(p.root, fmt.Sprint("net", i))
		enter[i] = []string{"nsenter", "--net=" + namespaces[i]}
		p.home.sh(fmt.Sprintf("PATH=$PATH:/usr/sbin; touch %[1]s; unshare --net=%[1]s ip link set lo up", namespaces[i]))
		ends[i] = p.tun(namespaces[i], "eth0")
		p.home.sh(fmt.Sprintf("PATH=$PATH:/usr/sbin; nsenter --net=%s ip address add 10.9.0.%d/24 dev eth0", namespaces[i], i+1))
	}
	go carry(ends[0], ends[1], roundTrip)
	go carry(ends[1], ends[0], roundTrip)
	return enter, func() {
		for i, end := range ends {
			check(end.Close())
			check(unix.Unmount(namespaces[i], unix.MNT_DETACH))
		}
	}
}

// tun gives a network namespace an interface that is up, and returns its other end.
func (p *pool) tun(namespace, name string) *os.File {
	fd, made := must(unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)), fmt.Sprint("lull", os.Getpid())
	request := must(unix.NewIfreq(made))
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	check(unix.IoctlIfreq(fd, unix.TUNSETIFF, request))
	p.home.sh(fmt.Sprintf("PATH=$PATH:/usr/sbin; ip link set %s netns %s name %s; nsenter --net=%[2]s ip link set %[3]s txqueuelen 20000 up", made, namespace, name))
	return os.NewFile(uintptr(fd), name)
}

func carry(from, to *os.File, roundTrip *atomic.Int64) {
	type packet struct {
		data []byte
		due  time.Time
	}
	underWay := make(chan packet, 1<<16)
	defer close(underWay)
	go func() {
		for p := range underWay {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // a link may lose a packet
		}
	}()
	for {
		data := make([]byte, 1500)
		n, err := from.Read(data)
		if err != nil {
			return
		}
		underWay <- packet{data[:n], time.Now().Add(time.Duration(roundTrip.Load()) / 2)}
	}
}
