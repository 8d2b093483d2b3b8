package local

import (
	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/files"
)

func peerOf(fd int) (files.Actor, error) {
	cred, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return files.Actor{}, err
	}
	return files.Actor{UID: cred.Uid, GID: cred.Groups[0], Groups: cred.Groups[:cred.Ngroups]}, nil
}
