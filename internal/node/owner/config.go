package owner

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/node/local"
	"github.com/lullpool/lull/internal/sandbox"
	"github.com/lullpool/lull/internal/settings"
)

const defaultCache = 20 * model.GiB

// loadedConfig is the outcome of one reading of config.toml. It never changes.
type loadedConfig struct {
	settings.Config                                 // the last good one
	accounts        map[model.User]*sandbox.Account // of its real_users
	good            bool                            // there has been a good one
	err             error                           // of this reading
	stamp           fileStamp
}

// fileStamp tells one saving of a file from the next. A missing file's is zero.
type fileStamp struct {
	size    int64
	changed time.Time
	mode    os.FileMode
}

// Config returns the settings in force, without a look at the file.
func (s *Service) Config() *settings.Config { return &s.config.Load().Config }

// Fresh returns the settings in force, after applying any change to the file.
func (s *Service) Fresh() *settings.Config {
	if s.configStamp() != s.config.Load().stamp {
		s.reload()
	}
	return s.Config()
}

// Err says what is wrong with config.toml as it is now.
func (s *Service) Err() error {
	s.reload()
	return s.config.Load().err
}

// CacheLimit returns the size that the cache of files may have.
func (s *Service) CacheLimit() model.Bytes {
	return cmp.Or(s.Config().Lend.CacheSize.Value, defaultCache)
}

// StandbyDisk returns how much the node may keep of other homes' jobs.
func (s *Service) StandbyDisk() model.Bytes {
	if set := s.Config().Lend.StandbyDisk; set != nil {
		return set.Value
	}
	return min(model.Bytes(cas.DiskSize(string(s.Dir))/20), 20*model.GiB)
}

// MostStandbys returns how many its own jobs may have.
func (s *Service) MostStandbys() int { return s.Config().Jobs.MostStandbys() }

func (s *Service) configStamp() (stamp fileStamp) {
	if info, err := os.Stat(s.Dir.Path(settings.ConfigFile)); err == nil {
		stamp = fileStamp{info.Size(), info.ModTime(), info.Mode()}
	}
	return stamp
}

func (s *Service) watchConfig(ctx context.Context) {
	tick := time.Tick(500 * time.Millisecond)
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			s.reload()
		}
	}
}

// reload applies config.toml if it has changed. An editor may empty or remove
// the file as it saves, which must not pass for the defaults.
func (s *Service) reload() {
	s.mu.Lock()
	defer s.mu.Unlock()
	stamp := s.configStamp()
	if stamp == s.config.Load().stamp {
		return
	}
	pause := 30 * time.Millisecond
	if stamp.size == 0 {
		pause = 500 * time.Millisecond
	}
	time.Sleep(pause)
	if stamp == s.configStamp() {
		s.readConfig()
		s.configure()
	}
}

// readConfig keeps the last good configuration in force if the file is wrong. It needs mu.
func (s *Service) readConfig() {
	next := *s.config.Load()
	next.stamp = s.configStamp()
	config, err := settings.ReadConfig(s.Dir.Path(settings.ConfigFile))
	var accounts map[model.User]*sandbox.Account
	if err == nil {
		accounts, err = realAccounts(config.Lend.RealUsers)
	}
	switch {
	case err == nil:
		next.Config, next.accounts, next.good, next.err = config, accounts, true, nil
	case next.good:
		next.err = fmt.Errorf("%w; the earlier settings stay in force", err)
	default:
		next.err = fmt.Errorf("%w; the node lends nothing until that is mended", err)
	}
	s.config.Store(&next)
	s.Log.Configure(next.Log.Level.Value, next.Log.Format.JSON)
	s.runFactsSoon()
	if next.err != nil {
		s.Log.Error("bad configuration", "error", next.err)
	}
}

func realAccounts(users []settings.RealUser) (map[model.User]*sandbox.Account, error) {
	accounts := map[model.User]*sandbox.Account{}
	for _, user := range users {
		name := user.Value.Name
		a, err := local.Lookup(name)
		if err != nil {
			return nil, fmt.Errorf("real_users in %s: %w; take it off the list", settings.ConfigFile, err)
		}
		if a.UID == 0 || a.GID == 0 {
			return nil, fmt.Errorf("real_users in %s: %s has root's uid or group, which no guest may; take it off the list", settings.ConfigFile, name)
		}
		accounts[user.Value] = &sandbox.Account{Name: name, UID: a.UID, GID: a.GID, Groups: a.Groups}
	}
	return accounts, nil
}
