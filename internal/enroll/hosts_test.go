package enroll

import (
	"slices"
	"strings"
	"testing"
)

func TestHosts(t *testing.T) {
	good := []string{"bob", "ada@bob.example", "ada@example.org@bob", "10.0.0.2", "fe80::1%eth0", "ssh://ada@bob:2222", "ssh://[::1]:22", "bücher"}
	if got, err := Hosts(slices.Concat(good, good)); err != nil || !slices.Equal(got, good) {
		t.Errorf("got %q, %v", got, err)
	}
	for _, bad := range []string{"", "-v", "ada@-v", "-l@bob", "ssh://-v", "bob,cy", "bob cy", "bob\n", "$(id)", "a;b", "@bob", "ada@", "bob:22", "bob/x", "\xff", strings.Repeat("a", 600)} {
		if _, err := Hosts([]string{"bob", bad}); err == nil {
			t.Errorf("%q passes", bad)
		}
	}
	if _, err := Hosts(slices.Repeat([]string{"bob"}, maxHosts+1)); err == nil {
		t.Error("there is no limit")
	}
}
