// Package model holds Lull's nouns: nodes, ads, jobs, claims, manifests and
// refusals. It has no behaviour beyond what they can say about themselves.
package model

import (
	"fmt"
	"time"
)

// Time is a reading of one node's own clock, which never steps and runs
// during sleep. Readings of different nodes can't be compared.
type Time int64

// Never is later than every other Time.
const Never = Time(1<<63 - 1)

// Add returns the time d after t.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns how long after u t is.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// NodeID names a node by a digest of its public key.
type NodeID string

// Peer is a node as its certificate describes it.
type Peer struct {
	ID      NodeID
	Pool    string
	Name    string
	Owner   string
	Groups  []string
	Cluster string
	// Part is the part of its cluster that the node is in. No certificate says it, and no rule may go by it.
	Part string
	// OwnerKnown is false for a certificate from before invitations said whose a
	// machine is. Its Owner may then be just the inviter's.
	OwnerKnown bool
}

// User is a person, as vouched for by their home.
type User struct {
	Pool  string
	Owner string // of the home's certificate
	Name  string // Unix name on the home
}

func (u User) String() string { return fmt.Sprintf("%s@%s", u.Name, u.Owner) }
