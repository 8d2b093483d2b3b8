package condor

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lullpool/lull/internal/core/rule"
	"github.com/lullpool/lull/internal/spec/jobfile"
)

// project returns a directory with some files, each followed by its text.
func project(t testing.TB, files ...string) string {
	dir := t.TempDir()
	for pair := range slices.Chunk(files, 2) {
		path := filepath.Join(dir, pair[0])
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		} else if err := os.WriteFile(path, []byte(pair[1]), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func usual(t testing.TB) string {
	return project(t, "a.dat", "", "b.dat", "", ".h.dat", "", "d1/x", "", "d2.dat/x", "", "inc", "x = included\n", "loop", "include : loop\n",
		"list", "a, 1 x\n\n  b 2,y  \nd,,e\n", "saved", "\ufeffa 1\r\nb 2\r\n\r\n")
}

// submit reads some lines, with an executable before them and a queue statement after them unless they have one.
func submit(dir, text string, args ...string) (*File, error) {
	if !strings.Contains(text, "queue") {
		text += "\nqueue"
	}
	return Parse(SubmitFile, "t.sub", "executable = /bin/sh\n"+text, Options{Dir: dir, Args: args, Now: time.Date(2031, 2, 3, 4, 5, 6, 0, time.Local)})
}

// tasksOf returns a job's tasks as their starters read them.
func tasksOf(t testing.TB, j *Job) (tasks []*Task) {
	t.Helper()
	items := slices.Collect(j.Items.All())
	if items == nil {
		items = []string{""}
	}
	for _, item := range items {
		task, err := ParseTask(j.Shared + " " + item)
		if err != nil {
			t.Fatal(err)
		}
		tasks = append(tasks, task)
	}
	return tasks
}

func flagsOf(j *Job) string {
	var flags []string
	for _, s := range j.Settings {
		flags = append(flags, s.Flag+"="+s.Value)
	}
	return strings.Join(flags, "; ")
}

// The arguments of each job, with | between them, are what condor_submit 23.9.6 gave for the same lines.
func TestArgumentsAreAsHTCondors(t *testing.T) {
	t.Setenv("FOO", "bar")
	dir := usual(t)
	for text, want := range map[string][]string{
		`arguments = one \"two\" 'three' a\b  c`:                           {`one|"two"|'three'|a\b|c`},
		`arguments = "one ""two"" 'spacey ''quoted'' word' '' a'b c'd \x"`: {`one|"two"|spacey 'quoted' word||ab cd|\x`},
		"arguments = a \\\n  b\\\n  c":                                     {"a|bc"},
		"arguments = a \\\n# comment \\\n  c":                              {"a|c"},
		"# comment \\\narguments = a # b":                                  {"a|#|b"},
		"arguments @=end\na\nb\n@end":                                      {"a|b"},

		"x = 1\nx = $(x) 2\ny = $(z)\nz = late\narguments = $(X) $(y)":                      {"1|2|late"},
		"z = late\ne =\narguments = $(nope) $(nope:def) $(nope:$(z)) $(e:d) $()":            {"def|late|d"},
		"z = 1\narguments = $(DOLLAR)(z) $z $(DOLLAR) $(a b) $FOO(z)":                       {"$(z)|$z|$|$(a|b)|$FOO(z)"},
		"arguments = $(SUBMIT_FILE) $(OPSYS) $(IsLinux) $(YEAR) $(Node)":                    {"t.sub|LINUX|1|2031"},
		"+Foo = x\narguments = $(MY.Foo)":                                                   {"x"},
		"arguments = $ENV(FOO) $ENV(NO_SUCH) $ENV(NO_SUCH:d)":                               {"bar|UNDEFINED|d"},
		"n = $(Process) * 2 + 1\narguments = $INT(n) $INT(n,%03d) $INT(n,x%xy)\nqueue 2":    {"1|001|x1y", "3|003|x3y"},
		"r = 7/2.0\narguments = $REAL(r) $REAL(r,%.2f) $INT(r) $INT(3+4) $EVAL(r)":          {"3.5|3.50|3|7|3.5"},
		"l = a, b, c\narguments = $CHOICE(Process,l) $CHOICE(1,x,y,z)\nqueue 2":             {"a|y", "b|y"},
		"arguments = $RANDOM_CHOICE(q) $RANDOM_INTEGER(5,5)":                                {"q|5"},
		"s = abcdef\narguments = $SUBSTR(s,2) $SUBSTR(s,-2) $SUBSTR(s,1,-2) $SUBSTR(s,1,2)": {"cdef|ef|bcd|bc"},
		"f = /a/b/c.tar.gz\narguments = $Fp(f) $Fn(f) $Fx(f) $Fnx(f) $Fd(f) $Fdb(f)":        {"/a/b/|c.tar|.gz|c.tar.gz|b/|b"},
		"f = /a/b/c.tar.gz\narguments = $Fdd(f) $Fpb(f) $Fxb(f) $Fdn(f) $DIRNAME(f)":        {"a/b/|/a/b|gz|b/c.tar|/a/b/"},
		"g = d/e.txt\narguments = $Fpn(g) $Fqa(g) $F(g) $Fn(x/y.z) $BASENAME(g)":            {"d/e|'d/e.txt'|d/e.txt|y|e.txt"},
		"initialdir = d1\nf = x\narguments = $Ff(f)":                                        {dir + "/d1/x"},

		"if defined x\narguments = 1\nelif version >= 8.1\narguments = 2\nelse\narguments = 3\nendif": {"2"},
		"if ! $(nope)\narguments = empty\nendif":                                                      {"empty"},
		"include : inc\ninclude ifexist : nope\narguments = $(x)":                                     {"included"},

		"arguments = $(Process) $(Step) $(Row) $(ItemIndex) $(Item)\nqueue 2 in (a, b)": {"0|0|0|0|a", "1|1|0|0|a", "2|0|1|1|b", "3|1|1|1|b"},
		"arguments = $(item) $(Row)\nqueue in [::2] (a b,c\n d e\n f, g\n)":             {"a|0", "c|2", "e|4", "g|6"},
		"arguments = $(a)\nqueue a in [-2:] x y z":                                      {"y", "z"},
		"arguments = $(a)\nqueue a in [1] x y z":                                        {"y", "z"},
		"arguments = $(a)/$(b)\nqueue a,b in (1 2, 3)":                                  {"1/", "2/", "3/"},
		"arguments = $(a)/$(b)\nqueue a,b from (\n 1 2 3\n # no\n 4,5\n)":               {"1/2|3", "4/5"},
		"arguments = $(a)\nqueue a from (x y, z)":                                       {"x|y,|z"},
		"y = 5\narguments = $(a)\nqueue a from (\n$(y) $ENV(FOO)\n)":                    {"5|bar"},
		"a = file\narguments = $(a)\nqueue a in (q)":                                    {"q"},
		"arguments = $(a)/$(b)\nqueue a,b from list":                                    {"a/1|x", "b/2,y", "d/,e"},
		"arguments = $(a)/$(b)/$(c)\nqueue a b c from list":                             {"a/1/x", "b/2/y", "d//e"},
		"arguments = $(a)\nqueue a from seq 2 3 |":                                      {"2", "3"},
		"arguments = $(item)\nqueue matching *.dat a*":                                  {"a.dat", "b.dat", "d2.dat/"},
		"arguments = $(item)\nqueue matching files *.dat, li*":                          {"a.dat", "b.dat", "list"},
		"arguments = $(item)\nqueue matching dirs d*":                                   {"d1/", "d2.dat/"},
		"arguments = $(item)\nqueue matching d*/":                                       {"d1/", "d2.dat/"},
		"n = 2\narguments = $(Process) $(Step) $(a)\nqueue $(n)*1\nqueue a in (x)":      {"0|0", "1|1", "2|0|x"},
	} {
		expect(t, dir, text, want)
	}
}

func expect(t *testing.T, dir, text string, want []string, args ...string) {
	t.Helper()
	f, err := submit(dir, text, args...)
	if err != nil {
		t.Errorf("%q: %v", text, err)
		return
	}
	var got []string
	for _, task := range tasksOf(t, f.Jobs[0]) {
		got = append(got, strings.Join(task.Arguments, "|"))
	}
	if !slices.Equal(got, want) {
		t.Errorf("%q: got %q, want %q", text, got, want)
	}
}

func TestMoreExpansions(t *testing.T) {
	dir := usual(t)
	expect(t, dir, "x = file\narguments = $(x) $(y)", []string{"file|arg"}, "x=arg", "y=arg")
	expect(t, dir, "arguments = $(a)/$(b)\nqueue a,b from saved", []string{"a/1", "b/2"})
	expect(t, dir, "arguments = $$([ProcId + 1]) $$([$(Process) * 2]) $$(OpSys) $(MONTH)$(DAY)\nqueue 2", []string{"1|0|LINUX|0203", "2|2|LINUX|0203"})
	expect(t, dir, "queue arguments from (\n1 2\n3\n)", []string{"1|2", "3"})
	expect(t, dir, "if false\nif true\narguments = 1\nelse\narguments = 2\nendif\nelse\narguments = 3\nendif", []string{"3"})
	expect(t, dir, "include command : echo x = ran\narguments = $(x)", []string{"ran"})
	expect(t, dir, "arguments = $(item)\nqueue matching [ab].dat ./d?/x", []string{"a.dat", "b.dat", "./d1/x"})
	expect(t, project(t, "$(Process) `id`;\xff{}", ""), "arguments = \"'$(f)'\"\nqueue f matching *", []string{"$(Process) `id`;\xff{}"})
}

func TestRandomChoicesVaryAndOutlastARetry(t *testing.T) {
	const text = "executable = /bin/sh\narguments = $RANDOM_INTEGER(10, 30, 10)$RANDOM_CHOICE(a, b)\nqueue 300"
	first, err := Parse(SubmitFile, "t.sub", text, Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	tasks, seen := tasksOf(t, first.Jobs[0]), map[string]bool{}
	for _, task := range tasks {
		seen[task.Arguments[0]] = true
	}
	if !reflect.DeepEqual(seen, map[string]bool{"10a": true, "10b": true, "20a": true, "20b": true, "30a": true, "30b": true}) {
		t.Errorf("the choices are %v", seen)
	}
	again, err := Parse(SubmitFile, "t.sub", text, Options{Dir: t.TempDir(), Again: tasks[0]})
	if err != nil || !reflect.DeepEqual(tasksOf(t, again.Jobs[0]), tasks) {
		t.Errorf("a retry has other tasks: %v", err)
	}
}

func TestEnvironment(t *testing.T) {
	for text, want := range map[string]string{
		`one=1;two="2"; three=a b ;four=`:          `one=1|two="2"|three=a b |four=`,
		`"one=1 two=""2"" three='spacey ''q'' v'"`: `one=1|two="2"|three=spacey 'q' v`,
		`A=1 B=2`: `A=1 B=2`,
	} {
		if got, err := splitEnvironment(text); err != nil || strings.Join(got, "|") != want {
			t.Errorf("%s: got %q, %v", text, got, err)
		}
	}
	for patterns, want := range map[string]string{"": "", "*": "FOO HOME PATH", "fo* !PATH HOME": "FOO HOME", "!PATH": "FOO HOME", "* !*O*": "PATH"} {
		got := slices.DeleteFunc([]string{"FOO", "HOME", "PATH"}, func(name string) bool { return !Passes(strings.Fields(patterns), name) })
		if strings.Join(got, " ") != want {
			t.Errorf("getenv = %s passes %s", patterns, got)
		}
	}
}

func TestCommandsBecomeFlags(t *testing.T) {
	dir := usual(t)
	for text, want := range map[string]string{
		"request_memory = 1.5 GB\nrequest_disk = 100\nrequest_cpus = 1+1":              "cpus=2; memory=1536M; require=host.disk >= 100K",
		"request_memory = 100K\nrequest_disk = 2G\nRequestCpus = 3\nrequest_GPUs = 1":  "cpus=3; gpus=1; memory=1M; require=host.disk >= 2097152K",
		"request_cpus = 2\nrequest_memory = RequestCpus * 512":                         "cpus=2; memory=1024M",
		"request_memory = ifThenElse(MemoryUsage =!= undefined, MemoryUsage * 2, 700)": "memory=700M",
		"request_memory = max({60, MemoryUsage})":                                      "memory=60M",
		"priority = -3\nhold = True\nbatch_name = \"a b\"\nmax_materialize = 4":        "limit=4; priority=-3; hold=true; name=a b",
		"allowed_execute_duration = 60 * 60\ndeferral_time = time() + 60":              "time=3600s; begin=2031-02-03T04:06:06",
		"+RequestMemory = 4096\nrequest_memory = 1":                                    "memory=4096M",
		`requirements = Microarch >= "x86_64-v2"`:                                      `require=host.arch == "amd64" && "sse4_2" in host.features && "popcnt" in host.features`,
		`requirements = "x86_64-v4" == Microarch`:                                      `require=(host.arch == "amd64" && "avx512f" in host.features && "avx512bw" in host.features && "avx512dq" in host.features && "avx512vl" in host.features) && (not false)`,
		`requirements = !stringListMember(Machine, "a, b")`:                            `require=not ((lower(host.name) == "a") || (lower(host.name) == "b"))`,
		"max_retries = 5":       "retries=5",
		"success_exit_code = 3": "retries=2",
		"on_exit_remove = True": "",
		"on_exit_remove = (ExitBySignal == False) && (ExitCode == 0)":                     "retries=100",
		"on_exit_remove = ExitCode =?= 0 || NumJobStarts > 3":                             "retries=3",
		"should_transfer_files = NO":                                                      "live=true",
		"getenv = HF_TOKEN, PY*":                                                          "env=HF_TOKEN",
		"universe = docker\ndocker_image = python:3\ndocker_network_type = none":          "image=python:3; offline=true",
		"container_image = docker://python:3":                                             "image=python:3",
		"executable = /opt/no/such\ntransfer_executable = false":                          "needs=/opt/no/such",
		"executable = a.dat\ninitialdir = d1\ntransfer_input_files = x\noutput = ../../o": "in=a.dat; in=d1/x; out=d1/../../o",
		"output = ../logs/$(Process)\nerror = e$(Process)\nqueue 300":                     "out=../logs",
		"notification = never\nstream_output = false\nmax_idle = 3\nrank = 0":             "",

		`requirements = (OpSys == "LINUX") && (TARGET.Arch == "X86_64") && HasFileTransfer`:   `require=host.arch == "amd64"`,
		`requirements = TARGET.FileSystemDomain == MY.FileSystemDomain`:                       "",
		"request_memory = 64\nrequirements = Memory >= 2 * RequestMemory || !(Cpus < 4)":      "memory=64M; require=((host.memory / 1M) >= 128) || (not (host.cpus < 4))",
		`requirements = Machine =!= "Bob.cs.example.edu" && has_avx2 =?= true`:                `require=(not (lower(host.name) in ["bob", "bob.cs.example.edu"])) && (("avx2" in host.features) == true)`,
		`requirements = 8 < OpSysMajorVer && regexp("^lab", Machine)`:                         `require=(host.os_version >= "9") && (host.name matches "(?i)^lab")`,
		`requirements = OpSysAndVer == "Ubuntu22"`:                                            `require=(host.os == "ubuntu") && (host.os_version + "." startsWith "22.")`,
		"request_gpus = 1\nrequire_gpus = GlobalMemoryMb > 8000\ngpus_minimum_memory = 10 GB": "gpus=1; require=host.gpu_memory >= 10240M; require=(host.gpu_memory / 1M) > 8000",
		`rank = KFlops + 10 * (Machine == "bob")`:                                             `rank=host.power + (10 * (lower(host.name) == "bob"))`,
	} {
		f, err := submit(dir, text)
		if err != nil {
			t.Errorf("%q: %v", text, err)
			continue
		}
		if got := flagsOf(f.Jobs[0]); got != want {
			t.Errorf("%q:\n got %s\nwant %s", text, got, want)
		}
		for _, s := range f.Jobs[0].Settings {
			if _, err := rule.Condition(s.Value); s.Flag == "require" && err != nil {
				t.Errorf("%s: %v", s.Value, err)
			}
		}
		if len(f.Warnings) > 0 && !strings.Contains(want, "retries=100") {
			t.Errorf("%q: %q", text, f.Warnings)
		}
	}
}

func TestWhereATaskRuns(t *testing.T) {
	dir := usual(t)
	for text, want := range map[string]string{
		"":                                  "shared, copied",
		"when_to_transfer_output = ON_EXIT": "shared, copied",
		"should_transfer_files = NO":        "shared, copied",
		"should_transfer_files = Yes":       "scratch, copied",
		"transfer_input_files = a.dat":      "scratch, copied",
		"transfer_output_files =":           "scratch, copied",
		"container_image = docker://x":      "scratch, the host's",
		"container_image = docker://x\nexecutable = a.dat": "scratch, copied",
		"universe = local\nshould_transfer_files = YES":    "shared, copied",
	} {
		f, err := submit(dir, text)
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		task := tasksOf(t, f.Jobs[0])[0]
		if got := map[bool]string{true: "scratch", false: "shared"}[task.Scratch] + ", " + map[bool]string{true: "copied", false: "the host's"}[task.SendExecutable]; got != want {
			t.Errorf("%q: %s, want %s", text, got, want)
		}
	}
}

func TestJobsWithTheSameNeedsAreOneJob(t *testing.T) {
	f, err := submit(t.TempDir(), "arguments = --seed $(Process)\nqueue 10000\nrequest_cpus = 2\nqueue 2\nrequest_cpus =\nexecutable = /bin/true\nqueue")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, j := range f.Jobs {
		tasks := tasksOf(t, j)
		last := tasks[len(tasks)-1]
		got = append(got, fmt.Sprint(j.Name, " ", len(tasks), " ", flagsOf(j), " ", last.Executable, last.Arguments, last.Cluster == f.Jobs[0].ID))
	}
	if want := []string{"t.sub 10001  /bin/true[--seed 10002] true", "t.sub.2 2 cpus=2 /bin/sh[--seed 10001] true"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestRefusalsNameTheLine(t *testing.T) {
	dir := usual(t)
	bomb := "a0 = " + strings.Repeat("$(nothing)", 10)
	for i := range 9 {
		bomb += fmt.Sprintf("\na%d = %s", i+1, strings.Repeat(fmt.Sprintf("$(a%d)", i), 10))
	}
	for text, want := range map[string]string{
		`arguments = a "b c"`:                                      "line 2: arguments: a double quote inside",
		`arguments = "a" b`:                                        "line 2: arguments: what begins with a double quote",
		`arguments = "a 'b"`:                                       "line 2: arguments: a single quote is not closed",
		"environment = A":                                          `line 2: environment: "A" is not NAME=VALUE`,
		"universe = parallel":                                      "line 2: universe: parallel is not supported",
		"universe = container":                                     "line 2: universe: it needs a container_image",
		"\n\nOutput_Destination = s3://x":                          "line 4: Output_Destination: this is not supported",
		"request_fpgas = 1":                                        "line 2: request_fpgas: this is not supported",
		"request_memroy = 1":                                       "line 2: request_memroy: there is no such resource; did you mean request_memory?",
		"output = d1":                                              `line 2: output: "d1" is a directory`,
		"requirements = Machine =!= LastRemoteHost":                "line 2: requirements: LastRemoteHost has no counterpart",
		`requirements = toUpper(Machine) == "A"`:                   "line 2: requirements: this use of toupper() has no counterpart",
		"cron_minute = 0":                                          "line 2: cron_minute: this is not supported",
		"container_image = x.sif":                                  "line 2: container_image: x.sif is not an OCI image",
		"transfer_input_files = osdf:///x":                         "line 2: transfer_input_files: osdf:///x is a URL",
		"transfer_input_files = a.dat, nope":                       `line 2: transfer_input_files: "nope" does not exist`,
		"initialdir = run$(Process)":                               `line 2: initialdir: "run0" does not exist`,
		"transfer_output_remaps = \"a\"":                           `line 2: transfer_output_remaps: "a" is not NAME = NEW_NAME`,
		"request_memory = lots":                                    `line 2: request_memory: "lots" is not a number`,
		"requirements = Cpus > 1 && HasMatlab":                     "line 2: requirements: HasMatlab has no counterpart",
		`requirements = OpSys == "WINDOWS"`:                        "line 2: requirements: no host can meet them",
		"requirements = (Cpus > 1":                                 "line 2: requirements: \"(Cpus > 1\" is not an expression: it ends too soon",
		"on_exit_remove = false":                                   "line 2: on_exit_remove: a task that succeeds is never run again",
		"on_exit_remove = RemoteWallClockTime > 9":                 "line 2: on_exit_remove: RemoteWallClockTime is not known",
		"arguments = $$(Arch)":                                     "line 2: arguments: $$(Arch): a host's attributes",
		"arguments = $INT(1/0)":                                    "line 2: arguments: $INT(1/0): it divides by zero",
		"arguments = $CHOICE(2,a,b)":                               "the list has no item 2",
		"a = $(b)\nb = $(a)\narguments = $(a)":                     "line 4: arguments: its macros are nested more than 32 deep",
		bomb + "\narguments = $(a9)":                               "line 12: arguments: its macros stand for too much",
		"x = 1234" + strings.Repeat("\nx = $(x)$(x)", 40):          "x: its macros stand for too much",
		"rank = 1\nrequirements = " + strings.Repeat("(", 99):      "nested more than 32 deep",
		"include : loop":                                           "loop: line 1: includes are nested more than 32 deep",
		"include : nope":                                           "line 2: include: nope: no such file",
		"if true":                                                  "line 2: this if has no endif",
		"error : set $(what:n) first":                              "line 2: set n first",
		"just words":                                               `line 2: "just words" is neither`,
		"executable =\nshell = echo $(Item)":                       "line 3: shell: a shell would read",
		"# no queue":                                               "it has no queue statement",
		"queue matching nothing*":                                  "it queues no job",
		"queue many":                                               `line 2: queue: "many" is not a number of jobs`,
		"queue 1000001":                                            "line 2: queue: that makes more than 1000000 jobs",
		"queue a from (\nx\ny)":                                    "line 2: queue: its list has no end",
		"queue a in [::0] x":                                       "line 2: queue: [::0] is not a slice",
		"queue a from false |":                                     "line 2: queue: false: exit status 1",
		"request_memory = $(Process)\nqueue 2000":                  "line 3: queue: its jobs have more than 1000 different sets",
		"should_transfer_files = NO\ntransfer_input_files = a.dat": "line 3: transfer_input_files: should_transfer_files is NO",
	} {
		if _, err := submit(dir, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %q", text, err, want)
		}
	}
}

func TestWarningsComeOnce(t *testing.T) {
	f, err := submit(t.TempDir(), "notify_user = me\n+JobFlavour = \"long\"\nrequest_memroy = 0\nouptut = x\nrank = IsFast\nperiodic_release = true\nqueue 3")
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(f.Warnings)
	want := []string{"line 2: notify_user is ignored", "line 3: +JobFlavour is ignored", "line 5: ouptut is neither", "line 6: rank is ignored: IsFast", "line 7: periodic_release is ignored; a task"}
	if !slices.EqualFunc(f.Warnings, want, strings.HasPrefix) {
		t.Errorf("got %q", f.Warnings)
	}
}

func TestLikelySlipsAreWarnedOf(t *testing.T) {
	for text, want := range map[string]string{
		"arguments = $(smaple) $(other) $(sampl:x)\nqueue sample in a, b": "line 3: $(smaple) is not defined, so it is empty; did you mean $(sample)?",
		"ouptut = x":                            "line 2: ouptut is neither a command nor used as a macro; did you mean output?",
		`transfer_output_remaps = "a.txt = d1"`: `line 2: transfer_output_remaps: "d1" is a directory, so`,
	} {
		if f, err := submit(usual(t), text); err != nil || len(f.Warnings) != 1 || !strings.HasPrefix(f.Warnings[0], want) {
			t.Errorf("%q: got %+v, %v", text, f, err)
		}
	}
}

func TestMacrosOfTheConfiguration(t *testing.T) {
	host, _ := os.Hostname()
	f, err := submit(t.TempDir(), "arguments = $(FULL_HOSTNAME) $(HOSTNAME) $(USERNAME)")
	if err != nil {
		t.Fatal(err)
	}
	if got := tasksOf(t, f.Jobs[0])[0].Arguments; len(got) != 3 || got[0] != host {
		t.Errorf("got %q", got)
	}
}

func TestKindOf(t *testing.T) {
	for text, want := range map[string]Kind{
		"Executable = a.sh":                                 SubmitFile,
		"include : common\nQueue 3":                         SubmitFile,
		"#!/usr/bin/env condor_submit\nexecutable = a":      SubmitFile,
		"# c\nCONFIG c\nJob a a.sub":                        DAG,
		"JOB a {\nexecutable = a\n}":                        DAG,
		"#!/bin/sh\ncat <<E\nexecutable = a\nqueue\nE":      Neither,
		"command = '''\nexecutable = a\nqueue\n'''":         Neither,
		"executable = \"a\"":                                Neither,
		"[jobs.a]\nshell = '''\njob a b\n'''\nnode = 'x y'": Neither,
	} {
		if got := KindOf(text); got != want {
			t.Errorf("%q is of kind %d, want %d", text, got, want)
		}
	}
}

func FuzzHTCondor(f *testing.F) {
	for _, name := range []string{"words.sub", "diamond.dag"} {
		example, err := os.ReadFile("../../../examples/jobs/" + name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(example))
	}
	f.Add("executable=a\nif version > 8\nn=$INT(Step,%03d)$Fpq(x)$SUBSTR(n,1)$RANDOM_INTEGER(1,9)\nendif\nenv=a=$(b:c)\nrank=Mips*2?1:max({2})\nretry_until=ExitCode>1\nqueue 2 a,b in [1:] (x y)")
	f.Add("JOB a n DIR d\nSPLICE s sub\nFINAL f n\nVARS a APPEND x=\"\\\"\"\nSCRIPT DEFER 1 2 POST a p $RETURN\nRETRY a 2 UNLESS-EXIT 3\nPARENT a CHILD s")
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data string) {
		text, err := jobfile.Read(strings.NewReader(data))
		if err != nil || strings.Contains(strings.ToLower(text), "matching") { // that would list this machine's directories
			return
		}
		r := newReader(Options{Dir: dir, Waits: true})
		r.maxTasks, r.work = 200, maxWork-500_000
		r.run = func(*exec.Cmd) (string, error) { return "a b\n", nil }
		r.open = func(path string) (string, error) {
			if file, ok := map[string]string{"n": "executable = a\nqueue 2", "sub": "JOB x n\nJOB y n\nPARENT x CHILD y", "self": text}[filepath.Base(path)]; ok {
				return file, nil
			}
			return "", fs.ErrNotExist
		}
		file, err := r.parse(KindOf(text), "f", text)
		if err != nil {
			return
		}
		for _, j := range file.Jobs {
			for _, task := range tasksOf(t, j) {
				var words string
				for _, f := range task.fields() {
					words += f.words()
				}
				if again, err := ParseTask(words); err != nil || !reflect.DeepEqual(again, task) {
					t.Fatalf("%s is read as %+v, %v", words, again, err)
				}
			}
		}
	})
}
