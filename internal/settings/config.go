// Package settings reads and checks config.toml, in which the owner says how a node
// behaves. It writes nothing; what a node keeps between runs is in settings/stored.
package settings

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
	"github.com/lullpool/lull/internal/core/policy"
	"github.com/lullpool/lull/internal/core/rule"
	"github.com/lullpool/lull/internal/core/standby"
	"github.com/lullpool/lull/internal/tomlfile"
)

// Config is config.toml. A zero field means the default.
type Config struct {
	Listen        string
	PublicAddress PublicAddress `toml:"public_address"`
	Labels        map[string]string
	Lend          Lend
	Jobs          Jobs
	Facts         Facts
	Class         map[string]Class

	Log      Log
	Metrics  Metrics
	Overflow *Overflow // nil without the table
}

// Facts is the [facts] table.
type Facts struct {
	Script string // a shell line
	Every  Duration
}

// Class is a [class.NAME] table: defaults for the jobs that name it.
type Class struct {
	CPUs    CPUs
	Memory  Size
	GPUs    Count
	Time    Duration
	Require Condition
	Rank    Number
	Mapper  Mapper
	Facts   map[string]Fact
	Program map[string]string // by platform
}

// Jobs is the [jobs] table.
type Jobs struct {
	Home     string
	Keep     Duration
	Send     Send
	Mapper   Mapper
	Weights  place.Weights
	Standbys *Standbys

	Clusters []Cluster
}

// Order returns the clusters that the node's jobs prefer, after its own.
func (j *Jobs) Order() (order []string) {
	for _, c := range j.Clusters {
		order = append(order, c.Value)
	}
	return order
}

// MostStandbys returns how many the node's jobs may have.
func (j *Jobs) MostStandbys() int {
	if j.Standbys == nil {
		return standby.Most
	}
	return j.Standbys.Value
}

// Lend is the [lend] table.
type Lend struct {
	Mode      Mode
	CPUs      CPUs
	Memory    Size
	Mounts    []Mount
	CacheSize Size `toml:"cache_size"`
	Scratch   Size
	Sandbox   Tier
	Pids      Count

	Hours     []Hours
	Accept    Condition
	Priority  Number
	IdleAfter Duration  `toml:"idle_after"`
	YieldTo   []Program `toml:"yield_to"`
	OnBattery bool      `toml:"on_battery"`

	KeepCPUs   Count  `toml:"keep_cpus"`
	KeepMemory Amount `toml:"keep_memory"`
	KeepGPUs   Count  `toml:"keep_gpus"`
	KeepDisk   Size   `toml:"keep_disk"`

	StandbyDisk *Amount `toml:"standby_disk"`

	Network      Network
	Devices      []Device
	RealUsers    []RealUser `toml:"real_users"`
	TransferRate Rate       `toml:"transfer_rate"`
	RelayRate    RelayRate  `toml:"relay_rate"`

	EvictAfter Duration `toml:"evict_after"`
	Grace      Duration

	OverheadCPU     CPUBound     `toml:"overhead_cpu"`
	OverheadNetwork NetworkBound `toml:"overhead_network"`
}

// Bounds returns the owner's, with the defaults filled in.
func (l *Lend) Bounds() manager.Bounds {
	return manager.Bounds{CPU: cmp.Or(l.OverheadCPU.Value, manager.Default.CPU), Network: cmp.Or(l.OverheadNetwork.Value, manager.Default.Network)}
}

// Policy returns the owner's rules, with the defaults filled in.
func (l *Lend) Policy() policy.Policy {
	p := policy.Policy{
		Accept: l.Accept.Value, Priority: l.Priority.Value, OnBattery: l.OnBattery,
		IdleAfter: l.IdleAfter.Or(policy.IdleAfter), EvictAfter: l.EvictAfter.Or(policy.EvictAfter), Grace: l.Grace.Or(policy.Grace),
	}
	for _, span := range l.Hours {
		p.Hours = append(p.Hours, span.Value)
	}
	for _, program := range l.YieldTo {
		p.YieldTo = append(p.YieldTo, program.Value)
	}
	return p
}

