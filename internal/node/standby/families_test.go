package standby

import (
	"slices"
	"testing"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// familyOf returns so many jobs, with copies on those members.
func familyOf(size int, members ...model.NodeID) *family {
	f := &family{refused: map[model.NodeID]refusal{}}
	for range size {
		j := &job{family: f, copies: map[model.NodeID]*jobCopy{}}
		for _, m := range members {
			j.copies[m] = &jobCopy{job: j}
		}
		f.jobs = append(f.jobs, j)
	}
	return f
}

func TestAJobThatJoinsAFamilyIsPlacedAlone(t *testing.T) {
	s := &Service{dirty: map[*family][]*job{}}
	f, joining := familyOf(100, "bob"), familyOf(2)
	s.join(joining, f)
	if got := f.unsure("bob", s.dirty[f]); !slices.Equal(got, joining.jobs) {
		t.Errorf("a member that has the family is looked at for %d jobs", len(got))
	}
	if got := f.unsure("cy", s.dirty[f]); len(got) != 102 {
		t.Errorf("a member that lacks the family is looked at for %d jobs", len(got))
	}
	f.jobs[0].copies["bob"].dropped = true
	if got := f.unsure("bob", s.dirty[f]); len(got) != 102 {
		t.Errorf("a member that is dropping the family is looked at for %d jobs", len(got))
	}
}

func TestOneJobsChangeDoesNotHideTheWholeFamilys(t *testing.T) {
	f := familyOf(100, "bob")
	s := &Service{dirty: map[*family][]*job{f: nil}}
	s.dirtyFor(f, f.jobs[7])
	if got := f.unsure("bob", s.dirty[f]); len(got) != 100 {
		t.Errorf("%d jobs are looked at", len(got))
	}
}

func TestAFamilyLingersByItsSize(t *testing.T) {
	grew := model.Time(0).Add(time.Hour)
	for _, c := range []struct {
		size    int
		grew    model.Time
		since   time.Duration
		lingers bool
	}{{1, grew, 0, false}, {100, grew, 9 * time.Second, true}, {100, grew, 10 * time.Second, false}, {100, 0, time.Second, false}} {
		f := familyOf(c.size)
		if f.grew = c.grew; f.lingers(c.grew.Add(c.since)) != c.lingers {
			t.Errorf("%+v is wrong", c)
		}
	}
}
