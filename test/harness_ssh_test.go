//go:build linux

package test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"

	"github.com/lullpool/lull/internal/cli"
)

// office is a network of machines that run sshd, and ada, whose ssh knows them by name.
type office struct {
	*lan
	ada  *node
	keys string // the directory of her key, the hosts' key and her configuration
}

func newOffice(t testing.TB) *office {
	t.Helper()
	for _, program := range []string{"ssh", "sshd", "sudo", "cron"} {
		needProgram(t, program)
	}
	o := &office{lan: newLAN(t), keys: tempDir(t)}
	o.ada = o.node("ada").up("--lend", "never")
	o.ada.sh("cd " + o.keys + ` && for key in user host; do ssh-keygen -q -t ed25519 -N '' -f $key; done
		echo "10.9.0.* $(cat host.pub)" >known_hosts
		printf '%s\n' "Include $PWD/hosts" 'User bea' "IdentityFile $PWD/user" "UserKnownHostsFile $PWD/known_hosts" \
			'KexAlgorithms curve25519-sha256' 'Ciphers aes128-gcm@openssh.com' 'RequestTTY force' >config`).ok()
	return o
}

// add is the command line of `lull add`.
func (o *office) add(args ...string) []string {
	return append([]string{"add", "-F", filepath.Join(o.keys, "config")}, args...)
}

// workstation has its own processes, host name, users and disks. Its node is that of bea, whose password is "open sesame".
type workstation struct {
	*node
	office  *office
	root    string // its disks, as the test sees them
	setup   string // what root runs at each boot
	network []string
	init    *process
}

const bootWorkstation = `
root=$1 keys=$2
hostname "$3"
for dir in home usr/local var/lib var/tmp var/spool/cron etc/cron.d; do
	mkdir -p "$root/$dir"
	mount --bind "$root/$dir" "/$dir"
done
mount -t tmpfs -o mode=755 tmpfs /run
mkdir -p /run/sshd /home/bea /usr/local/bin /var/spool/cron/crontabs
chmod 1777 /var/tmp
chown 1234:1234 /home/bea
chgrp crontab /var/spool/cron/crontabs && chmod 1730 /var/spool/cron/crontabs
{ grep -v '^bea:\|:1234:' /etc/passwd; echo bea:x:1234:1234::/home/bea:/bin/sh; } >/run/passwd
printf '%s:%s:20000:0:99999:7:::\n' root '*' bea '$6$lull$SNlJ1meF1k7RGl2BTWy.6fV1dPdjJNrpWVUY39iNEPHcE9.o7NWKgXN2QQBiCBX3sDwvqKBWbyzhPB2250icB/' >/run/shadow
printf 'Defaults !fqdn, !lecture\nbea ALL=(ALL) NOPASSWD: ALL\n' >/run/sudoers
echo "127.0.0.1 localhost $3" >/run/hosts
for file in passwd shadow sudoers hosts; do mount --bind /run/$file /etc/$file; done
printf '%s\n' "HostKey $keys/host" "AuthorizedKeysFile $keys/user.pub" 'StrictModes no' 'SetEnv TMPDIR=/var/tmp' >/run/sshd_config
cron=cron
eval "$4"
$cron
/usr/sbin/sshd -f /run/sshd_config
echo booted
while :; do sleep 1000 & wait; done`

// workstation boots one, after running a script there as root.
func (o *office) workstation(name, setup string) *workstation {
	o.t.Helper()
	w := &workstation{node: o.node(name), office: o, root: tempDir(o.t), setup: setup}
	w.network, w.state = w.wrap, filepath.Join(w.root, "home/bea/.local/state/lull")
	o.ada.sh(fmt.Sprintf("printf 'Host %s\n\tHostName 10.9.0.%d\n' >>%s/hosts", name, o.count, o.keys)).ok()
	w.boot()
	return w
}

func (w *workstation) boot() {
	w.t.Helper()
	w.wrap = w.network
	command := w.command("unshare", "--mount", "--uts", "--pid", "--kill-child", "--mount-proc", "--propagation", "private",
		"sh", "-ec", bootWorkstation, "boot", w.root, w.office.keys, w.name, w.setup)
	command.Env = []string{"PATH=" + systemPath}
	w.init = launch(w.t, command).await("booted")
	w.t.Cleanup(w.retire) // before the machine is killed, or the daemon would leave its cgroups behind
	inside := fmt.Sprintf("/proc/%d/ns/", command.Process.Pid)
	w.wrap = slices.Concat(w.network, []string{"--mount=" + inside + "mnt", "--uts=" + inside + "uts", "--pid=" + inside + "pid_for_children"})
}

// reboot ends all its processes, and keeps only its disks.
func (w *workstation) reboot() {
	w.t.Helper()
	w.retire()
	w.init.signal(syscall.SIGKILL)
	w.init.wait()
	w.boot()
}

// asBea runs a line as the workstation's user, who has the lull that was installed for her.
func (w *workstation) asBea(line string) result {
	w.t.Helper()
	return launch(w.t, w.command("setpriv", "--reuid=1234", "--regid=1234", "--clear-groups",
		"env", "-i", "-C", "/home/bea", "HOME=/home/bea", "PATH=/home/bea/.local/bin:"+systemPath, "sh", "-ec", line)).wait()
}

// picture lists all that `lull add` could change: files, and the processes of Lull.
func (w *workstation) picture() string {
	w.t.Helper()
	return w.sh(`find /home /usr/local /var/lib/lull /var/tmp /var/spool/cron -path '*/state/lull/*' -o -type d -printf '%p %m\n' -o -printf '%p %i %m %T@\n' | sort
		pgrep -a lull || true`).ok()
}

// variant returns a copy of the tests' lull that says that it is of another version, of the same length.
func variant(t testing.TB, version string) string {
	t.Helper()
	path := filepath.Join(tempDir(t), "lull")
	// Another process writes it: a child that this one forked meanwhile would hold it open, and so keep it from running.
	develop(t, scratch, "sh", "-ec", `LC_ALL=C sed "s/$1/$2/g" "$3" >"$4"; chmod 755 "$4"`, "sh", regexp.QuoteMeta(cli.Version), version, binary(), path)
	return path
}
