// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Takes one stack sample each time a perf event overflows.
#include "cgroups.h"

char program_license[] SEC("license") = "Dual BSD/GPL";

// bpf2go emits a Go type only for what the object's BTF mentions.
const struct cgroup_event *unused_cgroup_event;

#define MAX_PID_LEVELS 8
#define YOUNG_NS 2000000000ULL
#define SEEN_BUCKETS 2048
#define SEEN_WAYS 4

// The inode of the agent's pid namespace, or zero if that is the first one.
volatile const u32 pid_namespace;

struct {
	MAP_NUMBER(type, MAP_PERCPU_ARRAY);
	MAP_NUMBER(max_entries, 1);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, struct sample);
} scratch SEC(".maps");

// What the reader has been woken for. It takes no lock and may forget: that only costs a wake-up.
struct {
	MAP_NUMBER(type, MAP_ARRAY);
	MAP_NUMBER(max_entries, SEEN_BUCKETS);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, u64[SEEN_WAYS]);
} seen SEC(".maps");

// Returns the task's id as the agent sees it, or zero if the task is outside its pid namespace.
INLINE u32 visible_id(struct task_struct *task)
{
	struct pid *pid = READ(task, thread_pid);
	u32 levels = READ(pid, level);
	for (u32 level = 0; level < MAX_PID_LEVELS && level <= levels; level++) {
		struct upid *number = (void *)&pid->numbers + level * KERNEL_SIZEOF(struct upid);
		struct pid_namespace *namespace = READ(number, ns);
		if (READ(namespace, ns.inum) == pid_namespace)
			return READ(number, nr);
	}
	return 0;
}

INLINE bool first_sight(u64 hash, u64 time)
{
	u32 bucket = hash % SEEN_BUCKETS;
	u64 *ways = bpf_map_lookup_elem(&seen, &bucket);
	if (!ways)
		return false;
	for (int i = 0; i < SEEN_WAYS; i++)
		if (ways[i] == hash)
			return false;
	ways[mix(hash, time) % SEEN_WAYS] = hash;
	return true;
}

// The reader must open a process's files before it is gone, so a new process
// is worth a wake-up. Young processes of one program in one cgroup share one
// every few seconds, or a build would cost a wake-up for every sample. The
// amount of code mapped tells apart the stages of loading its libraries.
INLINE bool is_news(struct mm_struct *mm, struct sample *sample)
{
	u64 hash = sample->header.policy_key;
	u64 time = sample->header.time;
	if (time - sample->header.start_time >= YOUNG_NS)
		return first_sight(mix(mix(hash, sample->header.start_time), sample->header.exec_count), time);

	struct file *executable = READ(mm, exe_file);
	struct inode *inode = READ(executable, f_inode);
	hash = mix(mix(mix(hash, (u64)inode), READ(inode, i_ino)), READ(inode, i_generation));
	hash = mix(mix(hash, READ(mm, exec_vm)), time >> 32);
	sample->header.new_program = first_sight(hash, time);
	return sample->header.new_program;
}

// Appends a stack after the first `used` words, and returns its number of frames.
INLINE u64 append_stack(void *context, struct sample *sample, u64 used, u64 flags)
{
	OPAQUE(used);
	if (used > MAX_HIERARCHIES + MAX_FRAMES)
		return 0;
	long size = bpf_get_stack(context, &sample->words[used], MAX_FRAMES * sizeof(u64), flags);
	return size > 0 ? (u64)size / sizeof(u64) : 0;
}

SEC("perf_event")
int take_sample(struct sample_context *context)
{
	u64 ids = bpf_get_current_pid_tgid();
	if (ids == 0) // the idle task
		return 0;

	u32 zero = 0;
	struct sample *sample = bpf_map_lookup_elem(&scratch, &zero);
	struct task_struct *task = bpf_get_current_task();
	if (!sample || !read_cgroups(task, sample))
		return 0;

	struct task_struct *leader = READ(task, group_leader);
	sample->header.kind = RECORD_SAMPLE;
	sample->header.time = bpf_ktime_get_ns();
	sample->header.period = context->period;
	sample->header.start_time = READ(leader, start_time);
	sample->header.exec_count = READ(task, self_exec_id);
	sample->header.pid = pid_namespace ? visible_id(leader) : ids >> 32;
	sample->header.tid = pid_namespace ? visible_id(task) : ids;
	bpf_get_current_comm(sample->header.thread_name, sizeof(sample->header.thread_name));

	u64 used = sample->header.cgroup_count;
	sample->header.kernel_frame_count = append_stack(context, sample, used, 0);
	used += sample->header.kernel_frame_count;

	// Until exec has set start_code, the registers still belong to the old program.
	struct mm_struct *mm = READ(task, mm);
	bool urgent = false;
	sample->header.user_frame_count = 0;
	sample->header.new_program = false;
	if (mm && !(READ(task, flags) & PF_KTHREAD) && READ(mm, start_code)) {
		sample->header.user_frame_count = append_stack(context, sample, used, STACK_USER);
		used += sample->header.user_frame_count;
		urgent = is_news(mm, sample);
	}

	u64 flags = wakeup_flags(urgent);
	u64 size = offsetof(struct sample, words) + used * sizeof(u64);
	OPAQUE(size);
	if (size > sizeof(*sample) || bpf_ringbuf_output(&records, sample, size, flags) != 0)
		count(COUNTER_SAMPLES_LOST);
	return 0;
}
