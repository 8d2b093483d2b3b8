package manager

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

func at(seconds float64) model.Time {
	return model.Time(2 * time.Hour).Add(time.Duration(seconds * float64(time.Second)))
}

func member(name string, cpus, claimed int, rules ...string) *Member {
	return &Member{Rules: rules, Ad: model.Ad{
		Offer: model.Offer{
			Node: model.NodeID(name), Name: name, Cluster: "/lab", Platform: "linux/amd64", Power: 100, Profile: &model.Profile{},
			Lend: model.LendAlways, Lent: model.Resources{CPUs: cpus, Memory: model.GiB},
		},
		Load: model.Load{Claimed: model.Resources{CPUs: claimed}},
	}}
}

func job(owner string, cpus int) *model.Job {
	return &model.Job{ID: "job", Tasks: 1, User: model.User{Owner: owner}, Needs: model.Needs{CPUs: cpus}}
}

func TestMembersAgreeOnTheManager(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var members []*Member
		for i := range 1 + random.IntN(8) {
			m := member(fmt.Sprint("n", i), 1, 0)
			m.Standing, m.Lend = Standing(random.IntN(3)), []model.Lend{model.LendAlways, model.LendSpare}[random.IntN(2)]
			m.Temporary = random.IntN(6) == 0
			members = append(members, m)
		}
		a, b := NewCluster(), NewCluster()
		for _, m := range members {
			a.Heard(at(0), m)
		}
		for _, i := range random.Perm(len(members)) {
			before := new(*members[i])
			before.Standing = Willing
			b.Heard(at(0), before)
			b.Manager()
			b.Heard(at(1), members[i])
		}
		if !slices.Equal(a.Ranking(), b.Ranking()) {
			t.Fatalf("seed %d: %v and %v", seed, a.Ranking(), b.Ranking())
		}
		chosen := a.Member(a.Manager())
		for _, m := range members {
			if able := !m.Temporary; able && (chosen == nil || m.Standing < chosen.Standing) || !able && m.Node == a.Manager() {
				t.Fatalf("seed %d: %q manages, beside %+v", seed, a.Manager(), m)
			}
		}
		if ranking := slices.Clone(a.Ranking()); len(ranking) > 1 {
			if a.Gone(ranking[0]); a.Manager() != ranking[1] {
				t.Fatalf("seed %d: %s follows, not the first deputy of %v", seed, a.Manager(), ranking)
			}
		}
	}
}

func TestTiers(t *testing.T) {
	clusters := []string{"/city", "/uni/bio", "/uni/cs/db", "/uni/cs/vision/gpu", "/uni/math", "/uni/cs", "/uni/csx"}
	for order, want := range map[string]string{
		"":                "[[/uni/cs/vision/gpu] [/uni/cs /uni/cs/db] [/uni/bio /uni/csx /uni/math] [/city]]",
		"/city /uni/math": "[[/city] [/uni/math] [/uni/cs/vision/gpu] [/uni/cs /uni/cs/db] [/uni/bio /uni/csx]]",
	} {
		if got := fmt.Sprint(Tiers("/uni/cs/vision", strings.Fields(order), clusters)); got != want {
			t.Errorf("with %q: got %s, want %s", order, got, want)
		}
	}
}

