package sim

import (
	"testing"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// A host that looks free keeps a small claim that can't be evicted behind a large one that doesn't fit yet.
func TestAJobBehindALargerOneKeepsItsPlacesQuietly(t *testing.T) {
	w, ada, _, hosts := lab(t, 1, equals(2)...)
	for _, h := range hosts {
		ada.Submit(&Job{Job: model.Job{Needs: model.Needs{On: []string{string(h.ID)}}}, Length: time.Minute})
	}
	pass(t, w, time.Second)
	large := ada.Submit(&Job{Job: model.Job{Needs: model.Needs{CPUs: 2}}, Length: time.Second})
	pass(t, w, time.Second)
	before := w.Claims
	small := ada.Submit(&Job{Job: model.Job{Once: true}, Length: time.Second})
	if pass(t, w, 3*time.Second); small.StartedAt != 0 || w.Claims-before > 50 {
		t.Errorf("in 3 s there were %d messages about claims, and the small job started at %v", w.Claims-before, small.StartedAt)
	}
	finish(t, w, large, small)
}
