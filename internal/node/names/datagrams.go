package names

import (
	"context"
	"path"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/core/model"
	corenames "github.com/lullpool/lull/internal/core/names"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/wire/pb"
)

// secondVoice is how long a job's standby or former home leaves it to the home to reply. It then says where the job is, so that it isn't taken for unknown.
const secondVoice = 50 * time.Millisecond

// query is another node's, that waits for this one to look at it.
type query struct {
	from model.NodeID
	name string
}

// search is all the lookups of one name that are under way. One reply ends them all.
type search struct {
	seekers int
	found   chan struct{}
	home    model.NodeID
}

// seek asks other nodes for a name. It returns "" if none replies.
func (s *Service) seek(ctx context.Context, name string) model.NodeID {
	if s.pool.Size() == 1 {
		return ""
	}
	s.mu.Lock()
	search := s.join(name)
	s.mu.Unlock()
	defer s.leave(name, search)
	for round := 0; ; round++ {
		s.mu.Lock()
		q, more := s.tree.Ask(name, round)
		s.mu.Unlock()
		if !more {
			return ""
		}
		s.send(q.To, &pb.NameDatagram{Name: name})
		select {
		case <-search.found:
			return search.home
		case <-ctx.Done():
			return ""
		case <-time.After(q.Wait):
		}
	}
}

func (s *Service) join(name string) *search {
	if s.sought[name] == nil {
		s.sought[name] = &search{found: make(chan struct{})}
	}
	s.sought[name].seekers++
	return s.sought[name]
}

func (s *Service) leave(name string, search *search) {
	s.mu.Lock()
	defer s.mu.Unlock()
	search.seekers--
	if search.seekers == 0 && s.sought[name] == search {
		delete(s.sought, name)
	}
}

func (s *Service) send(to []model.NodeID, d *pb.NameDatagram) {
	payload, _ := proto.Marshal(d) // names are ASCII
	s.pool.Send(to, payload)
}

// Datagram takes another node's query or reply. It doesn't block.
func (s *Service) Datagram(from model.NodeID, payload []byte) {
	var d pb.NameDatagram
	if proto.Unmarshal(payload, &d) != nil {
		return
	}
	name, err := model.ParseName(d.GetName())
	if err != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch search := s.sought[name]; {
	case d.GetPrefix() != "" && search != nil:
		s.tree.Learn(from, name, d.GetPrefix())
		search.home = from
		close(search.found)
		delete(s.sought, name)
	case d.GetPrefix() == "" && (s.tree.Holds(name) || corenames.IsJob(name)) && s.tree.Admit(sensor.Now(), from):
		select {
		case s.queries <- query{from, name}:
		default: // as good as lost
		}
	}
}

// answer replies to the queries for names that this home holds. Jobs are looked
// up on disk, which must not hold up the node's other datagrams.
func (s *Service) answer() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case q := <-s.queries:
			reply := func() {
				s.mu.Lock()
				prefix := s.tree.Prefix(q.name)
				s.mu.Unlock()
				s.answered.Add(1)
				s.send([]model.NodeID{q.from}, &pb.NameDatagram{Name: q.name, Prefix: prefix})
			}
			if s.holds(q.name) {
				reply()
			} else if id, isJob := jobOf(q.name); isJob && s.Batches.Elsewhere(id) != "" {
				time.AfterFunc(secondVoice, reply)
			}
		}
	}
}

func (s *Service) holds(name string) bool {
	if id, is := jobOf(name); is {
		_, err := s.Batches.Store.Job(id)
		return err == nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tree.Holds(name)
}

// jobOf returns the ID in a name like /jobs/ID.
func jobOf(name string) (id model.JobID, is bool) {
	return model.JobID(path.Base(name)), path.Dir(name) == model.JobsPrefix
}
