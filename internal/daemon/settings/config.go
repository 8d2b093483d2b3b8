// Package settings reads what the owner has chosen for a node: config.toml,
// and over it the flags that `lull up` remembers.
package settings

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sort"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/statedir"
)

// Config is config.toml. A zero field means the default.
type Config struct {
	Listen string
	Labels map[string]string
	Lend   Lend
	Jobs   Jobs
}

// Jobs is the [jobs] table.
type Jobs struct {
	Home string
	Keep Duration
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
}

// Each setting checks itself as it is decoded, so that an error has a line.
type (
	// Mode is a way to lend.
	Mode struct{ Value model.Lend }
	// CPUs is a number of them.
	CPUs struct{ Value int }
	// Size is a number of bytes.
	Size struct{ Value model.Bytes }
	// Mount is PATH or PATH:rw.
	Mount struct{ Value model.Mount }
	// Duration is a length of time.
	Duration struct{ Value time.Duration }
	// Tier is the best sandbox to use.
	Tier struct{ Value string }
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Mode) UnmarshalText(text []byte) (err error) {
	m.Value, err = model.ParseLend(strings.ToLower(string(text)))
	return err
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *CPUs) UnmarshalText(text []byte) (err error) {
	c.Value, err = model.ParseCPUs(string(text))
	return err
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) (err error) {
	s.Value, err = model.ParseMemory(string(text))
	return err
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Mount) UnmarshalText(text []byte) (err error) {
	m.Value, err = model.ParseMount(string(text))
	return err
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	d.Value, err = model.ParseDuration(string(text))
	return err
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Tier) UnmarshalText(text []byte) error {
	if t.Value = string(text); t.Value != "system" && t.Value != "user" && t.Value != "basic" {
		return fmt.Errorf("%q is not a sandbox tier; choose system, user or basic", text)
	}
	return nil
}

const (
	configFile = "config.toml"
	maxConfig  = model.MiB
)

// ReadConfig reads a node's config.toml. It need not have one.
func ReadConfig(dir statedir.Dir) (Config, error) {
	path := dir.Path(configFile)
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
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

func parse(data []byte) (config Config, err error) {
	if data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data); err != nil {
		return config, err
	}
	err = toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(&config)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return config, fmt.Errorf("line %d: there is no setting %q; docs/configuration.md lists them", line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		text := strings.TrimPrefix(bad.Error(), "toml: ")
		if rest, ok := strings.CutPrefix(text, "cannot decode TOML "); ok { // and goes on to name Go types
			kind, _, _ := strings.Cut(rest, " into ")
			text = "this setting takes no " + kind + "; docs/configuration.md shows how to write it"
		}
		return config, fmt.Errorf("line %d: %s", line, text)
	}
	if err != nil {
		return config, fmt.Errorf("line %d: %w", lineOf(err, data), err)
	}
	return config, CheckLabels(config.Labels)
}

// lineOf finds the line that gives an error. The decoder doesn't say, when a
// setting refuses a value that isn't a string.
func lineOf(err error, data []byte) int {
	lines := bytes.SplitAfter(data, []byte("\n"))
	return 1 + sort.Search(len(lines), func(i int) bool {
		got := toml.Unmarshal(bytes.Join(lines[:i+1], nil), new(Config))
		return got != nil && got.Error() == err.Error()
	})
}

// maxLabels leaves room in a datagram for the rest of an ad.
const maxLabels = 500

// CheckLabels refuses labels that don't fit in an ad.
func CheckLabels(labels map[string]string) error {
	size := 0
	for key, value := range labels {
		size += len(key) + len(value) + 8
	}
	if size > maxLabels {
		return fmt.Errorf("the labels take %d bytes, and an ad has room for %d; use fewer or shorter ones", size, maxLabels)
	}
	return nil
}
