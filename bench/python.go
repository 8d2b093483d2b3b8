package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// interpreter is the Python of -venv, or else of the tests' virtual environment.
func interpreter() string {
	return filepath.Join(cmp.Or(*venv, filepath.Join(must(os.UserCacheDir()), "lull-ci", "venv")), "bin", "python")
}

func checkout() string { return output(exec.Command("go", "list", "-m", "-f", "{{.Dir}}")) }

// python measures lull.Executor beside ProcessPoolExecutor and Dask's distributed, each with two workers.
func python(p *pool) {
	interpreter := interpreter()
	if exec.Command(interpreter, "-c", "import distributed").Run() != nil {
		report("10,000 calls", "not measured: run ./test.sh first, or give a -venv that has distributed")
		return
	}
	p.home.sh(fmt.Sprintf("cp -r %[1]q/python/src/lull %[1]q/bench/python.py .; %[2]q -m compileall -q lull", checkout(), interpreter))

	ways := []string{"by map, with the workers' start", "by map, on warm workers", "by submit, on warm workers"}
	rates := make([]map[string][]float64, len(ways))
	for i := range rates {
		rates[i] = map[string][]float64{}
	}
	for range *rounds {
		for _, name := range []string{"lull", "processes", "dask"} {
			printed := p.home.sh(fmt.Sprintf("LULL_BINARY=$LULL %q python.py %s %d", interpreter, name, standard))
			for i, word := range strings.Fields(printed) {
				rates[i][name] = append(rates[i][name], standard/must(strconv.ParseFloat(word, 64)))
			}
		}
	}
	for i, way := range ways {
		lull, processes, dask := median(rates[i]["lull"]), median(rates[i]["processes"]), median(rates[i]["dask"])
		report("10,000 calls "+way, "%.0f calls/s; ProcessPoolExecutor %.0f; Dask %.0f; Lull has %.2fx (target: 0.5) and %.1fx (target: 1)",
			lull, processes, dask, lull/processes, lull/dask)
	}
}
