//go:build linux

package test

import (
	"os"
	"testing"
)

// needPythonTools returns the virtual environment that has python/requirements-test.txt. Tests only read it.
func needPythonTools(t testing.TB) (venv string) {
	t.Helper()
	cache, _ := os.UserCacheDir() // if there is none, neither is the environment
	venv = cache + "/lull-ci/venv"
	if _, err := os.Stat(venv + "/requirements-test.txt"); err != nil {
		lacking(t, "the packages of python/requirements-test.txt (test.sh installs them)")
	}
	return venv
}
