// Package runner is the helper process that holds one claim's namespaces and
// spawns its tasks, and the protocol that package sandbox speaks to it.
//
// The daemon decides what a guest sees and prepares the directories; the
// runner only mounts, confines, spawns and reaps. It has three threads of
// note. The main one keeps its privileges and the host's view, for mounting.
// The spawning one is confined once, so that a task inherits its confinement
// for the price of a bare fork and exec. The watching one delivers signals
// and enforces the lease.
package runner
