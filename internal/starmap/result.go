package starmap

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"go.starlark.net/starlark"

	"github.com/lullpool/lull/internal/core/place"
)

// plan reads what place returned.
func (v *requestValue) plan(result starlark.Value) (place.Plan, error) {
	plan, left := place.Plan{Hosts: make([][]place.Choice, len(v.jobs))}, maxEntries
	lists := []starlark.Tuple{{v.jobs[0], result}}
	switch result := result.(type) {
	case again:
		if result == query && v.request.Fresh {
			return plan, errors.New("place returned query(), but the hosts were just asked; test request.fresh first")
		}
		plan.Query, plan.Wider = result == query, result == wider && !v.request.Widest
		return plan, nil
	case reservation:
		lists[0][1], plan.After = result.hosts, result.after
	case *starlark.Dict:
		lists = result.Items()
	}
	for _, pair := range lists {
		job, err := v.job(pair[0])
		if err != nil {
			return plan, err
		}
		var items starlark.Indexable
		switch list := pair[1].(type) {
		case *starlark.List:
			items = list
		case starlark.Tuple:
			items = list
		default:
			return plan, fmt.Errorf("place returned %s; return a list of hosts, or a dict of such lists by job", list.Type())
		}
		left -= items.Len()
		if left < 0 {
			return plan, fmt.Errorf("place returned more than %d entries; list a host at most host.room times", maxEntries)
		}
		var list []place.Choice
		for i := range items.Len() {
			h, score, err := v.entry(job, items.Index(i))
			if err != nil {
				return plan, err
			}
			if h != nil {
				list = append(list, place.Choice{Node: h.host.Node, Score: score})
			}
		}
		plan.Hosts[job.index] = list
	}
	return plan, nil
}

// job finds a job by itself, its ID or its name.
func (v *requestValue) job(key starlark.Value) (*jobValue, error) {
	if job, ok := key.(*jobValue); ok {
		return job, nil
	}
	name, ok := starlark.AsString(key)
	if !ok {
		return nil, fmt.Errorf("place returned a dict with a key of type %s; use jobs, or their IDs or names", key.Type())
	}
	if i := slices.IndexFunc(v.jobs, func(j *jobValue) bool { return j.identity == name || j.label == name }); i >= 0 {
		return v.jobs[i], nil
	}
	var names []string
	for _, j := range v.jobs {
		names = append(names, j.label)
	}
	return nil, fmt.Errorf("there is no job %q; %s", oneLine(name), hint(name, names, "use one of request.jobs"))
}

// entry reads a host, a name, or a pair of either and a score. A host of the
// pool that is no candidate for the job comes back as nil.
func (v *requestValue) entry(job *jobValue, item starlark.Value) (h *hostValue, score float64, err error) {
	if pair, ok := item.(starlark.Tuple); ok && len(pair) == 2 {
		if score, ok = starlark.AsFloat(pair[1]); !ok {
			return nil, 0, fmt.Errorf("a score has type %s; write (host, number)", pair[1].Type())
		}
		if math.IsNaN(score) || math.IsInf(score, 0) {
			return nil, 0, fmt.Errorf("a score is %v; give a finite number", score)
		}
		item = pair[0]
	}
	switch item := item.(type) {
	case *hostValue:
		return v.load(job).byNode[item.host.Node], score, nil
	case starlark.String:
		name := string(item)
		if !v.known[name] {
			return nil, 0, fmt.Errorf("there is no host %q; %s", oneLine(name), hint(name, slices.Collect(maps.Keys(v.known)), "use one of request.hosts"))
		}
		return v.load(job).byName[name], score, nil
	}
	return nil, 0, fmt.Errorf("a list of hosts has an entry of type %s; use hosts, names or (host, score) pairs", item.Type())
}
