package install

import (
	"cmp"
	"testing"
)

func TestCompareVersions(t *testing.T) {
	ordered := []string{"", "0.2.0", "0.9.1", "0.10.0-beta3", "0.10.0-rc2", "0.10.0-rc10", "0.10.0", "0.10.1", "1.0.0"}
	for i, a := range ordered {
		for j, b := range ordered {
			if got := compareVersions(a, b); got != cmp.Compare(i, j) {
				t.Errorf("%q against %q: %d", a, b, got)
			}
		}
	}
}
