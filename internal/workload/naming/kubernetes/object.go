package kubernetes

import "time"

// object is the part of the API's Pod that is read. It has no command and no environment.
type object struct {
	Metadata struct {
		Name, Namespace, UID string
		Labels, Annotations  map[string]string
		CreationTimestamp    time.Time
		OwnerReferences      []struct {
			Kind, Name string
			Controller bool
		}
	}
	Spec struct {
		NodeName, RuntimeClassName                      string
		HostNetwork                                     bool
		Containers, InitContainers, EphemeralContainers []containerSpec
	}
	Status struct {
		PodIP, Phase                                                         string
		ContainerStatuses, InitContainerStatuses, EphemeralContainerStatuses []containerStatus
	}
}

type containerSpec struct {
	Name, Image string
	Ports       []Port
}

// Port is one that a container declares.
type Port struct {
	Name, Protocol string
	ContainerPort  int
}

type containerStatus struct {
	Name, ContainerID string
	State             struct{ Running *struct{} }
	LastState         struct{ Terminated struct{ ContainerID string } }
}
