// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Takes a sample of the running task: who it is, and its stacks. The stages are
// global functions, which the verifier checks once and not for each path to them.
#pragma once
#include "overflow.h"
#include "send.h"

#define MAX_PID_LEVELS 8
#define YOUNG_NS 2000000000ULL

// The inode of the agent's pid namespace, or zero if that is the first one.
volatile const u32 pid_namespace;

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

// The reader must open a process's files before it is gone, so a new process
// is worth a wake-up. Young processes of one program in one cgroup share one
// every few seconds, or a build would cost a wake-up for every sample. The
// amount of code mapped tells apart the stages of loading its libraries.
INLINE bool is_news(struct mm_struct *mm, struct sample *sample)
{
	u64 hash = sample->header.policy_key;
	u64 time = sample->header.time;
	if (time - sample->header.start_time >= YOUNG_NS)
		return first_sight(mix(hash, sample->header.process_key), time);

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

INLINE void read_task(struct task_struct *task, struct sample_header *header)
{
	u64 ids = bpf_get_current_pid_tgid();
	struct task_struct *leader = READ(task, group_leader);
	header->kind = RECORD_SAMPLE;
	header->start_time = READ(leader, start_time);
	header->exec_count = READ(task, self_exec_id);
	header->process_key = mix(mix(mix(0, ids >> 32), header->start_time), header->exec_count);
	header->pid = pid_namespace ? visible_id(leader) : ids >> 32;
	header->tid = pid_namespace ? visible_id(task) : ids;
	bpf_get_current_comm(header->thread_name, sizeof(header->thread_name));
	header->kernel_frame_count = header->user_frame_count = header->new_program = 0;
	header->runtime_words = header->program_key = 0;
	header->hints = (struct hints){};
	for (int i = 0; i < MAX_SEGMENTS; i++)
		header->segments[i].size = 0;
}

// Completes and sends a draft that has its cgroups, time and weight. `interrupted` is the context again, if it is an event's.
INLINE bool capture(void *context, struct bpf_perf_event_data *interrupted, struct task_struct *task, struct draft *draft)
{
	struct sample *sample = &draft->sample;
	struct sample_header *header = &sample->header;
	read_task(task, header);
	FORGET();
	if (!interrupted || !IN_USER_MODE(interrupted->registers[REGISTER_STATE]))
		header->kernel_frame_count = append_stack(context, sample, header->cgroup_count, 0);
	FORGET();

	// Until exec has set start_code, the registers still belong to the old program.
	struct mm_struct *mm = READ(task, mm);
	draft->urgent = false;
	header->start_code = mm && !(READ(task, flags) & PF_KTHREAD) ? READ(mm, start_code) : 0;
	if (header->start_code) {
		draft->urgent = is_news(mm, sample);
		FORGET();
		// A process outside the pid namespace cannot be unwound, so its stack is not worth copying.
		if (!safe_mode && header->pid && read_user_registers(interrupted, task, header->registers))
			find_stacks(draft->slot);
		else
			header->user_frame_count = append_stack(context, sample, header->cgroup_count + header->kernel_frame_count, STACK_USER);
	}
	FORGET();
	bool sent = send(draft->slot);
	if (!sent) {
		COUNT(samples_lost, 1);
		note_overflow(header->time);
	}
	COUNT(nanoseconds, bpf_ktime_get_ns() - header->time);
	return sent;
}
