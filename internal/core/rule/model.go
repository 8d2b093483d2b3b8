package rule

import (
	"path"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
)

// HostOf returns a host as its ad describes it.
func HostOf(ad *model.Ad) Host {
	_, arch, _ := strings.Cut(ad.Platform, "/")
	host := Host{
		Name: ad.Name, Platform: ad.Platform, Arch: arch, Tier: ad.Tier, Lend: string(ad.Lend), Labels: ad.Labels,
		CPUs: ad.Lent.CPUs, Memory: int64(ad.Lent.Memory), GPUs: ad.Lent.GPUs, Power: ad.Power,
		FreeCPUs: ad.FreeCPUs(), FreeMemory: int64(ad.FreeMemory()), FreeGPUs: ad.FreeGPUs(), Load: ad.Busy(),
		OutboundOnly: ad.OutboundOnly, Cluster: ad.Cluster, Disk: int64(ad.Disk), Load1: float64(ad.Averages[0]), Load5: float64(ad.Averages[1]), Load15: float64(ad.Averages[2]),
	}
	if p := ad.Profile; p != nil {
		host.Owner, host.Groups, host.OS, host.OSVersion, host.Kernel, host.CPU = p.Owner, p.Groups, p.OS, p.OSVersion, p.Kernel, p.CPU
		host.Features, host.Devices, host.GPUMemory, host.Facts = p.Features, p.Devices, int64(p.GPUMemory), ParseFacts(p.Facts)
		host.ScalarPower, host.GFLOPS, host.MemoryBandwidth = p.Speed.Scalar, p.Speed.GFLOPS, int64(p.Speed.MemoryBandwidth)
	}
	return host
}

// Learn adds what a home knows of the host.
func (h *Host) Learn(l model.Learnt, cached float64, local bool) {
	h.RTT, h.Bandwidth, h.Cached, h.Local = l.RTT.Seconds(), float64(l.Bandwidth), cached, local
}

// JobOf returns a job as its submitter's.
func JobOf(j *model.Job) Job {
	job := Job{
		ID: string(j.ID), Name: j.Name, Class: j.Class, Facts: ParseFacts(j.Facts),
		User: j.User.Name, Owner: j.User.Owner, Groups: j.Home.Groups, Pool: j.User.Pool, Home: j.Home.Name,
		CPUs: j.Needs.CPUs, Memory: int64(j.Needs.Memory), GPUs: j.Needs.GPUs, Time: j.Command.Time.Seconds(), Tasks: j.Tasks,
		Priority: j.Priority, InputSize: j.Workspace.InputBytes, Attached: j.Attached, Checkpoints: j.Command.Checkpoint.Enabled(),
	}
	if pool := j.Home.Via(); pool != "" { // its owners, groups and nodes came qualified
		job.Peer, job.Pool, job.User = true, pool, model.Qualify(pool, job.User)
	}
	if j.HandedBy != "" {
		job.Owner, job.Groups = j.HandedBy, j.HandedGroups
	}
	if len(j.Command.Argv) > 0 {
		job.Program = path.Base(j.Command.Argv[0])
	}
	return job
}
