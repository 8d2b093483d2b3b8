package client

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lullpool/lull/internal/wire/pb"
)

// A daemon refuses a request with a field that it doesn't know, except that the
// first release's ignores the field. For that one, the client does the refusing.
const firstRelease = "0.1.0"

type fieldNumbers struct {
	upTo protoreflect.FieldNumber
	also []protoreflect.FieldNumber
}

// firstFields are those that the first release had in the messages that describe work. They never change.
var firstFields = map[protoreflect.Name]fieldNumbers{
	"Batch":         {upTo: 15},
	"BatchRequest":  {upTo: 7},
	"Builds":        {upTo: 3},
	"Checkpointing": {upTo: 3},
	"Command":       {upTo: 7},
	"Content":       {upTo: 3},
	"Gang":          {upTo: 12},
	"Job":           {upTo: 16},
	"Mount":         {upTo: 2},
	"Needs":         {upTo: 10, also: []protoreflect.FieldNumber{50}},
	"Product":       {upTo: 2},
	"Range":         {upTo: 4},
	"Request":       {upTo: 22, also: []protoreflect.FieldNumber{30}},
	"Resources":     {upTo: 5},
	"Seat":          {upTo: 3},
	"Service":       {upTo: 5},
	"Steering":      {upTo: 9, also: []protoreflect.FieldNumber{40}},
	"Streams":       {upTo: 6},
	"Window":        {upTo: 2},
	"Workspace":     {upTo: 13},
}

// goesBeyond reports whether a request sets a field that known lacks, in a message that it lists.
func goesBeyond(request proto.Message, known map[protoreflect.Name]fieldNumbers) (beyond bool) {
	_ = protorange.Range(request.ProtoReflect(), func(at protopath.Values) error { // this returns no error
		step := at.Index(-1).Step
		if field := step.FieldDescriptor(); field != nil {
			numbers, listed := known[field.ContainingMessage().Name()]
			beyond = beyond || listed && field.Number() > numbers.upTo && !slices.Contains(numbers.also, field.Number())
		}
		beyond = beyond || step.Kind() == protopath.UnknownAccessStep
		return nil
	})
	return beyond
}

// checkAge asks for the daemon's version only if the request depends on it.
func checkAge(ctx context.Context, conn *grpc.ClientConn, request any) error {
	if message, ok := request.(proto.Message); !ok || !goesBeyond(message, firstFields) {
		return nil
	}
	list, err := pb.NewAdminClient(conn).Nodes(ctx, &pb.Empty{})
	if slices.ContainsFunc(list.GetNodes(), func(n *pb.NodeInfo) bool { return n.GetSelf() && n.GetVersion() == firstRelease }) {
		return status.Error(codes.Unimplemented, "the node would ignore a part of the request")
	}
	return err
}

func checkCall(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if err := checkAge(ctx, conn, request); err != nil {
		return err
	}
	return invoke(ctx, method, request, reply, conn, options...)
}

func checkStream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := open(ctx, desc, conn, method, options...)
	if err != nil {
		return nil, err
	}
	return &checkedStream{ClientStream: stream, conn: conn}, nil
}

// checkedStream checks its first message, which is the request.
type checkedStream struct {
	grpc.ClientStream
	conn  *grpc.ClientConn
	begun bool
}

func (s *checkedStream) SendMsg(message any) error {
	if !s.begun {
		s.begun = true
		if err := checkAge(s.Context(), s.conn, message); err != nil {
			return err
		}
	}
	return s.ClientStream.SendMsg(message)
}
