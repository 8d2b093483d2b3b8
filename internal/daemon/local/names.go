package local

import (
	"context"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"sync"
	"time"
)

var names = struct {
	sync.Mutex
	byUID map[uint32]string
}{byUID: map[uint32]string{}}

// UserName returns a uid's Unix name, or "uid" and its number if it has none.
func UserName(uid uint32) string {
	names.Lock()
	defer names.Unlock()
	if name, ok := names.byUID[uid]; ok {
		return name
	}
	id := strconv.FormatUint(uint64(uid), 10)
	// A static binary reads only /etc/passwd; getent also asks LDAP and its kin.
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	entry, _ := exec.CommandContext(ctx, "getent", "passwd", id).Output() // a Mac has none
	name, _, found := strings.Cut(string(entry), ":")
	if !found {
		u, err := user.LookupId(id)
		if err != nil {
			return "uid" + id
		}
		name = u.Username
	}
	names.byUID[uid] = name
	return name
}
