package mesos

import (
	"cmp"
	"context"
	"maps"
	"slices"
)

// Attribute names. That of the container's id is in package identity, since a cgroup's path gives it.
const (
	AgentID       = "mesos.agent.id"
	AgentPID      = "mesos.agent.pid"
	ExecutorID    = "mesos.executor.id"
	FrameworkID   = "mesos.framework.id"
	FrameworkName = "mesos.framework.name"
	TaskName      = "mesos.task.name"

	serviceName = "service.name"
)

// Key names an executor on one agent. It joins statistics to names.
type Key struct{ Framework, Executor string }

// State is what an agent runs, and has lately run.
type State struct {
	// ID is empty until the agent has registered. PID is like slave(1)@192.0.2.7:5051.
	ID, PID, Hostname string
	// Executors has the running ones first.
	Executors []Executor
	Faults    Faults
}

// Executor is a top-level container. Any field but its Key can be empty.
type Executor struct {
	Key
	FrameworkName, Container string
	// Task is the name of its tasks, if they have only one between them.
	Task string
	// Nested has the names of the tasks that have containers of their own, by those containers' ids.
	Nested    map[string]string
	Completed bool
}

// Attributes describes the executor's container, or with another task's name one nested in it.
func (e *Executor) Attributes(agentID, task string) map[string]string {
	attributes := map[string]string{
		AgentID: agentID, ExecutorID: e.Executor, FrameworkID: e.Framework, FrameworkName: e.FrameworkName,
		TaskName: task, serviceName: cmp.Or(task, e.Executor),
	}
	maps.DeleteFunc(attributes, func(_, value string) bool { return value == "" })
	return attributes
}

// State asks an agent.
func (c *Client) State(ctx context.Context) (State, error) {
	const route = "/state"
	var reply stateJSON
	if err := c.get(ctx, route, maxStateBytes, &reply); err != nil {
		return State{}, err
	} else if !reply.Frameworks.present {
		return State{}, notMesos(route)
	}
	return reply.state(), nil
}

type stateJSON struct {
	ID         string              `json:"id"`
	PID        string              `json:"pid"`
	Hostname   string              `json:"hostname"`
	Frameworks list[frameworkJSON] `json:"frameworks"`
	Completed  list[frameworkJSON] `json:"completed_frameworks"`
}

type frameworkJSON struct {
	ID        string             `json:"id"`
	Name      string             `json:"name"`
	Executors list[executorJSON] `json:"executors"`
	Completed list[executorJSON] `json:"completed_executors"`
}

type executorJSON struct {
	ID        string         `json:"id"`
	Container string         `json:"container"`
	Tasks     list[taskJSON] `json:"tasks"`
	Queued    list[taskJSON] `json:"queued_tasks"`
	Completed list[taskJSON] `json:"completed_tasks"`
	// UUID stands for Container before 0.18.
	UUID string `json:"uuid"`
}

type taskJSON struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	Statuses []struct {
		ContainerStatus struct {
			ContainerID struct {
				Value string `json:"value"`
			} `json:"container_id"`
		} `json:"container_status"`
	} `json:"statuses"`
}

func (f frameworkJSON) identify() (kind, id string) { return "framework", f.ID }
func (e executorJSON) identify() (kind, id string)  { return "executor", e.ID }
func (t taskJSON) identify() (kind, id string)      { return "task", t.ID }

func (r *stateJSON) state() State {
	s := State{ID: cut(r.ID), PID: cut(r.PID), Hostname: cut(r.Hostname), Faults: r.Frameworks.faults}
	s.Faults.merge(r.Completed.faults, agentJSON{ID: s.ID})
	for _, f := range r.Frameworks.items {
		s.add(f, f.Executors, false)
	}
	for _, f := range r.Frameworks.items {
		s.add(f, f.Completed, true)
	}
	for _, f := range r.Completed.items {
		s.add(f, f.Executors, true)
		s.add(f, f.Completed, true)
	}
	return s
}

func (s *State) add(f frameworkJSON, executors list[executorJSON], completed bool) {
	s.Faults.merge(executors.faults, f)
	for _, e := range executors.items {
		if len(s.Executors) >= MaxItems {
			s.Faults.Excess++
			continue
		}
		for _, tasks := range []list[taskJSON]{e.Tasks, e.Queued, e.Completed} {
			s.Faults.merge(tasks.faults, e)
		}
		s.Executors = append(s.Executors, Executor{
			Key: Key{f.ID, e.ID}, FrameworkName: cut(f.Name), Container: cut(cmp.Or(e.Container, e.UUID)),
			Task: e.taskName(), Nested: e.nested(), Completed: completed,
		})
	}
}

func (e executorJSON) taskName() string {
	tasks := slices.Concat(e.Tasks.items, e.Queued.items)
	if len(tasks) == 0 {
		tasks = e.Completed.items
	}
	if len(tasks) == 0 || slices.ContainsFunc(tasks, func(t taskJSON) bool { return t.Name != tasks[0].Name }) {
		return ""
	}
	return cut(tasks[0].Name)
}

func (e executorJSON) nested() (names map[string]string) {
	for _, task := range slices.Concat(e.Completed.items, e.Tasks.items) {
		for _, status := range slices.Backward(task.Statuses) {
			if id := status.ContainerStatus.ContainerID.Value; validID(id) && id != e.Container {
				if names == nil {
					names = map[string]string{}
				}
				names[id] = cut(task.Name)
				break
			}
		}
	}
	return names
}
