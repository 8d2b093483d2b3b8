// Package scriptcall owns which calls a Slurm script's commands may make, and how they are carried.
//
// Inside a sandbox, sbatch and its kin are the ordinary commands, and their node is a socket that the
// host serves. The host passes each call to the job's home as encoded messages. The home answers those
// about the job itself, and passes the rest to the origin, which makes them as the job's user if it trusts the host.
package scriptcall

import (
	"context"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/wire/codec"
	"github.com/lullpool/lull/internal/wire/pb"
)

// MaxRequest bounds all that a script sends in one call.
const MaxRequest = 4 << 20

// ErrTooLarge is for a call past MaxRequest.
var ErrTooLarge = status.Errorf(codes.InvalidArgument, "a command inside a job may send %d MiB with its script and variables, and this one has more; submit it from outside", MaxRequest>>20)

// NewRequest returns an empty request of a method that a script may call, or an error for any other.
func NewRequest(method string) (proto.Message, error) {
	switch method {
	case pb.Jobs_Status_FullMethodName, pb.Jobs_List_FullMethodName, pb.Work_Requested_FullMethodName,
		pb.Jobs_Hold_FullMethodName, pb.Jobs_Start_FullMethodName:
		return &pb.JobRef{}, nil
	case pb.Jobs_Tasks_FullMethodName:
		return &pb.TasksRequest{}, nil
	case pb.Jobs_Control_FullMethodName:
		return &pb.TaskControl{}, nil
	case pb.Work_Await_FullMethodName:
		return &pb.AwaitRequest{}, nil
	case pb.Work_Submit_FullMethodName:
		return &pb.SubmitInput{}, nil
	case pb.Admin_Nodes_FullMethodName:
		return &pb.Empty{}, nil
	}
	return nil, status.Error(codes.PermissionDenied, "only Slurm's commands reach the pool from inside a job; run this one from outside")
}

// First checks a call's method and size, and decodes its first request.
func First(call *pb.RelayedCall) (proto.Message, error) {
	request, err := NewRequest(call.GetMethod())
	switch {
	case err != nil:
		return nil, err
	case len(call.GetRequests()) == 0:
		return nil, status.Error(codes.InvalidArgument, "the call has no request")
	case proto.Size(call) > MaxRequest:
		return nil, ErrTooLarge
	}
	return request, codec.Decode(call.GetRequests()[0], request)
}

// JobOf returns the job that a request is about, as it was named, or "".
func JobOf(method string, request proto.Message) string {
	if method == pb.Jobs_List_FullMethodName || method == pb.Work_Await_FullMethodName { // only an origin knows what is delivered
		return ""
	} else if about, is := request.(interface{ GetJob() *pb.JobRef }); is {
		request = about.GetJob()
	}
	ref, _ := request.(*pb.JobRef)
	return ref.GetId()
}

// Services makes calls without a connection. It is a grpc.ServiceRegistrar.
type Services map[string]func(*stream) error

// RegisterService adds a service's methods.
func (s Services) RegisterService(service *grpc.ServiceDesc, implementation any) {
	for _, m := range service.Methods {
		s["/"+service.ServiceName+"/"+m.MethodName] = func(call *stream) error {
			reply, err := m.Handler(implementation, call.ctx, call.RecvMsg, nil)
			if err != nil {
				return err
			}
			return call.SendMsg(reply)
		}
	}
	for _, m := range service.Streams {
		s["/"+service.ServiceName+"/"+m.StreamName] = func(call *stream) error { return m.Handler(implementation, call) }
	}
}

// Call makes one that First has accepted. first stands for its first request.
func (s Services) Call(ctx context.Context, call *pb.RelayedCall, first proto.Message, send func(*pb.Text) error) error {
	return s[call.GetMethod()](&stream{ctx, first, call.GetRequests()[1:], send})
}

// stream is a grpc.ServerStream whose requests are all there from the start.
type stream struct {
	ctx   context.Context
	first proto.Message
	rest  [][]byte
	send  func(*pb.Text) error
}

func (s *stream) Context() context.Context   { return s.ctx }
func (*stream) SetHeader(metadata.MD) error  { return nil }
func (*stream) SendHeader(metadata.MD) error { return nil }
func (*stream) SetTrailer(metadata.MD)       {}

func (s *stream) RecvMsg(into any) (err error) {
	switch {
	case s.first != nil:
		proto.Merge(into.(proto.Message), s.first)
		s.first = nil
	case len(s.rest) == 0:
		err = io.EOF
	default:
		err, s.rest = codec.Decode(s.rest[0], into.(proto.Message)), s.rest[1:]
	}
	return err
}

func (s *stream) SendMsg(reply any) error {
	if st, is := reply.(*pb.JobStatus); is {
		st.CommandLine = nil // which may have an --env
	}
	data, err := proto.Marshal(reply.(proto.Message))
	if err != nil {
		return err
	}
	return s.send(&pb.Text{Data: data})
}