const (
	// ConfigFile is the file's name in the state directory.
	ConfigFile = "config.toml"
	maxConfig  = model.MiB
)

// ReadConfig reads a config.toml. A node need not have one.
func ReadConfig(path string) (Config, error) {
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return Config{}, nil
	} else if err == nil && info.Size() > int64(maxConfig) {
		return Config{}, fmt.Errorf("%s is larger than %s, so it is hardly a configuration", path, maxConfig)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return Config{}, err
	}
	config, err := parse(data)
	if err == nil {
		err = config.complete(filepath.Dir(path), data)
	}
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

func parse(data []byte) (Config, error) {
	config, err := tomlfile.Decode[Config](data, "docs/reference/configuration.md", noSuchKey)
	return config, cmp.Or(err, CheckLabels(config.Labels))
}

// complete reads the mappers' files, and checks what no single value can.
func (c *Config) complete(dir string, data []byte) error {
	at := func(text string, err error) error {
		return fmt.Errorf("line %d: %w", 1+bytes.Count(data[:max(bytes.Index(data, []byte(text)), 0)], []byte("\n")), err)
	}
	if err := c.Jobs.Mapper.Load(dir); err != nil {
		return at(c.Jobs.Mapper.Name, err)
	}
	if key, err := c.Overflow.complete(dir); err != nil {
		return fmt.Errorf("line %d: %w", overflowLine(data, key), err)
	}
	for name, class := range c.Class {
		if err := class.Mapper.Load(dir); err != nil {
			return at(class.Mapper.Name, err)
		}
		for platform, program := range class.Program {
			if !regexp.MustCompile(`^linux/[a-z0-9]+$`).MatchString(platform) || program == "" {
				return at(platform, fmt.Errorf(`%q is not a platform with a program; write one like "linux/amd64" = "./sim"`, platform))
			}
		}
		for fact, value := range class.Facts {
			if err := model.CheckFact(fact, value.Value); err != nil {
				return at(fact, err)
			}
		}
		c.Class[name] = class
	}
	return nil
}

func noSuchKey(key []string) string {
	text, name := fmt.Sprintf("there is no setting %q", strings.Join(key, ".")), key[len(key)-1]
	tables := map[string]string{}
	for _, table := range []struct {
		name   string
		fields reflect.Type
	}{
		{"overflow", reflect.TypeFor[Overflow]()}, {"log", reflect.TypeFor[Log]()},
		{"jobs.weights", reflect.TypeFor[place.Weights]()}, {"class.NAME", reflect.TypeFor[Class]()}, {"facts", reflect.TypeFor[Facts]()},
		{"jobs", reflect.TypeFor[Jobs]()}, {"lend", reflect.TypeFor[Lend]()}, {"", reflect.TypeFor[Config]()},
	} {
		for field := range table.fields.Fields() {
			tables[cmp.Or(field.Tag.Get("toml"), strings.ToLower(field.Name))] = table.name
		}
	}
	if table, ok := tables[name]; ok && table == "" {
		return text + "; it belongs at the top, before any [table]"
	} else if ok {
		return fmt.Sprintf("%s; it belongs under [%s]", text, table)
	} else if nearest := rule.Nearest(name, slices.Sorted(maps.Keys(tables))); nearest != "" {
		return fmt.Sprintf("%s; did you mean %s?", text, nearest)
	}
	return text + "; docs/reference/configuration.md lists them"
}

// maxLabels leaves room in a datagram for the rest of an ad.
const maxLabels = 500

// Room returns the bytes that an ad has left beside these labels and facts.
func Room(tables ...map[string]string) int {
	room := maxLabels
	for _, table := range tables {
		for key, value := range table {
			room -= len(key) + len(value) + 8
		}
	}
	return room
}

// CheckLabels refuses labels that don't fit in an ad.
func CheckLabels(labels map[string]string) error {
	if room := Room(labels); room < 0 {
		return fmt.Errorf("the labels take %d bytes, and an ad has room for %d; use fewer or shorter ones", maxLabels-room, maxLabels)
	}
	return nil
}
