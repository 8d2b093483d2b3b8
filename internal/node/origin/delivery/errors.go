package delivery

import (
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	coredelivery "github.com/lullpool/lull/internal/core/delivery"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/node/store"
)

// ErrGone says that a home has no such job: it was never accepted, or was removed there.
var ErrGone = errors.New("the job is no longer on its home")

// ErrAway marks a home that can't be reached.
var ErrAway = errors.New("can't be reached")

// Explain says that it is the job's home, and not this node, that could not be reached. Other errors pass unchanged.
func (t *Tracker) Explain(home model.NodeID, err error) error {
	if status.Code(err) != codes.Unavailable {
		return err
	}
	name := t.Nodes.Name(home)
	t.mu.Lock()
	for _, j := range t.jobs {
		if j.Home() == home && name == string(home) {
			name = j.sub.GetStatus().GetHome() // the view doesn't have it
		}
	}
	t.mu.Unlock()
	if t.Pool.CutOff() != nil { // the client adds why
		return fmt.Errorf("the job's home, %s, %w", name, ErrAway)
	}
	return fmt.Errorf("the job's home, %s, %w; check that it is up with `lull nodes`", name, ErrAway)
}

// Message returns an error's words without gRPC's wrapping.
func Message(err error) string {
	if st, ok := status.FromError(err); ok {
		return strings.TrimPrefix(st.Message(), "rpc error: ")
	}
	return err.Error()
}

func troubleOf(err error) coredelivery.Trouble {
	switch {
	case err == nil:
		return coredelivery.None
	case errors.Is(err, ErrGone):
		return coredelivery.Gone
	case errors.Is(err, ErrAway):
		return coredelivery.Away
	case errors.Is(err, cas.ErrNoSpace) || errors.Is(err, store.ErrFull):
		return coredelivery.NoRoom
	}
	return coredelivery.Stuck
}

// explainLoss names the output that a home no longer has, if err is about one, and says what to do.
func explainLoss(err error, changes ...model.Manifest) error {
	switch {
	case errors.Is(err, cas.ErrGaveWay):
		return fmt.Errorf("%w; use the delivered file, or submit the job again", cas.NameLost(err, changes...))
	case errors.Is(err, cas.ErrDamaged):
		return fmt.Errorf("%w on the job's home; submit the job again", cas.NameLost(err, changes...))
	}
	return err
}
