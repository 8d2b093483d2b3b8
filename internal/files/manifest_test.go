package files

import (
	"reflect"
	"testing"

	"github.com/lullpool/lull/internal/core/model"
)

func FuzzDecodeManifest(f *testing.F) {
	m := tree{"a": "1", "a.b": "-> x", "d": "/", "d/\xff": ""}.changes("/w")
	m.Entries[0].Content.Data = nil
	for _, m := range []model.Manifest{m, tree{"x": "inline"}.changes("")} {
		data, err := EncodeManifest(m)
		check(f, err)
		for n := range len(data) + 1 {
			f.Add(data[:n])
		}
	}
	f.Add([]byte(manifestMagic + "\xff\xff\xff\xff\x0f"))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := DecodeManifest(data)
		if err != nil || len(m.Entries) == 0 {
			return
		}
		for _, e := range m.Entries {
			for _, other := range m.Entries {
				if e.Kind != model.Dir && other.Path != e.Path && model.Within(other.Path, e.Path) {
					t.Fatalf("%q leads through %q", other.Path, e.Path)
				}
			}
		}
		data, err = EncodeManifest(m)
		check(t, err)
		if again, err := DecodeManifest(data); err != nil || !reflect.DeepEqual(m, again) {
			t.Fatalf("%+v came back as %+v, %v", m, again, err)
		}
	})
}

func TestOverlayInLayers(t *testing.T) {
	got := Overlay(tree{"d": "/", "d/old": "1", "f": "1", "keep": "1"}.changes(""),
		tree{"d": "", "f/x": "2"}.changes(""), tree{"d": "/", "d/new": "3"}.changes(""))
	if want := (tree{"d": "/", "d/new": "3", "f": "/", "f/x": "2", "keep": "1"}).changes(""); !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v", got)
	}
}
