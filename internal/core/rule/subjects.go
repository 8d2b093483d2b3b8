package rule

// Host is what an expression sees as host.*.
type Host struct {
	Name      string `expr:"name"`
	Owner     string `expr:"owner"`
	Cluster   string `expr:"cluster"`
	Platform  string `expr:"platform"`
	Arch      string `expr:"arch"`
	OS        string `expr:"os"`
	OSVersion string `expr:"os_version"`
	Kernel    string `expr:"kernel"`
	CPU       string `expr:"cpu"`
	Tier      string `expr:"tier"`
	Lend      string `expr:"lend"`

	OutboundOnly bool `expr:"outbound_only"`

	Groups   []string `expr:"groups"`
	Features []string `expr:"features"`
	Devices  []string `expr:"devices"`

	CPUs     int `expr:"cpus"`
	GPUs     int `expr:"gpus"`
	FreeGPUs int `expr:"free_gpus"`

	Memory     int64 `expr:"memory" unit:"bytes"`
	FreeMemory int64 `expr:"free_memory" unit:"bytes"`
	Disk       int64 `expr:"disk" unit:"bytes"`
	GPUMemory  int64 `expr:"gpu_memory" unit:"bytes"`

	// Of one core: its power, and the parts of that.
	Power           float64 `expr:"power"`
	ScalarPower     float64 `expr:"scalar_power"`
	GFLOPS          float64 `expr:"gflops"`
	MemoryBandwidth int64   `expr:"memory_bandwidth" unit:"bytes"` // per second

	FreeCPUs float64 `expr:"free_cpus"`
	Load     float64 `expr:"load"` // cores in use, by the owner and guests
	Load1    float64 `expr:"load1"`
	Load5    float64 `expr:"load5"`
	Load15   float64 `expr:"load15"`

	RTT       float64 `expr:"rtt" unit:"seconds"`
	Bandwidth float64 `expr:"bandwidth" unit:"bytes"` // per second
	Cached    float64 `expr:"cached"`                 // its share of the job's input bytes, 0 to 1
	Local     bool    `expr:"local"`                  // it is the job's home

	Labels map[string]string `expr:"labels"`
	Facts  Facts             `expr:"facts"`
}

// Job is what an expression sees as job.*. Managers know only the fields that are tagged outline.
type Job struct {
	ID      string `expr:"id"`
	Name    string `expr:"name"`
	User    string `expr:"user" outline:"yes"`
	Owner   string `expr:"owner" outline:"yes"`
	Pool    string `expr:"pool" outline:"yes"`
	Home    string `expr:"home" outline:"yes"`
	Class   string `expr:"class"`
	Program string `expr:"program"`

	Groups []string `expr:"groups" outline:"yes"`

	CPUs     int `expr:"cpus" outline:"yes"`
	GPUs     int `expr:"gpus" outline:"yes"`
	Tasks    int `expr:"tasks" outline:"yes"`
	Priority int `expr:"priority" outline:"yes"`

	Memory    int64   `expr:"memory" unit:"bytes" outline:"yes"`
	InputSize int64   `expr:"input_size" unit:"bytes" outline:"yes"`
	Time      float64 `expr:"time" unit:"seconds" outline:"yes"` // 0 for no limit

	Attached    bool `expr:"attached" outline:"yes"`
	Checkpoints bool `expr:"checkpoints"`
	Local       bool `expr:"local" outline:"yes"`
	Peer        bool `expr:"peer" outline:"yes"` // it is from another pool

	Facts Facts `expr:"facts"`
}
