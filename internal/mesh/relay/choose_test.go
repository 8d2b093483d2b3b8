package relay

import (
	"strings"
	"testing"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/record"
)

func TestChoose(t *testing.T) {
	// Each option is a name and its traits.
	for _, c := range []struct{ options, relays, try string }{
		{"a b c", "", "a b"},
		{"a b:answered c:answered:far d:answered", "", "b d"},
		{"a:resting b c", "", "b c"},
		{"a:opening b c", "", "b"},
		{"a:ready b c:answered", "a", "c"},
		{"a:ready b:answered:outbound", "a", ""},
		{"a:ready b:ready:current c:ready:current", "b c", ""},
		{"a:ready:current:reluctant b:ready:current c:answered", "b a", "c"},
		{"a:ready:current:reluctant b:ready:current c:ready", "b c", ""},
		{"a:ready:outbound b:ready:outbound", "a", ""},
		{"a:ready:current:outbound b:ready:reluctant", "b", ""},
		{"a:ready:current:outbound b", "a", "b"},
	} {
		var options []option
		for text := range strings.FieldsSeq(c.options) {
			has := func(trait string) bool { return strings.Contains(text, ":"+trait) }
			o := option{current: has("current"), ready: has("ready"), opening: has("opening"), resting: has("resting")}
			o.ID, o.Answered, o.Far, o.OutboundOnly = model.NodeID(text[:1]), has("answered"), has("far"), has("outbound")
			if has("reluctant") {
				o.grade = reluctant
			} else if o.OutboundOnly {
				o.grade = lastResort
			}
			options = append(options, o)
		}
		relays, try := choose(options)
		if ids(relays) != c.relays || ids(try) != c.try {
			t.Errorf("%s: chose %q and tried %q, want %q and %q", c.options, ids(relays), ids(try), c.relays, c.try)
		}
	}
}

func ids(relays []record.Relay) string {
	var list []string
	for _, r := range relays {
		list = append(list, string(r.ID))
	}
	return strings.Join(list, " ")
}
