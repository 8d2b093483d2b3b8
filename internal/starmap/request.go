package starmap

import (
	"cmp"
	"errors"
	"math"
	"reflect"
	"slices"
	"sync"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
	"github.com/lullpool/lull/internal/core/rule"
)

var (
	requestFields = []string{"caller", "edges", "fresh", "hosts", "job", "jobs", "scope", "turn", "widest"}
	callerFields  = []string{"groups", "hints", "node", "owner", "user"}
	edgeFields    = []string{"bytes", "source", "target"}

	jobFields = sync.OnceValue(func() []string {
		return jobTags().with("claims", "hosts", "inputs", "on", "outputs", "runtime", "unfinished")
	})
	hostFields = sync.OnceValue(func() []string {
		return hostTags().with("fetch_time", "free_in", "held", "priority", "rank", "room", "slots")
	})
)

// requestValue is a request as a script sees it.
type requestValue struct {
	record
	request   *place.Request
	jobs      []*jobValue
	edges     []*record
	hostNames map[model.NodeID]string
	known     map[string]bool // every host name in the pool
}

type jobValue struct {
	record
	index           int
	want            *place.Want
	inputs, outputs []*record

	// Made by load.
	hosts  []*hostValue
	byNode map[model.NodeID]*hostValue
	byName map[string]*hostValue
}

type hostValue struct {
	record
	index int
	host  *place.Host
}

// CompareSameType makes a host equal to itself as another job's candidate, and lets ties be sorted.
func (h *hostValue) CompareSameType(op syntax.Token, other starlark.Value, _ int) (bool, error) {
	return starlark.Compare(op, starlark.String(h.identity), starlark.String(other.(*hostValue).identity))
}

func newRequest(r *place.Request, known []string) *requestValue {
	v := &requestValue{request: r, hostNames: map[model.NodeID]string{}, known: make(map[string]bool, len(known))}
	for _, name := range known {
		v.known[name] = true
	}
	v.record = record{kind: "request", label: "request", names: requestFields, field: v.get}
	for i := range r.Wants {
		j := &jobValue{index: i, want: &r.Wants[i]}
		j.want.Facts = cmp.Or(j.want.Facts, &rule.Job{})
		id := string(j.want.ID)
		j.record = record{kind: "job", label: cmp.Or(j.want.Facts.Name, id), identity: id, names: jobFields()}
		j.field = func(name string) starlark.Value { return v.ofJob(j, name) }
		v.jobs = append(v.jobs, j)
		for _, node := range j.want.On {
			v.known[string(node)] = true // stands in for the name of a host that has gone
		}
		for _, h := range j.want.Hosts {
			v.hostNames[h.Node], v.known[h.Name] = h.Name, true
		}
	}
	for _, e := range r.Edges {
		from, to := v.jobs[e.From], v.jobs[e.To]
		edge := constants("edge", edgeFields, starlark.MakeInt64(e.Bytes), from, to)
		edge.label = from.label + " -> " + to.label
		v.edges, from.outputs, to.inputs = append(v.edges, edge), append(from.outputs, edge), append(to.inputs, edge)
	}
	return v
}

// constants returns a record with a value for each name.
func constants(kind string, names []string, values ...starlark.Value) *record {
	return &record{kind: kind, label: kind, names: names, field: func(name string) starlark.Value {
		if i := slices.Index(names, name); i >= 0 {
			return values[i]
		}
		return nil
	}}
}

func (v *requestValue) get(name string) starlark.Value {
	switch r := v.request; name {
	case "job":
		return v.jobs[0]
	case "jobs":
		return valuesOf(v.jobs)
	case "edges":
		return valuesOf(v.edges)
	case "hosts":
		return valuesOf(v.load(v.jobs[0]).hosts)
	case "caller":
		c := r.Caller
		return constants("caller", callerFields, texts(c.Groups),
			dictOf(c.Hints, func(key string) starlark.Value { return starlark.String(c.Hints[key]) }), starlark.String(c.Node), starlark.String(c.Owner), starlark.String(c.User))
	case "scope":
		return starlark.String(r.Scope)
	case "widest":
		return starlark.Bool(r.Widest)
	case "fresh":
		return starlark.Bool(r.Fresh)
	case "turn":
		return starlark.MakeInt(r.Turn)
	}
	return nil
}

func (v *requestValue) ofJob(j *jobValue, name string) starlark.Value {
	switch w := j.want; name {
	case "id":
		return starlark.String(w.ID)
	case "claims":
		return starlark.MakeInt(w.Claims)
	case "unfinished":
		return starlark.MakeInt(w.Tasks)
	case "runtime":
		return starlark.Float(w.Runtime.Seconds())
	case "hosts":
		return valuesOf(v.load(j).hosts)
	case "on":
		return listOf(w.On, func(node model.NodeID) starlark.Value {
			return starlark.String(cmp.Or(v.hostNames[node], string(node)))
		})
	case "inputs":
		return valuesOf(j.inputs)
	case "outputs":
		return valuesOf(j.outputs)
	}
	return jobTags().read(reflect.ValueOf(j.want.Facts), name)
}

// load makes a job's hosts, which a script may never look at.
func (v *requestValue) load(j *jobValue) *jobValue {
	if j.byNode != nil {
		return j
	}
	hosts := j.want.Hosts
	j.byNode, j.byName = make(map[model.NodeID]*hostValue, len(hosts)), make(map[string]*hostValue, len(hosts))
	perByte := place.FetchTimes(v.request.Home, hosts)
	values := make([]hostValue, len(hosts))
	for i := range values {
		h := &values[i]
		h.index, h.host = i, &hosts[i]
		h.record = record{kind: "host", label: h.host.Name, identity: string(h.host.Node), names: hostFields()}
		h.field = func(name string) starlark.Value { return ofHost(h.host, perByte[i], name) }
		j.hosts, j.byNode[h.host.Node], j.byName[h.host.Name] = append(j.hosts, h), h, h
	}
	return j
}

func ofHost(h *place.Host, secondsPerByte float64, name string) starlark.Value {
	switch name {
	case "name":
		return starlark.String(h.Name)
	case "power":
		return starlark.Float(h.Power)
	case "free_cpus":
		return starlark.Float(h.Free)
	case "cached":
		return starlark.Float(h.Cached)
	case "room":
		return starlark.MakeInt(h.Room)
	case "free_in":
		if h.FreeIn == model.Forever {
			return starlark.Float(math.Inf(1))
		}
		return starlark.Float(h.FreeIn.Seconds())
	case "slots":
		return starlark.MakeInt(h.Capacity)
	case "held":
		return starlark.MakeInt(h.Held)
	case "rank":
		return starlark.Float(h.Rank)
	case "priority":
		return starlark.Float(h.Priority)
	case "fetch_time":
		return unary(name, func(v starlark.Value) (starlark.Value, error) {
			bytes, ok := starlark.AsFloat(v)
			if !ok {
				return nil, errors.New("it takes a number of bytes")
			}
			return starlark.Float(bytes * secondsPerByte), nil
		})
	}
	if h.Facts == nil {
		h.Facts = &rule.Host{}
	}
	return hostTags().read(reflect.ValueOf(h.Facts), name)
}
