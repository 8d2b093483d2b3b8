package client

import (
	"slices"
	"strings"
	"testing"
)

func TestWithheld(t *testing.T) {
	for want, names := range map[bool]string{
		true:  "GITHUB_TOKEN AWS_SECRET_ACCESS_KEY PGPASSWORD MYSQL_PWD openai_api_key SSH_AUTH_SOCK DISPLAY DBUS_SESSION_BUS_ADDRESS LULL_JOIN TMPDIR",
		false: "PATH HOME OLDPWD TOKENIZERS_PARALLELISM KEYBOARD GIT_AUTHOR_NAME PASSES DISPLAY_WIDTH",
	} {
		for name := range strings.FieldsSeq(names) {
			if withheld(name) != want {
				t.Errorf("withheld(%s) = %v", name, !want)
			}
		}
	}
}

func TestEnvironment(t *testing.T) {
	got := Environment(
		[]string{"A=1", "B=2", "PWD=/link", "MY_TOKEN=x", "HF_TOKEN=y", "SHELL=/usr/bin/lull"},
		[]string{"HF_TOKEN", "B=3=4", "UNSET", "EMPTY="}, "/real")
	want := []string{"A=1", "HF_TOKEN=y", "SHELL=/bin/sh", "PWD=/real", "B=3=4", "EMPTY="}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMakeFlags(t *testing.T) {
	for flags, want := range map[string]string{
		"":                                 "",
		"k -j4":                            "k -j4",
		"k -j4 --jobserver-auth=3,4":       "k",
		" -j --jobserver-auth=fifo:/tmp/f": "",
		`s -- .SHELLFLAGS=run\ -c SHELL=lull CFLAGS=-g\ -j`: `s -- CFLAGS=-g\ -j`,
		`-- .SHELLFLAGS=-ec SHELL=bash`:                     `-- .SHELLFLAGS=-ec SHELL=bash`,
	} {
		if got := makeFlags(flags); got != want {
			t.Errorf("%q gives %q, want %q", flags, got, want)
		}
	}
}
