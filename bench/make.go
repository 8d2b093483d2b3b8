package main

import (
	"flag"
	"fmt"
)

var project = flag.String("project", "", "a C project that plain `make` builds, for the benchmark of that name")

// build makes a fresh copy of a project with two jobs at a time, here and through the host's two slots.
func build(p *pool) {
	if *project == "" {
		report("make -j2", "not measured; give -project")
		return
	}
	copies := 0
	timed := func(flags string) func(int) float64 {
		return func(int) float64 {
			copies++
			p.cd(fmt.Sprint("project", copies))
			p.home.sh(fmt.Sprintf("cp -a %q/. . && sync", *project))
			took := seconds(func() { p.home.sh("make -j2 " + flags + " 2>&1") })
			p.home.sh("make -q")
			return took
		}
	}
	lull, local, ratio := alternate(timed(`SHELL="$LULL" .SHELLFLAGS='run -c'`), timed(""))
	report("make -j2 through Lull", "%.2f s; locally %.2f s; %.2fx (target: 1.1)", lull, local, ratio)
}
