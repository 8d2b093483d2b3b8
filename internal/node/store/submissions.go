package store

import (
	"database/sql"

	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/pb"
)

func scanSubmission(row scanner) (*pb.Submission, error) {
	encoded, err := column[[]byte](row)
	if err != nil {
		return nil, err
	}
	var sub pb.Submission
	return &sub, proto.Unmarshal(encoded, &sub)
}

// PutSubmission stores a submission, new or changed, and with it its request unless that is nil.
func (s *Store) PutSubmission(sub *pb.Submission, request *pb.BatchRequest, when Durability) error {
	encoded, err := proto.Marshal(sub)
	if err != nil {
		return err
	}
	return s.transact(func(tx *sql.Tx) error {
		_, err := tx.Exec(`INSERT OR REPLACE INTO submissions VALUES (?, ?, ?, ?, ?)`,
			sub.GetId(), sub.GetStatus().GetName(), sub.GetUser(), sub.GetSince(), encoded)
		if err != nil || request == nil {
			return err
		}
		asked, err := proto.Marshal(request)
		if err == nil {
			_, err = tx.Exec(`INSERT OR REPLACE INTO requests VALUES (?, ?)`, sub.GetId(), asked)
		}
		return err
	}, when, false)
}

// Request returns what a submission was made from. Those of 0.2 and earlier have none.
func (s *Store) Request(id model.JobID) (*pb.BatchRequest, error) {
	encoded, err := one(s.reader, column[[]byte], `SELECT request FROM requests WHERE id = ?`, id)
	if err != nil {
		return nil, err
	}
	var request pb.BatchRequest
	return &request, proto.Unmarshal(encoded, &request)
}

// Submission returns one submission.
func (s *Store) Submission(id model.JobID) (*pb.Submission, error) {
	return one(s.reader, scanSubmission, `SELECT submission FROM submissions WHERE id = ?`, id)
}

// Submissions returns all submissions, oldest first.
func (s *Store) Submissions() ([]*pb.Submission, error) {
	return all(s.reader, scanSubmission, `SELECT submission FROM submissions ORDER BY submitted`)
}

// RemoveSubmission forgets a submission.
func (s *Store) RemoveSubmission(id model.JobID) error {
	return s.delete(`DELETE FROM submissions WHERE id = ?1; DELETE FROM requests WHERE id = ?1`, id)
}

// Named returns the latest of a user's jobs that has a name, whether this node
// is its origin or its home.
func (s *Store) Named(name, user string) (model.JobID, error) {
	return one(s.reader, column[model.JobID], selectNamed, name, user)
}

const selectNamed = `SELECT id FROM (
	SELECT id, submitted FROM submissions WHERE name = ?1 AND name != '' AND user = ?2 UNION ALL
	SELECT id, submitted FROM jobs WHERE name = ?1 AND name != '' AND user = ?2) ORDER BY submitted DESC LIMIT 1`

// Beginning returns the first few IDs that begin with prefix, in order.
func (s *Store) Beginning(prefix string) ([]model.JobID, error) {
	return all(s.reader, column[model.JobID], `SELECT id FROM submissions WHERE id >= ?1 AND id < ?1 || '~' UNION
		SELECT id FROM jobs WHERE id >= ?1 AND id < ?1 || '~' ORDER BY id LIMIT 4`, prefix)
}
