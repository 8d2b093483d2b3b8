package home

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/policy"
	"github.com/lullpool/lull/internal/core/rule"
)

// fillIn gives every field within v some value.
func fillIn(v reflect.Value) {
	switch {
	case !v.CanSet():
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			fillIn(v.Field(i))
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fillIn(v.Index(0))
	case v.Kind() == reflect.Array:
		fillIn(v.Index(0))
	case v.Kind() == reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fillIn(key)
		fillIn(value)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case v.Kind() == reflect.String:
		v.SetString("x")
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	}
}

func TestOutline(t *testing.T) {
	var whole model.Job
	fillIn(reflect.ValueOf(&whole).Elem())
	outline := Outline(&whole)
	var kept []string
	for field, value := range reflect.ValueOf(*outline).Fields() {
		if value.Kind() == reflect.Struct && field.Name != "User" && field.Name != "Home" {
			for inner, value := range value.Fields() {
				if !value.IsZero() {
					kept = append(kept, inner.Name)
				}
			}
		} else if !value.IsZero() {
			kept = append(kept, field.Name)
		}
	}
	want := strings.Fields(`User HandedBy HandedGroups Relays Home Priority Attached Tasks Time InputBytes Least Most Elastic Vacant Ranks
		CPUs Memory GPUs Platform On NotOn Exclusive Whole Role Overflow Clusters NotClusters Programs`)
	slices.Sort(kept)
	slices.Sort(want)
	if !slices.Equal(kept, want) || outline.Steering.Programs["x"] == "x" {
		t.Errorf("the outline has %v, and the programs %v", kept, outline.Steering.Programs)
	}

	// Managers trust a rule's answer if it reads only the tagged fields.
	seen := reflect.ValueOf(rule.JobOf(outline))
	for field, value := range reflect.ValueOf(rule.JobOf(&whole)).Fields() {
		same := reflect.DeepEqual(value.Interface(), seen.FieldByIndex(field.Index).Interface())
		if tagged := field.Tag.Get("outline") != ""; same != tagged {
			t.Errorf("job.%s: in the outline %v, tagged %v", field.Tag.Get("expr"), same, tagged)
		}
	}
	for require, sent := range map[string]bool{
		"host.memory > job.memory": true, "host.facts.a == 1": true,
		"job.facts.a == host.name": false, "'a' in job.facts": false, "job['name'] == 'a'": false, "host.cpus > 1 || job.program == 'a'": false,
	} {
		if _, err := rule.Condition(require); err != nil {
			t.Fatal(err)
		}
		whole.Steering.Require = require
		if (Outline(&whole).Steering.Require == require) != sent {
			t.Errorf("%s is sent: %v", require, !sent)
		}
	}
}

func viewOfBob() *Home {
	h := New("home", 1)
	h.Step(1, Advertised{model.Ad{Offer: model.Offer{
		Node: "bob", Name: "bob", Cluster: "/lab", Power: 1, Lend: model.LendAlways, Lent: model.Resources{CPUs: 1, Memory: model.GiB}}}})
	return h
}

func TestOnlyAllowedHostsAreAskedAboutAJob(t *testing.T) {
	for what, change := range map[string]func(*Home, *model.Job){
		"":                func(*Home, *model.Job) {},
		"--on":            func(_ *Home, j *model.Job) { j.Needs.On = []string{"cy"} },
		"--not-on":        func(_ *Home, j *model.Job) { j.Needs.NotOn = []string{"bob"} },
		"--cpus":          func(_ *Home, j *model.Job) { j.Needs.CPUs = 2 },
		"--require":       func(_ *Home, j *model.Job) { j.Steering.Require = "host.name != 'bob'" },
		"a passing one":   func(_ *Home, j *model.Job) { j.Steering.Require = "host.load > 1" },
		"--cluster":       func(_ *Home, j *model.Job) { j.Steering.Clusters = []string{"/city"} },
		"--not-cluster":   func(_ *Home, j *model.Job) { j.Steering.NotClusters = []string{"/lab"} },
		"--together-with": func(_ *Home, j *model.Job) { j.Steering.With = []model.JobID{"other"} },
		"a list of hosts": func(_ *Home, j *model.Job) { j.Steering.Order = []string{"cy"} },
		"send = never":    func(h *Home, _ *model.Job) { h.terms.Send = policy.SendNever },
	} {
		h := viewOfBob()
		j := &model.Job{ID: "j", Tasks: 1, Needs: model.Needs{CPUs: 1}, Command: model.Command{Env: []string{"A=1", "PATH=/bin"}, Script: &model.Script{}}}
		change(h, j)
		probe := h.Prober(j)("bob")
		if (probe != nil) != (what == "") {
			t.Errorf("with %q bob gets %+v", what, probe)
		} else if probe != nil && (probe.Command.Script != nil || !slices.Equal(probe.Command.Env, []string{"PATH=/bin"}) || len(j.Command.Env) != 2) {
			t.Errorf("the probe has %+v, and the job %+v", probe.Command, j.Command)
		}
	}
}

func TestAnExcludedHostCannotReportItsWayIntoAJob(t *testing.T) {
	for _, on := range []string{"bob", "cy"} {
		h := viewOfBob()
		h.Step(1, Submitted{Job: &model.Job{ID: "j", Tasks: 1, Needs: model.Needs{CPUs: 1, On: []string{on}}}})
		h.Step(1, Reported{Host: "bob", Report: model.Report{
			Claim: model.ClaimID{Home: "home", Serial: 7}, Job: "j", LeaseID: 1, Serial: 1, Renewal: true, Phase: model.Ready, Running: &model.Assignment{N: 1, Try: 1}}})
		if served := h.Serves("bob", "j"); served != (on == "bob") {
			t.Errorf("with --on %s, bob may fetch the job's files: %v", on, served)
		}
	}
}
