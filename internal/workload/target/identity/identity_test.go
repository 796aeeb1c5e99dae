package identity

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var ids = strings.NewReplacer(
	"NODECID", strings.Repeat("9d", 32),
	"CID", "0a1b2c3d4e5f"+strings.Repeat("67", 26),
	"SHORT", "0a1b2c3d4e5f",
	"U_ID", "11111111_2222_4333_8444_555555555555",
	"UID", "11111111-2222-4333-8444-555555555555",
	"ALLOC", "aaaaaaaa-bbbb-4ccc-8ddd-eeeeeeeeeeee",
	"MID", "12345678-1c6b-4a3f-8d57-000000000001",
	"CHILD", "87654321-7e24-4d9a-a5b1-000000000002",
	"TASK", "fedcba98765432100123456789abcdef",
)

// In each path, "|" marks the end of the workload's own cgroup if others follow.
var layoutCases = []struct{ path, service, attributes string }{
	{"/batch/nightly", "nightly", ""},
	{"/system.slice", "system.slice", ""},

	{"/system.slice/nginx.service", "nginx", "systemd.unit=nginx.service"},
	{"/system.slice/systemd-udevd.service|/udev", "systemd-udevd", "systemd.unit=systemd-udevd.service"},
	{`/system.slice/system-ceph\x2dosd.slice/ceph-osd@3.service`, "ceph-osd", "systemd.unit=ceph-osd@3.service"},
	{`/system.slice/my\x2dapp.service`, "my-app", `systemd.unit=my\x2dapp.service`},
	{"/system.slice/_cpu.service", "cpu", "systemd.unit=cpu.service"},
	{"/system.slice/ALLOC.service", "ALLOC", "systemd.unit=ALLOC.service"},
	{"/user.slice/user-1000.slice/session-3.scope", "session-3", "systemd.unit=session-3.scope"},

	{"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podU_ID.slice/cri-containerd-CID.scope", "SHORT", "container.id=CID k8s.pod.uid=UID"},
	{"/kubepods.slice/kubepods-podU_ID.slice/cri-containerd-CID.scope", "SHORT", "container.id=CID k8s.pod.uid=UID"},
	{"/kubepods.slice/kubepods-podU_ID.slice", "pod-11111111", "k8s.pod.uid=UID"},
	{"/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-podU_ID.slice/crio-CID.scope|/container", "SHORT", "container.id=CID k8s.pod.uid=UID"},
	{"/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-podU_ID.slice/crio-conmon-CID.scope", "conmon", "k8s.pod.uid=UID"},
	{"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podU_ID.slice/docker-CID.scope", "SHORT", "container.id=CID k8s.pod.uid=UID"},
	{"/kubepods/besteffort/podUID/CID", "SHORT", "container.id=CID k8s.pod.uid=UID"},
	{"/kubepods/podUID/CID", "SHORT", "container.id=CID k8s.pod.uid=UID"},
	{"/kubepods/besteffort/podUID/crio-CID", "SHORT", "container.id=CID k8s.pod.uid=UID"},
	{"/kubepods/besteffort/podUID/crio-conmon-CID", "conmon", "k8s.pod.uid=UID"},
	{"/system.slice/crio-conmon-CID.scope", "conmon", ""},
	{"/kubepods/burstable/podTASK/CID", "SHORT", "container.id=CID"},
	{"/my_root.slice/my_root-kubepods.slice/my_root-kubepods-podU_ID.slice/crio-CID.scope", "SHORT", "container.id=CID k8s.pod.uid=UID"},
	{"/system.slice/containerd.service/kubepods-besteffort-podU_ID.slice:cri-containerd:CID", "SHORT", "container.id=CID k8s.pod.uid=UID"},
	{"/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-burstable.slice/kubelet-kubepods-burstable-podU_ID.slice/cri-containerd-CID.scope", "SHORT", "container.id=CID k8s.pod.uid=UID"},
	{"/kubelet/kubepods/burstable/podUID/CID", "SHORT", "container.id=CID k8s.pod.uid=UID"},
	{"/system.slice/docker-NODECID.scope/kubelet/kubepods/burstable/podUID/CID", "SHORT", "container.id=CID k8s.pod.uid=UID"},
	{"/system.slice/docker-NODECID.scope/kubelet/kubepods/burstable/podUID", "pod-11111111", "k8s.pod.uid=UID"},
	{"/system.slice/k3s.service/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podU_ID.slice/cri-containerd-CID.scope", "SHORT", "container.id=CID k8s.pod.uid=UID"},
	{"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podTASK.slice/cri-containerd-CID.scope", "SHORT", "container.id=CID"},
	{"/../../kubepods-besteffort-podU_ID.slice/cri-containerd-CID.scope", "SHORT", "container.id=CID k8s.pod.uid=UID"},

	{"/k8s.io/CID", "SHORT", "container.id=CID"},
	{"/system.slice/docker-CID.scope|/init", "SHORT", "container.id=CID"},
	{"/system.slice/docker-CID.scope/system.slice/cron.service", "cron", "container.id=CID systemd.unit=cron.service"},
	{"/docker/CID", "SHORT", "container.id=CID"},
	{"/user.slice/user-1000.slice/user@1000.service/user.slice/docker-CID.scope", "SHORT", "container.id=CID"},
	{"/machine.slice/libpod-CID.scope", "SHORT", "container.id=CID"},
	{"/machine.slice/libpod-conmon-CID.scope", "conmon", ""},
	{"/system.slice/web.service/libpod-payload-CID", "web", "container.id=CID systemd.unit=web.service"},
	{"/system.slice/web.service|/runtime", "web", "systemd.unit=web.service"},
	{"/user.slice/session-3.scope/libpod-payload-CID", "SHORT", "container.id=CID"},
	{"/libpod_parent/libpod-CID", "SHORT", "container.id=CID"},
	{"/lxc.payload.db01/system.slice/postgresql.service", "postgresql", "container.name=db01 systemd.unit=postgresql.service"},
	{"/lxc.monitor.db01", "lxc.monitor.db01", ""},
	{"/lxc/db01", "db01", "container.name=db01"},

	{"/ecs/TASK/CID", "SHORT", "container.id=CID aws.ecs.task.id=TASK"},
	{"/ecs/prod-cluster/TASK/CID", "SHORT", "container.id=CID aws.ecs.task.id=TASK"},
	{"/ecs/UID/CID", "SHORT", "container.id=CID aws.ecs.task.id=UID"},
	{"/ecstasks.slice/ecstasks-TASK.slice/docker-CID.scope", "SHORT", "container.id=CID aws.ecs.task.id=TASK"},
	{"/ecs/TASK/TASK-2718281828", "TASK-2718281828", "container.id=TASK-2718281828 aws.ecs.task.id=TASK"},

	{"/slurm/uid_1004/job_482913|/step_0/task_0", "slurm-job-482913", ""},
	{"/system.slice/slurmstepd.scope/job_482913|/step_batch/user/task_0", "slurm-job-482913", ""},
	{"/system.slice/n7_slurmstepd.scope/s7QH2MZC4XR900|/step_0/user/task_0", "slurm-job-s7QH2MZC4XR900", ""},

	{"/nomad/UID", "nomad-task-11111111", ""},
	{"/nomad/shared", "shared", ""},
	{"/nomad/reserved/ALLOC-web", "web", "nomad.alloc.id=ALLOC nomad.task.name=web"},
	{"/nomad/reserve/ALLOC.web", "web", "nomad.alloc.id=ALLOC nomad.task.name=web"},
	{"/nomad/ALLOC.web", "web", "nomad.alloc.id=ALLOC nomad.task.name=web"},
	{"/nomad/ALLOC.web.service", "web.service", "nomad.alloc.id=ALLOC nomad.task.name=web.service"},
	{"/nomad/ALLOC.web.scope", "web", "nomad.alloc.id=ALLOC nomad.task.name=web"},
	{"/nomad.slice/ALLOC.web.scope", "web", "nomad.alloc.id=ALLOC nomad.task.name=web"},
	{"/nomad.slice/share.slice/ALLOC.web.v2.scope", "web.v2", "nomad.alloc.id=ALLOC nomad.task.name=web.v2"},
	{"/jobs.slice/reserve.slice/ALLOC.web.scope", "web", "nomad.alloc.id=ALLOC nomad.task.name=web"},
	{"/jobs/reserved/ALLOC-web", "web", "nomad.alloc.id=ALLOC nomad.task.name=web"},
	{"/nomad.slice/docker-CID.scope", "SHORT", "container.id=CID"},

	{"/mesos/MID", "mesos-12345678", "mesos.container.id=MID"},
	{"/mesos/MID|/leaf", "mesos-12345678", "mesos.container.id=MID"},
	{"/mesos/MID/mesos/CHILD|/leaf", "mesos-87654321", "mesos.container.id=CHILD"},
	{"/mesos/MID/mesos/CHILD|/mesos/check-UID", "mesos-87654321", "mesos.container.id=CHILD"},
	{"/mesos/framework_2013-0001_executor_web.1_tag_MID", "mesos-12345678", "mesos.container.id=MID"},
	{"/mesos_agent2/MID", "mesos-12345678", "mesos.container.id=MID"},
	{"/mesos-prod/tasks/MID", "mesos-12345678", "mesos.container.id=MID"},
	{"/tasks/MID", "MID", ""},
	{"/mesos/MID|/agent", "mesos-12345678", "mesos.container.id=MID"},
	{"/mesos/csi-lvm--NODE_SERVICE|/leaf", "csi-lvm--NODE_SERVICE", "mesos.container.id=csi-lvm--NODE_SERVICE"},
	{"/mesos/MID/mesos/sidecar", "sidecar", "mesos.container.id=sidecar"},
	{"/mesos/MID|/mesos", "mesos-12345678", "mesos.container.id=MID"},
	{"/mesos-prod/tasks", "tasks", ""},
	{"/system.slice/mesos-agent.service|/helper", "mesos-agent", "systemd.unit=mesos-agent.service"},
	{"/lxc/mesos|/system.slice", "mesos", "container.name=mesos"},
	{"/mesos/slave", "mesos-agent", ""},
	{"/mesos/agent|/leaf", "mesos-agent", ""},
}

