package scriptcall

import (
	"errors"
	"testing"

	"github.com/lullpool/lull/internal/wire/pb"
)

func TestACallOfAScriptIsBounded(t *testing.T) {
	call := &pb.RelayedCall{Method: pb.Work_Submit_FullMethodName, Requests: [][]byte{nil, make([]byte, MaxRequest-100)}}
	if _, err := First(call); err != nil {
		t.Errorf("within the limit: %v", err)
	}
	call.Requests = append(call.Requests, make([]byte, 100))
	if _, err := First(call); !errors.Is(err, ErrTooLarge) {
		t.Errorf("past it: %v", err)
	}
	for _, method := range []string{pb.Work_Run_FullMethodName, pb.Work_Fetch_FullMethodName, pb.Jobs_Logs_FullMethodName, pb.Admin_Trust_FullMethodName, ""} {
		if _, err := First(&pb.RelayedCall{Method: method, Requests: [][]byte{nil}}); err == nil {
			t.Errorf("a script may call %q", method)
		}
	}
}
