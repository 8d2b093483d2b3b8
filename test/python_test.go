//go:build linux

package test

import (
	"fmt"
	"testing"
)

// TestPython installs the Python package and runs its own tests, on hosts that have neither it nor the virtualenv.
func TestPython(t *testing.T) {
	t.Parallel()
	venv := needPythonTools(t)
	hideVenv := fmt.Sprintf("test ! -d %[1]q || mount -t tmpfs none %[1]q", venv)
	ada := newSite(t, "ada", false, "")
	ada.up("--lend", "never")
	bob := newSite(t, "bob", false, hideVenv).join(ada.node).needView()
	cy := newSite(t, "cy", false, hideVenv).joinAsStranger(ada.node)

	user := ada.login(t)
	develop(t, checkout(t), "cp", "-r", "python", user.path("python")) // pip builds in place
	user.sh(venv + "/bin/pip install --quiet --no-index --no-deps --no-build-isolation --target installed ./python").ok()
	user.sh("test -e installed/lull/py.typed && rm -r python/src python/build").ok()

	user.env = append(user.env, "LULL_TEST_BOB="+bob.state, "LULL_TEST_CY="+cy.state, fmt.Sprint("LULL_TEST_BOB_PID=", bob.pid()))
	// Each has its own limit on time. The last kills bob.
	for _, group := range []string{"calls files jobs", "joblib scripts", "lifetime", "silence"} {
		t.Log(user.sh(fmt.Sprintf(`printf 'python/tests/test_%%s.py\n' %s |
			PYTHONPATH=~/installed xargs %s/bin/pytest --quiet --tb short --basetemp ~/tmp -p no:cacheprovider >&2`, group, venv)).exits(0).stderr)
	}
}
