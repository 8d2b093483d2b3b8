package model

import (
	"testing"
	"time"
)

func checkParser[T comparable](t *testing.T, parse func(string) (T, error), good map[string]T, bad ...string) {
	t.Helper()
	for text, want := range good {
		if got, err := parse(text); err != nil || got != want {
			t.Errorf("%q gives %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range bad {
		if got, err := parse(text); err == nil {
			t.Errorf("%q gives %v; want an error", text, got)
		}
	}
}

func TestParseBytes(t *testing.T) {
	checkParser(t, ParseBytes, map[string]Bytes{
		"0": 0, "12": 12, "12b": 12, "64K": 64 * KiB, "512m": 512 * MiB, "4G": 4 * GiB, "4GB": 4 * GiB, "4gib": 4 * GiB,
		" 1.5 GiB ": 1536 * MiB, "1024P": 1 << 60,
	}, "", "G", "-1G", "1e9", "4X", "4GG", "1,5G", "1025P", "99999999999999999999999")
	checkParser(t, ParseMemory, map[string]Bytes{"1M": MiB}, "512", "0", "1023K")
}

func TestBytesString(t *testing.T) {
	for size, want := range map[Bytes]string{0: "0 B", 1023: "1023 B", KiB: "1 KiB", 1536 * MiB: "1.5 GiB", 1 << 60: "1024 PiB"} {
		if got := size.String(); got != want {
			t.Errorf("%d prints as %q, want %q", size, got, want)
		}
		if back, err := ParseBytes(want); err != nil || back != size {
			t.Errorf("%q reads back as %d, %v", want, back, err)
		}
	}
}

func TestParseCPUs(t *testing.T) {
	checkParser(t, ParseCPUs, map[string]int{"1": 1, " 8": 8, "65536": MaxCPUs}, "", "0", "-1", "1.5", "65537")
}

func TestParseDuration(t *testing.T) {
	checkParser(t, ParseDuration, map[string]time.Duration{
		"90s": 90 * time.Second, "2h30m": 150 * time.Minute, "3D": 72 * time.Hour, "1d12h": 36 * time.Hour, "0.5d": 12 * time.Hour,
		"01:30:00": 90 * time.Minute, "100:00:00": 100 * time.Hour, "3650d": MaxDuration,
	}, "", "90", "-5s", "1d-1h", "1:60:00", "1:30", "soon", "3650d1s", "99999999999999999999d")
}

func TestParseMount(t *testing.T) {
	checkParser(t, ParseMount, map[string]Mount{
		"/data": {"/data", false}, "/data/:ro": {"/data", false}, "/a/../b:rw": {"/b", true}, "/a:b": {"/a:b", false},
	}, "", "data", ":rw", "/", "/data/..:rw")
}

func TestWithin(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"/a", "/a"}: true, {"/a/b", "/a"}: true, {"/a", "/"}: true, {"/ab", "/a"}: false, {"/a", "/a/b"}: false,
	} {
		if got := Within(pair[0], pair[1]); got != want {
			t.Errorf("Within(%q) = %v", pair, got)
		}
	}
}
