package pool

import (
	"context"
	"errors"

	"google.golang.org/grpc"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/rpc"
)

// Node is this node's part in its pool.
type Node struct{}

func Open(Config) (*Node, error)                                             { return nil, errors.ErrUnsupported }
func (n *Node) Self() model.Peer                                             { return model.Peer{} }
func (n *Node) Rename(name, cluster string) error                            { return errors.ErrUnsupported }
func (n *Node) Listen(addr string) error                                     { return errors.ErrUnsupported }
func (n *Node) Addr() string                                                 { return "" }
func (n *Node) Settle(ctx context.Context) error                             { return nil }
func (n *Node) Join(ctx context.Context, token, name string) error           { return errors.ErrUnsupported }
func (n *Node) Invite(o InviteOptions) (string, error)                       { return "", errors.ErrUnsupported }
func (n *Node) Revoke(ctx context.Context, name string) error                { return errors.ErrUnsupported }
func (n *Node) Leave(ctx context.Context) error                              { return errors.ErrUnsupported }
func (n *Node) LeaveAnyway(ctx context.Context) error                        { return errors.ErrUnsupported }
func (n *Node) ExportAuthority() ([]byte, error)                             { return nil, errors.ErrUnsupported }
func (n *Node) ImportAuthority([]byte) error                                 { return errors.ErrUnsupported }
func (n *Node) Publish(ad []byte)                                            {}
func (n *Node) Members() []Member                                            { return nil }
func (n *Node) Conn(id model.NodeID, lane rpc.Lane) grpc.ClientConnInterface { return nil }
func (n *Node) Diagnose(ctx context.Context) []Finding                       { return nil }
func (n *Node) Trouble() error                                               { return nil }
func (n *Node) Close() error                                                 { return nil }
