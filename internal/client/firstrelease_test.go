package client

import (
	"maps"
	"testing"

	"github.com/lullpool/lull/internal/wire/pb"
)

func TestOnlyALaterFieldGoesBeyond(t *testing.T) {
	earlier := maps.Clone(firstFields)
	earlier["Batch"] = fieldNumbers{upTo: 14} // before hold
	for _, hold := range []bool{false, true} {
		request := &pb.SubmitInput{Body: &pb.SubmitInput_Request{Request: &pb.BatchRequest{
			Request: &pb.Request{Service: &pb.Service{}, Facts: map[string]string{"a": "b"}}, Batch: &pb.Batch{Hold: hold}}}}
		if goesBeyond(request, firstFields) || goesBeyond(request, earlier) != hold {
			t.Errorf("misjudged %v", request)
		}
	}
}
