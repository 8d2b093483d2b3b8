package delivery

import (
	"fmt"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/deliver"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/shellsyntax"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// heldNotes tells of a job's held writes, and gives the command that delivers them.
func heldNotes(st *pb.JobStatus) (notes []string) {
	held := st.GetHeldWrites()
	if paths := wire.Strings(held.GetPaths()); len(paths) > 0 {
		what, outs := strings.Join(paths, ", "), paths
		if dir := string(held.GetAllIn()); dir != "" {
			what, outs = what+" and more", []string{dir}
		}
		notes = append(notes, fmt.Sprintf("writes to %s are held, as they are beyond the job's reach; `%s` delivers them",
			what, fetchLine(st, outs)))
	}
	if paths := wire.Strings(held.GetHidden()); len(paths) > 0 {
		notes = append(notes, fmt.Sprintf("tools' own files were left out (%s); if you want them, run `%s`", strings.Join(paths, ", "), fetchLine(st, paths)))
	}
	return wire.Each(notes, wire.Text)
}

func fetchLine(st *pb.JobStatus, outs []string) string {
	words := []string{"lull", "fetch", st.GetId()}
	for _, out := range outs {
		words = append(words, "--out", out)
	}
	return shellsyntax.Line(words)
}

// inReach reads a result's changes, leaving out those that are held.
func (j *Job) inReach(ws model.Workspace, changes *pb.Content) (model.Manifest, manifest.Opened, error) {
	m, opened, err := j.tracker.Contents.Changes(wire.Blob(changes))
	if err != nil {
		return m, opened, err
	}
	// The home has checked the host's reach, so this checks the home's.
	if m.Reach > model.ProjectReach {
		home, untrusted := j.Untrusted()
		if m.Reach > j.tracker.ReachOf(j.Actor.UID, j.Home()) {
			home.Name, untrusted = j.tracker.Nodes.Name(j.Home()), true
		}
		if untrusted {
			return m, opened, fmt.Errorf("its tasks wrote outside the project, but its home is not trusted; run `lull trust %s`, or `lull fetch %s --to DIR`", home.Name, j.ID)
		}
	}
	m, _, err = deliver.SplitHeld(ws, m)
	return m, opened, err
}

// ReachOf returns the most that a job of a user's can have through that home.
func (t *Tracker) ReachOf(uid uint32, home model.NodeID) model.Reach {
	if member, _ := t.Pool.Member(home); home == t.Pool.Self().ID || t.Consent.Trusts(uid, member.Peer) {
		return model.FullReach
	}
	return model.ProjectReach
}
