package mesh

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/admission"
	"github.com/lullpool/lull/internal/mesh/gossip"
	"github.com/lullpool/lull/internal/mesh/membership"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/mesh/transport"
)

// maxProbes is how many members are examined at once.
const maxProbes = 32

// Diagnose examines this node's identity, its port, and the network to each
// near member. It takes some seconds if something is blocked.
func (n *Node) Diagnose(ctx context.Context) []Finding {
	self := n.Self()
	identity := Finding{Topic: "identity", Text: fmt.Sprintf("%s (%s), owned by %s, in cluster %s of pool %s", self.Name, self.ID, self.Owner, self.Cluster, self.Pool)}
	if n.net.Store.HoldsAuthority() {
		identity.Text += "; holds the authority"
	}
	_, group, err := n.Gossip()
	if err != nil {
		port := Finding{Topic: "port", Text: "none is open: this node is private", Remedy: "run `lull up` to be part of a pool"}
		if trouble := n.troubleFindings(); trouble != nil {
			port = trouble[0]
		} else if n.IsMember() {
			port = Finding{Topic: "port", Text: "none is open: this node is down, and so cut off from its pool", Remedy: "run `lull up`", Bad: true}
		}
		return []Finding{identity, port}
	}
	others := slices.DeleteFunc(n.Members(), func(m Member) bool { return m.Peer.ID == self.ID })
	paths := make([][]Finding, len(others))
	var checks sync.WaitGroup
	turns := make(chan struct{}, maxProbes)
	for i, m := range others {
		checks.Go(func() {
			turns <- struct{}{}
			admission.Retry(ctx, func() (again bool) {
				paths[i], again = n.examine(ctx, m)
				return again && m.Alive // the silence of the dead is no surprise
			})
			<-turns
		})
	}
	checks.Wait()
	return slices.Concat([]Finding{identity}, n.troubleFindings(), []Finding{n.portFinding(), n.multicastFinding(group)}, n.relayFindings(), slices.Concat(paths...))
}

func (n *Node) troubleFindings() []Finding {
	if err := n.Trouble(); err != nil {
		return []Finding{fault("pool", err)}
	}
	return nil
}

// fault splits an error of the form "cause; remedy".
func fault(topic string, err error) Finding {
	text, remedy, _ := strings.Cut(err.Error(), "; ")
	return Finding{Topic: topic, Text: text, Remedy: remedy, Bad: true}
}

func (n *Node) portFinding() Finding {
	own, _ := n.TokenAddrs() // none if the port has just closed
	var addrs []string
	for _, a := range own {
		addrs = append(addrs, a.String())
	}
	return Finding{Topic: "port", Text: "TCP and UDP at " + strings.Join(addrs, ", ")}
}

// relayFindings says whether this node needs relays, and whether it is one.
func (n *Node) relayFindings() (findings []Finding) {
	if f, needed := n.OutboundOnly(); needed {
		findings = append(findings, f)
	}
	var users []string
	for _, m := range n.Members() {
		if m.Alive && slices.Contains(m.Relays, n.Self().Name) {
			users = append(users, m.Peer.Name)
		}
	}
	if load := n.Relays().Load(); len(users) > 0 || load.Passed > 0 {
		text := fmt.Sprintf("this node carries %s for others, and has passed on %s", model.Count(load.Circuits, "connection"), model.Bytes(load.Passed))
		if load.Off {
			text = "this node relays nothing, as its relay_rate is \"off\""
		}
		if len(users) > 0 && load.Off {
			text += ", and no other relays for " + strings.Join(users, ", ")
		} else if len(users) > 0 {
			text += "; it is a relay of " + strings.Join(users, ", ")
		}
		findings = append(findings, Finding{Topic: "relay", Text: text})
	}
	return findings
}