// A summary may cost a poll in vain, but must never hide a host.
func TestSummariesSkipOnlyWhatCannotHelp(t *testing.T) {
	rules := []string{"job.owner == 'ada'", "job.cpus < 3", "host.name == 'n1'"}
	skipped := 0
	for seed := range uint64(500) {
		random, c := rand.New(rand.NewPCG(seed, 0)), NewCluster()
		for i := range 1 + random.IntN(4) {
			from := random.IntN(len(rules) + 1)
			c.Heard(at(0), member(fmt.Sprint("n", i), 1+random.IntN(4), random.IntN(2), rules[from:from+random.IntN(len(rules)+1-from)]...))
		}
		var summaries Summaries
		summaries.Learn(time.Unix(1, 0), &Summary{Cluster: "/lab", Version: 1, Kinds: c.Kinds(nil)})
		j := job([]string{"ada", "bob"}[random.IntN(2)], 1+random.IntN(5))
		if refusal := summaries.Refusal("/lab", j); refusal.Reason != model.Accepted {
			if skipped++; len(c.Match(NewQuery(j, 1, false), "/lab", nil, 9, random).Hosts) > 0 {
				t.Fatalf("seed %d: a cluster with a host for the job %s", seed, refusal.Text)
			}
		}
	}
	if skipped < 100 {
		t.Errorf("only %d of 500 were skipped", skipped)
	}
}

func TestSummariesTakeOnlyNews(t *testing.T) {
	var a, b Summaries
	now := time.Unix(1e9, 0)
	learn := func(summaries *Summaries, cluster string, age time.Duration) bool {
		return summaries.Learn(now, &Summary{Cluster: cluster, Version: now.Add(-age).UnixNano()})
	}
	if !learn(&a, "/x", time.Hour) || !learn(&a, "/y", 0) || !learn(&b, "/y", 0) || a.Digest() == b.Digest() {
		t.Error("news was refused, or left no mark")
	}
	if learn(&a, "/y", time.Second) || learn(&a, "/w", -2*Life) || learn(&a, "/z", 2*Life) {
		t.Error("an old summary, or one from the future, was taken")
	}
	if a.Expire(now.Add(Life - time.Minute)); a.Digest() != b.Digest() {
		t.Error("a cluster that nobody manages was kept")
	}
	if learn(&a, "/y", -2*Life); a.Get("/y") != nil {
		t.Error("a summary was kept though its successor can't be")
	}
	if learn(&b, "/y", 2*Life); b.Get("/y") != nil {
		t.Error("a summary was kept though its signer's clock has been set back")
	}
}

func TestMatch(t *testing.T) {
	c := NewCluster()
	for i := range 20 {
		c.Heard(at(0), member(fmt.Sprint("full", i), 2, 2))
		c.Heard(at(0), member(fmt.Sprint("shut", i), 2, 0, "job.owner == 'bob'"))
	}
	c.Heard(at(0), member("free", 4, 1))
	m := c.Match(NewQuery(job("ada", 1), 2, false), "/lab", nil, 99, rand.New(rand.NewPCG(1, 0)))
	if len(m.Hosts) != 1+spare || m.Hosts[0].Name != "free" || m.Room != 3 {
		t.Errorf("got %d hosts with room for %d, and first %s", len(m.Hosts), m.Room, m.Hosts[0].Name)
	}
	if len(m.Others) != 1 || m.Others[0].Host != "part of cluster /lab" || m.Others[0].Reason != model.Unwelcome {
		t.Errorf("the others: %v", m.Others)
	}
}

func TestPollsAskTheLightestAndThoseThatMayHaveEmptied(t *testing.T) {
	c := NewCluster()
	for i := range 10 {
		c.Heard(at(0), member(fmt.Sprint("n", i), 16, i))
	}
	// One has always emptied within seconds, and the other has been full for an hour.
	c.Heard(at(-3600), member("slow", 1, 1))
	c.Heard(at(0), member("slow", 1, 1))
	for i := -40.0; i < 0; i += 4 {
		c.Heard(at(i), member("quick", 1, 1))
		c.Heard(at(i+2), member("quick", 1, 0))
	}
	c.Heard(at(0), member("quick", 1, 1))
	for seconds, want := range map[float64]string{0.1: "[]", 0.5: "[n0 n1 n2 n3]", 5: "[n0 n1 n2 n3 quick]", 90: "[n0 n1 n2 n3 quick slow]"} {
		if got := fmt.Sprint(c.Polls(at(seconds), NewQuery(job("ada", 1), 1, false), 8)); got != want {
			t.Errorf("after %g s: got %s, want %s", seconds, got, want)
		}
	}
}

