package mesostest

import (
	"fmt"
	"strings"
)

// Secret stands wherever Mesos has a command line, an environment or a label.
const Secret = "sesame"

// Task is a command task: it has an executor of its own, with the same id.
type Task struct {
	// Framework is a name. The framework's id is that and "-id", and the container's is ID and "-container".
	Framework, ID, Name string
	// Statistics is the members of a JSON object.
	Statistics string
}

// AgentID is the id that the server has as an agent.
func (s *Server) AgentID() string { return "agent-" + s.Address }

// PID is the libprocess id that it has as an agent.
func (s *Server) PID() string { return "slave(1)@" + s.Address }

// Run makes the server an agent with these tasks.
func (s *Server) Run(tasks ...Task) {
	s.Reply(map[string]string{"/state": s.State(tasks...), "/monitor/statistics": Statistics(tasks...)})
}

// Statistics is an agent's reply at /monitor/statistics.
func Statistics(tasks ...Task) string {
	entries := make([]string, len(tasks))
	for i, t := range tasks {
		entries[i] = fmt.Sprintf(`{"executor_id":%[1]q,"executor_name":"Command Executor (Task: %[1]s) (Command: sh -c '%[2]s')",`+
			`"framework_id":"%[3]s-id","source":%[1]q,"statistics":{%[4]s}}`,
			t.ID, Secret, t.Framework, strings.TrimSuffix(`"timestamp":1700000000.25,`+t.Statistics, ","))
	}
	return "[" + strings.Join(entries, ",") + "]"
}

const resources = `"resources":{"cpus":0.6,"disk":0,"gpus":0,"mem":160,"ports":"[31000-31002]"}`

// State is an agent's reply at /state.
func (s *Server) State(tasks ...Task) string {
	executors := map[string][]string{}
	for _, t := range tasks {
		status := fmt.Sprintf(`"timestamp":1699999000.5,"container_status":{"container_id":{"value":"%s-container"},`+
			`"network_infos":[{"ip_addresses":[{"protocol":"IPv4","ip_address":"192.0.2.7"}]}]}`, t.ID)
		executors[t.Framework] = append(executors[t.Framework], fmt.Sprintf(
			`{"id":%[1]q,"name":"Command Executor (Task: %[1]s) (Command: sh -c '%[2]s')","source":%[1]q,"container":"%[1]s-container",`+
				`"directory":"/var/lib/mesos/slaves/%[7]s/frameworks/%[3]s-id/executors/%[1]s/runs/%[1]s-container",%[5]s,"role":"*",`+
				`"tasks":[{"id":%[1]q,"name":%[4]q,"framework_id":"%[3]s-id","executor_id":"","slave_id":%[7]q,"state":"TASK_RUNNING",%[5]s,`+
				`"statuses":[{"state":"TASK_STARTING",%[6]s},{"state":"TASK_RUNNING",%[6]s}],"labels":[{"key":"password","value":%[2]q}],`+
				`"container":{"type":"MESOS"},"health_check":{"command":{"value":%[2]q}}}],"queued_tasks":[],"completed_tasks":[]}`,
			t.ID, Secret, t.Framework, t.Name, resources, status, s.AgentID()))
	}
	var frameworks []string
	for name, list := range executors {
		frameworks = append(frameworks, fmt.Sprintf(`{"id":"%[1]s-id","name":%[1]q,"user":"root","executors":[%[2]s],"completed_executors":[]}`, name, strings.Join(list, ",")))
	}
	return fmt.Sprintf(`{"version":"1.11.0","id":%q,"pid":%q,"hostname":"node.example",%s,"flags":{"executor_environment_variables":%q},`+
		`"frameworks":[%s],"completed_frameworks":[]}`, s.AgentID(), s.PID(), resources, Secret, strings.Join(frameworks, ","))
}

// Lead makes the server the leading master of these agents.
func (s *Server) Lead(agents ...*Server) {
	entries := make([]string, len(agents))
	for i, a := range agents {
		entries[i] = fmt.Sprintf(`{"id":%q,"pid":%q,"hostname":"node.example","active":true,%s}`, a.AgentID(), a.PID(), resources)
	}
	list := `"slaves":[` + strings.Join(entries, ",") + `],"recovered_slaves":[]`
	s.Reply(map[string]string{
		"/master/slaves": "{" + list + "}",
		"/master/state":  fmt.Sprintf(`{"pid":"master@%[1]s","leader":"master@%[1]s",%[2]s,"frameworks":[]}`, s.Address, list),
	})
}