func (n *Node) multicastFinding(gossiping *gossip.Group) Finding {
	group, err := gossiping.Multicast()
	if err != nil {
		return Finding{Topic: "multicast", Text: fmt.Sprintf("not used (%v)", err)}
	}
	var deaf []string
	for _, m := range n.Members() {
		if m.Alive && !m.Multicast {
			deaf = append(deaf, m.Peer.Name)
		}
	}
	if len(deaf) == 0 {
		return Finding{Topic: "multicast", Text: fmt.Sprintf("all live members hear %s", group)}
	}
	return Finding{Topic: "multicast",
		Text:   fmt.Sprintf("unicast is used for those that don't hear %s: %s", group, strings.Join(deaf, ", ")),
		Remedy: fmt.Sprintf("none is needed; on one network segment, allowing IGMP and UDP to %s saves traffic", group)}
}

// examine tests the paths to a member on a new connection, since a firewall
// may let an old one be.
func (n *Node) examine(ctx context.Context, m Member) (found []Finding, unsure bool) {
	name := m.Peer.Name
	link, err := n.dial(ctx, m.Peer.ID, rpc.Control)
	if err != nil {
		return n.explainUnreachable(m, err), admission.MayBeStall(err)
	}
	defer link.Close()
	var faults []Finding
	self, _ := n.Member(n.Self().ID)
	text := fmt.Sprintf("TCP and UDP work both ways with %s", link.Remote.Addr)
	switch {
	case link.Remote.Path == rpc.CalledBack:
		text = "calls this node back when it is asked to through " + link.Remote.Relay
	case link.Remote.Path == rpc.Relayed:
		text = "is reached through " + link.Remote.Relay + ", which carries all that passes"
	case self.OutboundOnly || m.OutboundOnly:
		text = fmt.Sprintf("answers at %s", link.Remote.Addr)
	default:
		if faults, _, err = n.Probe(ctx, link); err != nil {
			return []Finding{{Topic: name, Bad: true, Text: "lost the connection to " + name, Remedy: "try again"}}, admission.MayBeStall(err)
		}
	}
	unsure = len(faults) > 0
	if !unsure {
		faults = []Finding{{Topic: name, Text: text}}
	}
	if theirs := rpc.Clip(link.Remote.Greeting.GetRelease()); theirs != n.net.Release.Version {
		faults = append(faults, Finding{Topic: name, Text: fmt.Sprintf("runs Lull %s and this node runs %s; they can work together", theirs, n.net.Release.Version)})
	}
	return faults, unsure
}

func (n *Node) explainUnreachable(m Member, err error) []Finding {
	name := m.Peer.Name
	known, _ := n.Member(m.Peer.ID) // the dial may have brought news
	relays, _ := n.OutboundOnly()
	failure, unreachable := errors.AsType[*rpc.DialError](err)
	switch {
	case n.net.ShutOut() != nil:
		return nil // said once, not for each member
	case known.Incompatible:
		return []Finding{{Topic: name, Bad: true, Text: name + " " + known.Release().Obstacle(), Remedy: known.Release().Remedy()}}
	case !unreachable || !failure.Addr().IsValid():
		return []Finding{fault(name, err)}
	case errors.Is(err, transport.ErrOtherPool):
		return []Finding{{Topic: name, Bad: true, Text: name + " now belongs to another pool", Remedy: "have an admin run `lull revoke " + name + "`"}}
	case known.Stopped:
		return []Finding{{Topic: name, Text: name + " was stopped", Remedy: "run `lull up` there"}}
	case relays.Bad:
		return []Finding{{Topic: name, Bad: true, Text: fmt.Sprintf("%s can't be reached without a relay, or is off (%v)", name, failure), Remedy: "see the line on relays above"}}
	case known.OutboundOnly:
		return []Finding{{Topic: name, Bad: true,
			Text: fmt.Sprintf("%s can only call out, and is off, asleep or without a relay (%v)", name, failure), Remedy: "if it is running, run `lull doctor` there"}}
	}
	remedy := membership.OpenThere("TCP", failure.Addr().Port(), name)
	if m.Alive {
		return []Finding{{Topic: name, Bad: true, Text: fmt.Sprintf("%s is alive, but TCP from this node doesn't reach it (%v)", name, failure), Remedy: remedy}}
	}
	return []Finding{{Topic: name, Bad: true,
		Text:   fmt.Sprintf("%s is off, asleep or behind a firewall (%v)", name, failure),
		Remedy: "if it is running, " + remedy}}
}
