package study

import (
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/lullpool/lull/internal/sim"
)

func TestZ(t *testing.T) {
	n, _ := strconv.Atoi(os.Getenv("NODES"))
	if n == 0 {
		t.Skip()
	}
	s, _ := university(n, 3*time.Minute, 0.8)
	o, err := s.run(t.Context(), &s.Policy[0], seedOf(1, 0), func(*sim.World) {})
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range append(jobFigures(), poolFigures()...) {
		t.Log(f.Key, f.of(o))
	}
	t.Log(o.perMinute, o.events)
}
