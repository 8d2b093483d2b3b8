package owner

import (
	"errors"
	"time"

	corehost "github.com/lullpool/lull/internal/core/host"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/settings/stored"
	"github.com/lullpool/lull/internal/wire"
)

// restoreUsage gives the host what each user had used when the daemon last ran.
func (s *Service) restoreUsage() {
	usage, err := stored.ReadUsage(s.Dir)
	if err != nil {
		s.Log.Warn("users' shares start afresh", "error", err)
	}
	ledger, err := stored.ReadLedger(s.Dir, usage)
	if err != nil {
		s.Log.Warn("`lull usage` starts afresh", "error", err)
	}
	s.Host.Remember(wire.Each(usage.Users, func(u stored.UserUsage) corehost.Account {
		return corehost.Account{User: model.User{Pool: u.Pool, Owner: u.Owner, Name: u.Name}, Recent: u.Recent, Used: time.Duration(u.CPU * 1e9), Tasks: u.Tasks}
	}), time.Since(usage.At), ledger)
}

// SaveUsage stores what each user has used, so that fair shares outlast a restart.
func (s *Service) SaveUsage() {
	_, accounts := s.Host.Guests()
	if len(accounts) == 0 {
		return
	}
	usage := stored.Usage{At: time.Now(), Users: wire.Each(accounts, func(a corehost.Account) stored.UserUsage {
		return stored.UserUsage{Pool: a.User.Pool, Owner: a.User.Owner, Name: a.User.Name, Recent: a.Recent, CPU: a.Used.Seconds(), Tasks: a.Tasks}
	})}
	if err := errors.Join(usage.Write(s.Dir), stored.WriteLedger(s.Dir, s.Host.Ledger())); err != nil {
		s.Log.Warn("could not store users' shares", "error", err)
	}
}