func TestEveryLayoutIsRecognisedUnderAnyPrefix(t *testing.T) {
	for _, c := range layoutCases {
		for _, prefix := range []string{"", "/some/prefix"} {
			t.Run(prefix+c.path, func(t *testing.T) {
				root, below, _ := strings.Cut(prefix+ids.Replace(c.path), "|")
				w := FromPath(root + below)
				assert.Equal(t, root, w.Root)
				assert.Equal(t, ids.Replace(c.service), w.Service)
				var got []string
				for key, value := range w.Attributes {
					got = append(got, key+"="+value)
				}
				assert.ElementsMatch(t, strings.Fields(ids.Replace(c.attributes)), got)
			})
		}
	}
}

func TestOnV1ANomadTasksNameMayEndInScope(t *testing.T) {
	assert.Equal(t, "web.scope", FromV1Path(ids.Replace("/nomad/ALLOC.web.scope")).Service)
}

func TestTheRootIsAWorkload(t *testing.T) {
	assert.Equal(t, Workload{Root: "/", Service: "root"}, FromPath("/"))
}

func TestTheMostSpecificCgroupWinsAcrossHierarchies(t *testing.T) {
	ascending := []string{
		"/", "/system.slice", "/nomad/shared", "/system.slice/nomad.service", "/nomad/UID",
		"/nomad/reserve/ALLOC.web", "/nomad/ALLOC.web", "/docker/CID/system.slice/cron.service",
	}
	for i, a := range ascending {
		for j, b := range ascending {
			first, second := FromPath(ids.Replace(a)), FromPath(ids.Replace(b))
			assert.Equal(t, i > j, first.MoreSpecific(&second), "%s over %s", a, b)
		}
	}
}

