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

func nomadV1(above []string, segment string) (match, bool) { return nomad(above, segment, true) }

func nomadV2(above []string, segment string) (match, bool) { return nomad(above, segment, false) }

func nomad(above []string, segment string, v1 bool) (match, bool) {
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
	isScope := strings.HasSuffix(task, ".scope") && task != ".scope"
	switch {
	case separator == "-" && parent(above) != "reserved":
		return match{}, false
	case inCPUSet || parent(above) == "nomad" && (v1 || !isScope):
		// The layout of cgroup v1, which runc repeats in a hybrid host's v2 tree. The rest is the task's name, whatever it ends in.
	case isScope:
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

// isMesosRoot reports whether a cgroup's name passes for a Mesos agent's --cgroups_root.
func isMesosRoot(name string) bool { return strings.HasPrefix(name, "mesos") }

func mesos(above []string, segment string) (match, bool) {
	if !slices.ContainsFunc(above, isMesosRoot) {
		return match{}, false
	}
	if isMesosRoot(parent(above)) && (segment == "slave" || segment == "agent") {
		return match{service: "mesos-agent", weight: unitWeight}, true
	}
	id, service := segment, segment
	tagged := mesosTagged.FindStringSubmatch(segment)
	if tagged != nil {
		id = tagged[1]
	}
	switch {
	case uuid.MatchString(id):
		service = "mesos-" + id[:8]
	case parent(above) != "mesos" || !isChosenMesosID(id):
		return match{}, false
	}
	return match{service: service, attributes: map[string]string{MesosContainerID: id}, weight: containerWeight}, true
}

// isChosenMesosID reports whether a name can be the id that an operator or an executor gave a standalone or nested
// container. Mesos allows no dot or space in one. A health check gets a new container each time, and is its task's work.
func isChosenMesosID(name string) bool {
	return name != "" && name != "mesos" && !strings.ContainsAny(name, `. \`) && !strings.HasPrefix(name, "check-")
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
