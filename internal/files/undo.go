package files

import "github.com/lullpool/lull/internal/core/model"

// Instead returns the changes that take files from base with earlier applied,
// to base with changes applied: a retry's, and those that undo its failure's.
func Instead(base, earlier, changes model.Manifest) model.Manifest {
	have, want := Overlay(base, earlier), Overlay(base, changes)
	had, wanted := Lookup(have), Lookup(want)
	var entries []model.Entry
	for _, e := range want.Entries {
		if was, ok := had(e.Path); !ok || !unchanged(was, e) {
			entries = append(entries, e)
		}
	}
	for _, e := range have.Entries {
		if _, ok := wanted(e.Path); !ok && len(below(want, e.Path)) == 0 {
			entries = append(entries, model.Entry{Path: e.Path, Kind: model.Deleted})
		}
	}
	sortEntries(entries)
	var leaves leafStack
	kept := entries[:0]
	for _, e := range entries {
		if leaves.above(e) == "" { // else it goes with its directory
			kept = append(kept, e)
		}
	}
	return model.Manifest{Entries: kept}
}
