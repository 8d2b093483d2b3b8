package store

import (
	"database/sql"
	"testing"
)

func TestOnlyAWriteThatAsksForItIsNotSynced(t *testing.T) {
	const normal, full = 1, 2 // SQLite's numbers
	s, _ := withJob(t)
	for _, when := range []Durability{Synced, WithNext, WithNext, Synced, WithNext, Synced} {
		var level int
		check(t, s.transact(func(tx *sql.Tx) error { return tx.QueryRow(`PRAGMA synchronous`).Scan(&level) }, when, false))
		if want := map[Durability]int{Synced: full, WithNext: normal}[when]; level != want {
			t.Fatalf("durability %d has synchronous = %d", when, level)
		}
	}
}
