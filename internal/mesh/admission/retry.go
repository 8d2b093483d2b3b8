package admission

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/mesh/rpc"
)

// tries is how many silences count as a firewall. It is not a deadline,
// which one long stall of this machine would use up.
const tries = 3

// Retry repeats try while it asks for another go, up to tries times.
func Retry(ctx context.Context, try func() (again bool)) {
	for range tries {
		if !try() || ctx.Err() != nil {
			return
		}
	}
}

// MayBeStall reports whether a stall at either end could explain err.
func MayBeStall(err error) bool {
	if failure, ok := errors.AsType[*rpc.DialError](err); ok {
		return failure.Silent()
	}
	code := status.Code(err)
	return errors.Is(err, errLost) || errors.Is(err, context.DeadlineExceeded) || code == codes.Unavailable || code == codes.DeadlineExceeded
}

var errLost = errors.New("lost the connection")

func lost(name string, err error) error {
	return fmt.Errorf("%w to %s (%s); try again", errLost, name, rpc.Clip(status.Convert(err).Message()))
}
