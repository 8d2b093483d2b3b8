package names

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	corenames "github.com/lullpool/lull/internal/core/names"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/node/authz"
	"github.com/lullpool/lull/internal/node/local"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

const (
	// maxListed is how many names a listing takes from one home.
	maxListed = 10_000
	// In a pool this small a listing also asks those whose ads have nothing, as ads may be late.
	smallPool = 8
)

var (
	errDown    = errors.New("is down")
	errSilent  = errors.New("doesn't answer")
	errTooMany = fmt.Errorf("has more than %d", maxListed)
)

// request makes a local user's request into one for homes.
func request(ctx context.Context, name string, facts map[string]string) (*pb.NameRequest, error) {
	user, err := local.Caller(ctx)
	if err == nil {
		name, err = model.ParseName(name)
	}
	return &pb.NameRequest{Name: name, Facts: facts, User: user.Name, Root: authz.IsRoot(user)}, err
}

// Resolve implements pb.NamesServer.
func (s *Service) Resolve(ctx context.Context, asked *pb.NameRequest) (*pb.Resolution, error) {
	r, err := request(ctx, asked.GetName(), nil)
	if err != nil {
		return nil, err
	}
	var found pb.Resolution
	var referred model.NodeID
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if referred != "" {
			s.tree.Disowned(referred, r.GetName())
		}
	}()
	found.Cached, err = s.at(ctx, r.GetName(), func(home model.NodeID) error {
		brief, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		n, err := s.directoryOn(home).Describe(brief, r)
		if n.GetReferral() {
			referred, home = home, model.NodeID(n.GetHomeId())
			if n, err = s.directoryOn(home).Describe(brief, r); n.GetReferral() || status.Code(err) == codes.Unavailable || status.Code(err) == codes.DeadlineExceeded {
				return fmt.Errorf("job %s %w, as its home, %s, doesn't answer; a standby may be about to take over, so try again in 10 s", path.Base(r.GetName()), ErrAway, s.member(home).Peer.Name)
			}
		}
		if status.Code(err) == codes.DeadlineExceeded && ctx.Err() == nil {
			return status.Error(codes.Unavailable, errSilent.Error())
		} else if err == nil {
			m := s.member(home)
			found.Named, found.HomeAddress = clean(n, m.Peer), m.Addr
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if n := found.GetNamed(); n.GetNodeId() != "" && n.GetPort() != 0 {
		found.ServiceAddress = net.JoinHostPort(s.pool.Addresses([]model.NodeID{model.NodeID(n.GetNodeId())})[0], fmt.Sprint(n.GetPort()))
	}
	return &found, nil
}

// List implements pb.NamesServer.
func (s *Service) List(ctx context.Context, asked *pb.NameRequest) (*pb.Listing, error) {
	r, err := request(ctx, cmp.Or(asked.GetName(), "/"), asked.GetFacts())
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	group := s.tree.Group(r.GetName())
	s.mu.Unlock()
	var l pb.Listing
	far, missing := s.gatherFar(ctx, r)
	for _, what := range missing {
		l.Notices = append(l.Notices, "names may be missing, as "+what)
	}
	for _, a := range append(s.gather(ctx, s.widened(group), r), far...) {
		l.Names = append(l.Names, a.names...)
		if a.err != nil && (slices.Contains(group, a.home.Peer.ID) || a.home.Peer.ID == s.pool.Self().ID || slices.Contains(far, a)) {
			l.Notices = append(l.Notices, fmt.Sprintf("names may be missing, as %s %v", a.home.Peer.Name, a.err))
		}
	}
	// Of equal names, the one that a lookup finds comes first.
	tier := map[string]int{}
	for i, a := range far {
		tier[string(a.home.Peer.ID)] = 1 + i
	}
	slices.SortStableFunc(l.Names, func(a, b *pb.Named) int {
		return cmp.Or(cmp.Compare(a.GetName(), b.GetName()), tier[a.GetHomeId()]-tier[b.GetHomeId()], cmp.Compare(a.GetSince(), b.GetSince()))
	})
	return &l, ctx.Err()
}

// CheckFree refuses a service's name that a reachable home holds, other than the one
// that is about to take it, which checks for itself.
func (s *Service) CheckFree(ctx context.Context, name string, taker model.NodeID) error {
	s.mu.Lock()
	holders := s.tree.Holders(name)
	s.mu.Unlock()
	asked := s.widened(holders)
	delete(asked, taker)
	r := &pb.NameRequest{Name: name}
	siblings := slices.DeleteFunc(s.siblingHolders(ctx, name), func(m mesh.Member) bool { return m.Peer.ID == taker })
	for _, a := range append(s.gather(ctx, asked, r), s.gatherFrom(ctx, siblings, func(model.NodeID) time.Duration { return patience }, r)...) {
		if i := slices.IndexFunc(a.names, func(n *pb.Named) bool { return n.GetName() == name }); i >= 0 {
			return fmt.Errorf("there is a service %s already, which %s added on %s; choose another name, or have them run `lull service rm %[1]s`",
				name, a.names[i].GetUser(), a.home.Peer.Name)
		}
	}
	return nil
}

// widened returns whom to ask in place of a group, and how long to wait for each.
func (s *Service) widened(group []model.NodeID) map[model.NodeID]time.Duration {
	asked := map[model.NodeID]time.Duration{}
	if members := s.pool.Members(); len(members) <= smallPool {
		for _, m := range members {
			asked[m.Peer.ID] = glance
		}
	}
	for _, id := range group {
		asked[id] = patience
	}
	asked[s.pool.Self().ID] = patience
	return asked
}

// answer is one home's part of a listing.
type answer struct {
	home  mesh.Member
	names []*pb.Named
	err   error // why that is not all, in words that follow the home's name
}

// gather asks some homes at once, and waits for each no longer than is given.
func (s *Service) gather(ctx context.Context, asked map[model.NodeID]time.Duration, r *pb.NameRequest) (answers []*answer) {
	homes := slices.DeleteFunc(s.pool.Members(), func(m mesh.Member) bool { return asked[m.Peer.ID] == 0 })
	return s.gatherFrom(ctx, homes, func(id model.NodeID) time.Duration { return asked[id] }, r)
}

func (s *Service) gatherFrom(ctx context.Context, homes []mesh.Member, wait func(model.NodeID) time.Duration, r *pb.NameRequest) (answers []*answer) {
	var calls sync.WaitGroup
	defer calls.Wait()
	for _, m := range homes {
		a := &answer{home: m, err: errDown}
		answers = append(answers, a)
		if m.Alive {
			calls.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, wait(m.Peer.ID))
				defer cancel()
				a.err = s.listOn(ctx, m.Peer, r, func(n *pb.Named) error {
					if len(a.names) == maxListed {
						return errTooMany
					}
					a.names = append(a.names, n)
					return nil
				})
			})
		}
	}
	return answers
}

