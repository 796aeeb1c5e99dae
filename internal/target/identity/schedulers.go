package identity

import (
	"regexp"
	"slices"
	"strings"
)

var (
	nomadTask         = regexp.MustCompile(`^(` + uuidPattern + `)([.-])(.+)$`)
	mesosTagged       = regexp.MustCompile(`^framework_.+_executor_.+_tag_(` + uuidPattern + `)$`)
	slurmJob          = regexp.MustCompile(`^job_([0-9]+)$`)
	slurmOpaqueJob    = regexp.MustCompile(`^s[0-9A-Z]{13}$`)
	nomadCPUSetGroups = []string{"reserve", "reserved"}
)

func nomad(above []string, segment string) (match, bool) {
	if parent(above) == "nomad" && uuid.MatchString(segment) {
		// Up to Nomad 1.6 this id is random: it marks a task, but is not its allocation.
		return match{service: "nomad-task-" + segment[:8], weight: anonymousWeight}, true
	}
	parts := nomadTask.FindStringSubmatch(segment)
	if parts == nil {
		return match{}, false
	}
	alloc, separator, task := parts[1], parts[2], parts[3]
	inCPUSet := slices.Contains(nomadCPUSetGroups, parent(above))
	switch {
	case separator == "-" && parent(above) != "reserved":
		return match{}, false
	case parent(above) == "nomad" || inCPUSet:
		// cgroup v1: the rest is the task's name, whatever it ends in.
	case strings.HasSuffix(task, ".scope") && task != ".scope":
		task = strings.TrimSuffix(task, ".scope")
	case task == "slice" || hasUnitSuffix(segment):
		return match{}, false
	}
	m := match{service: task, attributes: map[string]string{NomadAllocID: alloc, NomadTaskName: task}, weight: containerWeight}
	if inCPUSet {
		// Prefer the same task's cgroup in the hierarchies that account for it.
		m.weight--
	}
	return m, true
}

// IsMesosRoot reports whether a cgroup's name passes for a Mesos agent's --cgroups_root.
func IsMesosRoot(name string) bool { return strings.HasPrefix(name, "mesos") }

func mesos(above []string, segment string) (match, bool) {
	if !slices.ContainsFunc(above, IsMesosRoot) {
		return match{}, false
	}
	if IsMesosRoot(parent(above)) && (segment == "slave" || segment == "agent") {
		return match{service: "mesos-agent", weight: unitWeight}, true
	}
	id := segment
	if parts := mesosTagged.FindStringSubmatch(segment); parts != nil {
		id = parts[1]
	} else if !uuid.MatchString(segment) {
		return match{}, false
	}
	return match{service: "mesos-" + id[:8], attributes: map[string]string{MesosContainerID: id}, weight: containerWeight}, true
}

func slurm(above []string, segment string) (match, bool) {
	inStepDaemon := strings.HasSuffix(parent(above), "slurmstepd.scope")
	if inStepDaemon && slurmOpaqueJob.MatchString(segment) {
		return match{service: "slurm-job-" + segment, weight: containerWeight}, true
	}
	if !inStepDaemon && !strings.HasPrefix(parent(above), "uid_") {
		return match{}, false
	}
	if parts := slurmJob.FindStringSubmatch(segment); parts != nil {
		return match{service: "slurm-job-" + parts[1], weight: containerWeight}, true
	}
	return match{}, false
}
