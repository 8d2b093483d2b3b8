package stored

import (
	"slices"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/usage"
	"github.com/lullpool/lull/internal/statedir"
)

type ledger struct {
	Format  int          `json:"format"`
	Periods usage.Ledger `json:"periods"`
}

const ledgerFile = "ledger.json"

// ReadLedger reads when each user has had this host. If that was never stored, the totals make its first period.
func ReadLedger(dir statedir.Dir, totals Usage) (usage.Ledger, error) {
	var l ledger
	if err := read(dir, ledgerFile, &l, "the count starts afresh"); err != nil || l.Format > 0 {
		return slices.DeleteFunc(l.Periods, func(p usage.Period) bool { return p.Users == nil }), err
	}
	for _, u := range totals.Users {
		l.Periods.Enter(totals.At, model.User{Owner: u.Owner, Name: u.Name}.String(), usage.Totals{Tasks: int64(u.Tasks), CPU: u.CPU})
	}
	return l.Periods, nil
}

// WriteLedger stores it.
func WriteLedger(dir statedir.Dir, periods usage.Ledger) error {
	return write(dir, ledgerFile, ledger{format, periods})
}