func checkWorkload(t require.TestingT, path string) {
	for _, from := range []func(string) Workload{FromPath, FromV1Path} {
		w := from(path)
		require.NotEmpty(t, w.Service)
		require.True(t, path == w.Root || strings.HasPrefix(path, w.Root+"/"), "%q is not below %q", path, w.Root)
		require.Equal(t, w, from(w.Root), "a workload's own cgroup must name the same workload")
		require.Equal(t, w.InTask(), w.InTaskOf(&w))
	}
}

func TestAnyMixOfSegmentsNamesAnAncestor(t *testing.T) {
	var segments []string
	for _, c := range layoutCases {
		segments = append(segments, strings.Split(ids.Replace(strings.ReplaceAll(c.path, "|", "")), "/")[1:]...)
	}
	segment := rapid.OneOf(rapid.SampledFrom(segments), rapid.StringMatching(`[a-z_@.\\-]{1,4}(\.scope)?`))
	rapid.Check(t, func(t *rapid.T) {
		checkWorkload(t, "/"+strings.Join(rapid.SliceOfN(segment, 0, 7).Draw(t, "segments"), "/"))
	})
}

func FuzzFromPath(f *testing.F) {
	for _, c := range layoutCases {
		f.Add(ids.Replace(c.path[1:]))
	}
	f.Fuzz(func(t *testing.T, path string) { checkWorkload(t, "/"+path) })
}