// listOn visits one home's names, less any that it was not asked for.
func (s *Service) listOn(ctx context.Context, home model.Peer, r *pb.NameRequest, visit func(*pb.Named) error) error {
	stream, err := s.directoryOn(home.ID).List(ctx, r)
	err = wire.Receive(stream, err, func(n *pb.Named) error {
		if name, err := model.ParseName(n.GetName()); err != nil || name != n.GetName() || !matches(n, r) || corenames.IsJob(name) != corenames.IsJob(r.GetName()) {
			return nil
		}
		return visit(clean(n, home))
	})
	switch code := status.Code(err); {
	case err == nil:
		return nil
	case errors.Is(err, errTooMany):
		return err
	case code == codes.Unavailable || code == codes.DeadlineExceeded:
		return errSilent
	}
	return fmt.Errorf("says: %s", wire.Text(status.Convert(err).Message()))
}

// clean makes what a home says fit to print, and adds who said it.
func clean(n *pb.Named, home model.Peer) *pb.Named {
	for _, text := range []*string{&n.Name, &n.Job, &n.State, &n.User, &n.Node, &n.NodeId, &n.Note} {
		*text = wire.Text(*text)
	}
	n.Facts, n.Home, n.HomeId = wire.Texts(n.GetFacts()), home.Name, string(home.ID)
	return n
}
