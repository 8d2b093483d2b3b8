package starmap

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"go.starlark.net/lib/math"
	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"
	"go.starlark.net/syntax"

	"github.com/lullpool/lull/internal/core/place"
)

// again is what wider() and query() return.
type again string

const (
	wider again = "wider"
	query again = "query"
)

func (a again) String() string        { return string(a) + "()" }
func (a again) Type() string          { return a.String() }
func (a again) Freeze()               {}
func (a again) Truth() starlark.Bool  { return true }
func (a again) Hash() (uint32, error) { return starlark.String(a).Hash() }

// reservation is what reserve() returns.
type reservation struct {
	hosts starlark.Value
	after time.Duration
}

func (r reservation) String() string {
	return fmt.Sprintf("reserve(%s, %v)", r.hosts, r.after.Seconds())
}
func (r reservation) Type() string          { return "reserve()" }
func (r reservation) Freeze()               { r.hosts.Freeze() }
func (r reservation) Truth() starlark.Bool  { return true }
func (r reservation) Hash() (uint32, error) { return 0, errors.New("unhashable type: reserve()") }

func reserve(_ *starlark.Thread, b *starlark.Builtin, args starlark.Tuple, named []starlark.Tuple) (starlark.Value, error) {
	var hosts, after starlark.Value
	if err := starlark.UnpackArgs(b.Name(), args, named, "hosts", &hosts, "after", &after); err != nil {
		return nil, err
	}
	if kind := hosts.Type(); kind != "list" && kind != "tuple" {
		return nil, fmt.Errorf("reserve: hosts has type %s; give a list of hosts for the job that is being placed", kind)
	}
	seconds, ok := starlark.AsFloat(after)
	if inRange := seconds >= 0 && seconds <= place.MaxAfter.Seconds(); !ok || !inRange {
		return nil, fmt.Errorf("reserve: after is %s; give from 0 to %v seconds, or return a plain list to wait for as long as it takes", after, place.MaxAfter.Seconds())
	}
	return reservation{hosts, time.Duration(seconds * float64(time.Second))}, nil
}

// predeclared returns the names that a script has besides Starlark's own.
func predeclared(random *rand.Rand) starlark.StringDict {
	mappers := starlark.StringDict{}
	for _, name := range place.Names {
		b := mapper(name)
		mappers[b.Name()] = b
	}
	return starlark.StringDict{
		"math":    math.Module,
		"mappers": &starlarkstruct.Module{Name: "mappers", Members: mappers},
		"random":  &starlarkstruct.Module{Name: "random", Members: randomMembers(random)},
		"reserve": starlark.NewBuiltin("reserve", reserve),
		"sum":     unary("sum", sum),
		"wider":   nullary("wider", func() starlark.Value { return wider }),
		"query":   nullary("query", func() starlark.Value { return query }),
	}
}

func nullary(name string, f func() starlark.Value) *starlark.Builtin {
	return starlark.NewBuiltin(name, func(_ *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, named []starlark.Tuple) (starlark.Value, error) {
		return f(), starlark.UnpackPositionalArgs(name, args, named, 0)
	})
}

func unary(name string, f func(starlark.Value) (starlark.Value, error)) *starlark.Builtin {
	return starlark.NewBuiltin(name, func(_ *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, named []starlark.Tuple) (starlark.Value, error) {
		var v starlark.Value
		if err := starlark.UnpackPositionalArgs(name, args, named, 1, &v); err != nil {
			return nil, err
		}
		v, err := f(v)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return v, nil
	})
}

func elements(v starlark.Value) ([]starlark.Value, error) {
	items, ok := v.(starlark.Iterable)
	if !ok {
		return nil, fmt.Errorf("got %s, want a list", v.Type())
	}
	return slices.Collect(starlark.Elements(items)), nil
}

func sum(v starlark.Value) (starlark.Value, error) {
	items, err := elements(v)
	total := starlark.Value(starlark.MakeInt(0))
	for i := 0; i < len(items) && err == nil; i++ {
		total, err = starlark.Binary(syntax.PLUS, total, items[i])
	}
	return total, err
}

func randomMembers(random *rand.Rand) starlark.StringDict {
	return starlark.StringDict{
		"random": nullary("random", func() starlark.Value { return starlark.Float(random.Float64()) }),
		"choice": unary("choice", func(v starlark.Value) (starlark.Value, error) {
			items, ok := v.(starlark.Indexable)
			if !ok || items.Len() == 0 {
				return nil, errors.New("it takes a list that isn't empty")
			}
			return items.Index(random.IntN(items.Len())), nil
		}),
		"shuffled": unary("shuffled", func(v starlark.Value) (starlark.Value, error) {
			items, err := elements(v)
			random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
			return starlark.NewList(items), err
		}),
	}
}

// mapper wraps a built-in mapper as a function of (request, hosts, job).
func mapper(name string) *starlark.Builtin {
	return starlark.NewBuiltin(strings.ReplaceAll(name, "-", "_"), func(_ *starlark.Thread, b *starlark.Builtin, args starlark.Tuple, named []starlark.Tuple) (starlark.Value, error) {
		var (
			request *requestValue
			hosts   starlark.Iterable
			job     *jobValue
		)
		if err := starlark.UnpackArgs(b.Name(), args, named, "request", &request, "hosts??", &hosts, "job??", &job); err != nil {
			return nil, err
		}
		if job == nil {
			job = request.jobs[0]
		}
		list, err := request.delegate(name, request.load(job), hosts)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", b.Name(), err)
		}
		return list, nil
	})
}

// delegate returns a built-in mapper's list for a job, among some of its hosts or all.
func (v *requestValue) delegate(name string, job *jobValue, only starlark.Iterable) (starlark.Value, error) {
	r, want, at := *v.request, *job.want, 0
	if only != nil {
		want.Hosts = nil
		seen := make([]bool, len(job.hosts))
		for item := range starlark.Elements(only) {
			h, _, err := v.entry(job, item)
			if err != nil {
				return nil, err
			}
			if h != nil && !seen[h.index] {
				seen[h.index], want.Hosts = true, append(want.Hosts, *h.host)
			}
		}
	}
	if place.NeedsGraph(name) {
		r.Wants, at = slices.Clone(r.Wants), job.index
		r.Wants[at] = want
	} else {
		r.Wants, r.Edges = []place.Want{want}, nil
	}
	r.Explain = true // a script must do the same when it is only being shown
	plan, err := place.Builtin(name)(&r)
	if err != nil || plan.Query {
		return query, err
	}
	return listOf(plan.Hosts[at], func(c place.Choice) starlark.Value {
		return starlark.Tuple{job.byNode[c.Node], starlark.Float(c.Score)}
	}), nil
}