// However many callers come back as soon as they may, no Window is over the bound.
func TestBudgetUnderAFlood(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		bounds := Bounds{CPU: Least.CPU * float64(1+random.IntN(30)), Network: Least.Network << random.IntN(8)}
		b, callers, served, strained := NewBudget(at(0), bounds), make([]model.Time, 2+random.IntN(30)), 0, false
		for i := range callers {
			callers[i] = at(2 * float64(i))
		}
		const step = 20 * time.Millisecond
		for now := at(0); now < at(120); now = now.Add(step) {
			b.Spend(now, 10*time.Microsecond, 8) // membership
			for i, next := range callers {
				if now < next {
					continue
				}
				if hosts, wait := b.Admit(now, 20, 0); wait == 0 {
					served++
					b.Spend(now, turnCPU+time.Duration(hosts)*hostCPU, int64(hosts)*HostBytes)
				} else {
					callers[i] = now.Add(wait)
					b.Spend(now, turnCPU, turnBytes)
				}
			}
			if use := b.Use(); use.CPU > bounds.CPU || use.Network > bounds.Network {
				t.Fatalf("seed %d: %+v is over %+v at %s", seed, use, bounds, now.Sub(at(0)))
			}
			strained = strained || b.Strained()
		}
		if served < 5 || !strained {
			t.Errorf("seed %d: with %+v, %d were served; strained: %t", seed, bounds, served, strained)
		}
		if b.Spend(at(150), 0, 0); b.Near() || b.Strained() {
			t.Errorf("seed %d: it never returned", seed)
		}
	}
}

func TestBoundsShareALAN(t *testing.T) {
	const lan = 100 * model.KiB
	for members := 1; members <= Holds(lan); members++ {
		leader, other := Default.Within(lan, members, true), Default.Within(lan, members, false)
		if sum := leader.Network + model.Bytes(members-1)*other.Network; sum > lan || other.Network < Least.Network || leader.Network < other.Network {
			t.Errorf("of %d members the manager has %s, and the others %s each", members, leader.Network, other.Network)
		}
	}
}

func TestTheMostFrugalMemberSetsThePaceOfAds(t *testing.T) {
	c := NewCluster()
	for i := range 50 {
		m := member(fmt.Sprint("n", i), 1, 0)
		m.Intake = Default.Intake()
		c.Heard(at(0), m)
	}
	if gap := c.AdGap(); gap > time.Second {
		t.Errorf("the default bounds slow a lab to an ad in %s", gap)
	}
	frugal := member("n0", 1, 0)
	frugal.Intake = Least.Intake()
	c.Heard(at(0), frugal)
	if rate := 50 * adBytes / c.AdGap().Seconds(); rate > 1.01*adShare*float64(Least.Network) {
		t.Errorf("it is sent %.0f bytes a second", rate)
	}
}

func TestPacer(t *testing.T) {
	c := NewCluster()
	for _, name := range []string{"a", "b"} {
		m := member(name, 1, 0)
		m.Intake = 1 // so ads are 2 s apart
		c.Heard(at(0), m)
	}
	for mode, want := range map[Mode]string{Publish: "G-G-G-", ToManager: "G-abG-", Poll: "G---G-"} {
		var p Pacer
		got, b, cluster := "", NewBudget(at(0), Default), NewCluster()
		cluster.Heard(at(0), c.Member("a"))
		cluster.Heard(at(0), c.Member("b"))
		for second, act := range []func(){
			func() { p.Changed(true) }, func() { p.Changed(false) }, func() {}, func() { cluster.Gone("a") }, func() { p.Changed(true) }, func() {},
		} {
			act()
			if gossip, tell := p.Due(at(float64(second)), mode, cluster, b); gossip {
				got += "G"
			} else {
				got += cmp.Or(string(tell), "-")
			}
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", mode, got, want)
		}
	}
}
