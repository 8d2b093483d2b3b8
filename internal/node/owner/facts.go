package owner

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/settings"
)

// scriptFacts is the outcome of the owner's facts script.
type scriptFacts struct {
	values map[string]string
	err    error
}

func (s *Service) runFactsSoon() {
	select {
	case s.factsDue <- struct{}{}:
	default:
	}
}

func (s *Service) watchFacts(ctx context.Context) {
	var next <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.factsDue:
		case <-next:
		}
		var values map[string]string
		var err error
		next = nil
		if config := s.Config().Facts; config.Script != "" {
			values, err = runScript(ctx, config.Script, string(s.Dir))
			next = time.After(max(config.Every.Or(time.Minute), time.Second))
		}
		s.mu.Lock()
		changed := !maps.Equal(values, s.facts.values)
		s.facts = scriptFacts{values, err}
		if changed {
			s.configure()
		}
		s.mu.Unlock()
	}
}

// profile describes the machine. It needs mu.
func (s *Service) profile(labels map[string]string, gpus []sensor.GPU, lent []settings.Device) *model.Profile {
	self, m := s.Pool.Self(), &s.Machine.facts
	short := func(text string, most int) string { return strings.ToValidUTF8(text[:min(len(text), most)], "") }
	p := &model.Profile{
		Owner: self.Owner, Groups: self.Groups, OS: short(m.OS, 20), OSVersion: short(m.OSVersion, 12), Kernel: short(m.Kernel, 32), CPU: short(m.CPU, 48),
		Speed: s.Machine.lentSpeed(), Features: m.Features, Devices: slices.DeleteFunc(slices.Clone(m.Devices), func(name string) bool { return !slices.Contains(lent, settings.Device{Value: name}) }),
	}
	for i, gpu := range gpus {
		if i == 0 {
			p.GPUMemory, p.Devices = gpu.Memory, append(p.Devices, "gpu", short(gpu.Name, 40))
		}
		p.GPUMemory = min(p.GPUMemory, gpu.Memory)
	}
	if s.factsTrouble(labels) == nil {
		p.Facts = s.facts.values
	}
	return p
}

// factsTrouble says why the script's facts are not published. It needs mu.
func (s *Service) factsTrouble(labels map[string]string) error {
	if s.facts.err == nil && settings.Room(labels, s.facts.values) < 0 {
		return fmt.Errorf("its facts and the labels are %d bytes too long for an ad; print fewer or shorter ones", -settings.Room(labels, s.facts.values))
	}
	return s.facts.err
}
