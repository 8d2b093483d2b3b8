//go:build linux

package test

import (
	"fmt"
	"strings"
	"testing"
)

// Whether a run was made early shows in the packages that its process has initialised.
func TestAPlainRunSkipsTheBinarysStart(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	run := func(line string) (out string, early bool) {
		t.Helper()
		r := ada.sh("umask 027; ulimit -Sn 777; export GODEBUG=inittrace=1 SAID='a b' MY_TOKEN=hunter2hunter2; " + line)
		return r.exits(0).stdout, !strings.Contains(r.stderr, "init unicode @")
	}
	const tell = ` -c 'umask; ulimit -Sn; pwd; echo "$HOME" "$SAID" "$MY_TOKEN" $LULL_NODE; cat'`
	plain, early := run("echo in | lull run --on bob --cpus 1" + tell)
	equal(t, "a plain run is early", early, true)
	equal(t, "what it sees", plain, fmt.Sprintf("0027\n777\n%s\n%s a b  bob\nin\n", ada.work, ada.home))
	for _, line := range []string{"echo in | lull run --on bob --mapper random", "cp " + binary() + " ../lull; echo in | ../lull run --on bob"} {
		out, early := run(line + tell)
		equal(t, line+" is early", early, false)
		equal(t, "what it sees", out, plain)
	}
}
