package identity

import (
	"regexp"
	"slices"
	"strings"
)

var (
	containerSegment = regexp.MustCompile(`^(?:(?:docker|cri-containerd|containerd|nerdctl|crio|libpod|libpod-payload)-)?([0-9a-f]{64})(?:\.scope)?$`)
	// A runtime with the cgroupfs driver makes "slice:runtime:id" when it is given a systemd path.
	colonSegment  = regexp.MustCompile(`^([^:]+\.slice):[^:]+:([0-9a-f]{64})$`)
	conmonSegment = regexp.MustCompile(`^(?:crio|libpod)-conmon-[0-9a-f]{64}(?:\.scope)?$`)

	podSlice     = regexp.MustCompile(`kubepods(?:-[a-z]+)?-pod([0-9a-f_]{32,36})\.slice$`)
	podDirectory = regexp.MustCompile(`^pod(` + uuidPattern + `|[0-9a-f]{32})$`)
	uuid         = regexp.MustCompile(`^` + uuidPattern + `$`)

	ecsTask          = regexp.MustCompile(`^(?:ecstasks-([0-9a-f]{32})\.slice|([0-9a-f]{32}|` + uuidPattern + `))$`)
	fargateContainer = regexp.MustCompile(`^([0-9a-f]{32})-[0-9]+$`)
)

// shortID is how much of a container id runtimes show.
const shortID = 12

func container(above []string, segment string) (match, bool) {
	if conmonSegment.MatchString(segment) {
		// The monitor has its container's id in its name, but is not that container.
		return match{service: "conmon", weight: containerWeight, inherits: true}, true
	}
	m := match{attributes: map[string]string{}, weight: containerWeight}
	var id string
	if parts := colonSegment.FindStringSubmatch(segment); parts != nil {
		id = parts[2]
		if pod, ok := kubernetesPod(nil, parts[1]); ok {
			m.attributes, m.pod = pod.attributes, pod.pod
		}
	} else if parts := containerSegment.FindStringSubmatch(segment); parts != nil {
		id = parts[1]
		m.inherits = isContainerGroup(above)
	} else {
		return match{}, false
	}
	m.service, m.attributes[ContainerID] = id[:shortID], id
	// Podman's split mode, which Quadlet uses, makes a service of one container. That name needs no socket.
	if strings.HasPrefix(segment, "libpod-payload-") && strings.HasSuffix(parent(above), ".service") {
		if unit, ok := systemdUnit(nil, parent(above)); ok {
			m.service, m.attributes[SystemdUnit] = unit.service, unit.attributes[SystemdUnit]
		}
	}
	return m, true
}

// isContainerGroup reports whether the last segment is a pod or an ECS task.
func isContainerGroup(segments []string) bool {
	if len(segments) == 0 {
		return false
	}
	above, last := segments[:len(segments)-1], parent(segments)
	_, isPod := kubernetesPod(above, last)
	_, isTask := ecs(above, last)
	return isPod || isTask
}

func kubernetesPod(above []string, segment string) (match, bool) {
	parts := podSlice.FindStringSubmatch(segment)
	if parts == nil && slices.Contains(above, "kubepods") {
		parts = podDirectory.FindStringSubmatch(segment)
	}
	if parts == nil {
		return match{}, false
	}
	id := strings.ReplaceAll(parts[1], "_", "-")
	m := match{service: "pod-" + id[:8], attributes: map[string]string{}, pod: id, weight: containerWeight}
	// A static pod has the hash of its manifest here, which is not the UID that the API knows.
	if uuid.MatchString(id) {
		m.attributes[PodUID] = id
	}
	return m, true
}

func ecs(above []string, segment string) (match, bool) {
	if !slices.Contains(above, "ecs") && parent(above) != "ecstasks.slice" {
		return match{}, false
	}
	if parts := fargateContainer.FindStringSubmatch(segment); parts != nil {
		attributes := map[string]string{ECSTaskID: parts[1], ContainerID: segment}
		return match{service: segment, attributes: attributes, weight: containerWeight}, true
	}
	if parts := ecsTask.FindStringSubmatch(segment); parts != nil {
		id := parts[1] + parts[2]
		return match{service: "ecs-task-" + id[:8], attributes: map[string]string{ECSTaskID: id}, weight: containerWeight}, true
	}
	return match{}, false
}

func lxc(above []string, segment string) (match, bool) {
	name, ok := strings.CutPrefix(segment, "lxc.payload.")
	if p := parent(above); p == "lxc" || p == "lxc.payload" {
		name, ok = segment, true
	}
	if !ok || name == "" {
		return match{}, false
	}
	return match{service: name, attributes: map[string]string{ContainerName: name}, weight: containerWeight}, true
}
