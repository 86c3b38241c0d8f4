/* Follows what the processes map, has it planned, and counts those that ran before their probes. */
#include "collect/probes/probed_processes.h"

#define EXIT_GRACE (2 * NS_PER_SECOND)
#define CLOCK_INTERVAL (2 * NS_PER_MS) /* for each process, so that many cost no more than one */

static void scan_process(struct probed_processes *processes, struct probed_process *process)
{
	vec_for_each(code, &process->code)
		processes->are_plans_stale |= probed_files_scan(processes->files, code->file);
}

static bool plan_process(struct probed_processes *processes, struct probed_process *process,
			 struct error *error)
{
	const struct probe_needs *needs = processes->needs;
	bool fits = true;

	/* So that a type can go by what the earlier ones have found in all of the files. */
	for (size_t i = 0; i < needs->plan_count; i++)
		vec_for_each(code, &process->code)
			fits &= needs->plans[i].type->is_on_demand ||
				probed_files_plan(processes->files, code->file, i,
						  fits ? error : NULL);
	for (size_t i = 0; i < needs->plan_count; i++) {
		const struct plan_type *type = needs->plans[i].type;

		if (type->update)
			type->update(process);

		bool is_demanded = type->is_on_demand && probed_process_needs(process, type);

		vec_for_each(code, &process->code) {
			if (is_demanded)
				probed_files_plan(processes->files, code->file, i, NULL);
			if (type->report_gaps && !(code->reported_plans & 1U << i))
				code->reported_plans |=
					type->report_gaps(process, code, processes->notes) << i;
		}
	}
	return fits;
}

void probed_process_count_late(struct probed_processes *processes, struct probed_process *process)
{
	if (!process->is_counted_late)
		append_loss(processes->notes, LOSS_UNPROBED, process->pid, "");
	process->is_counted_late = true;
	processes->longest_delay_ns = max_u64(processes->longest_delay_ns, process->delay_ns);
	process->delay_ns = 0;
}

void probed_process_note_delay(struct probed_processes *processes, struct probed_process *process,
			       u64 since, u64 until)
{
	if (!processes->started_at || since < processes->started_at || processes->detached)
		return;
	process->delay_ns = max_u64(process->delay_ns, until > since ? until - since : 1);
	if (!processes->may_be_held)
		probed_process_count_late(processes, process);
}

static bool is_missing(struct probed_process *process, const struct file_plan *plan)
{
	const struct attachment *attachment =
		vec_find(each, &process->attachments, each->plan == plan->stored);

	if (plan->type->is_on_demand || !probed_process_needs(process, plan->type))
		return false;
	return plan->pending.sites.count ||
	       (plan->stored && !(attachment && attachment->is_attached));
}

/* Before its code is forgotten, which may have come and gone before it was even planned. */
static void finish_delays(struct probed_processes *processes, struct probed_process *process,
			  u64 time)
{
	struct error error;

	if (process->is_held)
		return;
	if (process->is_changed && processes->started_at && !processes->detached) {
		scan_process(processes, process);
		if (!plan_process(processes, process, &error))
			append_note(processes->notes, "%s", error.message);
		vec_for_each(code, &process->code)
			if (vec_find(plan, &code->file->plans, is_missing(process, plan)))
				probed_process_note_delay(processes, process, code->since, time);
	}
	if (process->delay_ns)
		probed_process_count_late(processes, process);
}

void probed_processes_conclude(struct probed_processes *processes)
{
	map_for_each(slot, &processes->by_pid)
		finish_delays(processes, map_slot_pointer(slot), monotonic_now());
}

void probed_processes_release(struct probed_processes *processes, const struct child_holder *holder)
{
	if (!probed_processes_are_attached(processes))
		return;
	vec_for_each(pid, &processes->held) {
		struct probed_process *process = map_get_pointer(&processes->by_pid, *pid);

		if (process && process->is_held) {
			process->is_held = false;
			process->delay_ns = 0;
		}
		child_holder_answer(holder, *pid);
	}
	processes->held.count = 0;
}

static void forget_code(struct probed_processes *processes, struct probed_process *process,
			u64 start, u64 end)
{
	size_t kept = 0;

	vec_for_each(code, &process->code) {
		if (end == UINT64_MAX || (code->start < end && start < code->end))
			probed_files_release(processes->files, code->file);
		else
			process->code.items[kept++] = *code;
	}
	process->code.count = kept;
}

void probed_process_detach(struct probed_processes *processes, struct probed_process *process,
			   const struct probed_file *file)
{
	size_t kept = 0;

	vec_for_each(attachment, &process->attachments) {
		if (file && attachment->file != file) {
			process->attachments.items[kept++] = *attachment;
			continue;
		}
		uprobes_release(processes->uprobes, &attachment->links);
		probed_files_release(processes->files, attachment->file);
	}
	process->attachments.count = kept;
}

static void destroy_process(struct probed_processes *processes, struct probed_process *process)
{
	probed_process_detach(processes, process, NULL);
	forget_code(processes, process, 0, UINT64_MAX);
	vec_deinit(&process->attachments);
	vec_deinit(&process->code);
	states_deinit(&process->states);
	free(process);
}

static void remove_process(struct probed_processes *processes, u32 pid, u64 time)
{
	struct probed_process *process = map_get_pointer(&processes->by_pid, pid);

	if (!process)
		return;
	finish_delays(processes, process, time);
	destroy_process(processes, process);
	map_remove(&processes->by_pid, pid);
}

void probed_processes_deinit(struct probed_processes *processes)
{
	map_for_each(slot, &processes->by_pid)
		destroy_process(processes, map_slot_pointer(slot));
	map_deinit(&processes->by_pid);
	vec_deinit(&processes->changed);
	vec_deinit(&processes->held);
	vec_deinit(&processes->new_callers);
	cleanup_fd(&processes->modifications);
	processes->modifications = -1;
}

struct probed_process *probed_process_changed(struct probed_processes *processes, u32 pid)
{
	struct probed_process *process =
		map_get_or_new(&processes->by_pid, pid, struct probed_process);

	process->pid = pid;
	if (!process->is_changed)
		vec_push(&processes->changed, pid);
	process->is_changed = true;
	return process;
}

static void apply_fork(struct probed_processes *processes, const struct process_change *fork)
{
	const struct probed_process *parent = map_get_pointer(&processes->by_pid, fork->parent_pid);

	remove_process(processes, fork->pid, fork->time);
	if (!parent)
		return;

	struct probed_process *child = probed_process_changed(processes, fork->pid);

	states_copy(&child->states, &parent->states);
	vec_for_each(code, &parent->code)
		vec_push(&child->code,
			 {probed_files_hold(processes->files, &code->file->source), code->start,
			  code->end, code->offset, fork->time, code->is_copy});
}

void probed_processes_apply(struct probed_processes *processes, const struct process_change *change)
{
	struct probed_process *process = map_get_pointer(&processes->by_pid, change->pid);

	switch (change->kind) {
	case RECORD_MAPPING:
		process = probed_process_changed(processes, change->pid);
		forget_code(processes, process, change->code.start, change->code.end);
		vec_push(&process->code, change->code);
		break;
	case RECORD_FORK:
		apply_fork(processes, change);
		break;
	case RECORD_EXEC:
		if (process)
			finish_delays(processes, process, change->time);
		/* Probes are tied to the first thread, and another has taken its place. */
		if (process && process->has_lost_first_thread)
			remove_process(processes, change->pid, change->time);
		else if (process)
			forget_code(processes, process, 0, UINT64_MAX);
		break;
	case RECORD_THREAD_EXIT:
		if (process)
			process->has_lost_first_thread = true;
		break;
	case RECORD_PROCESS_EXIT:
		remove_process(processes, change->pid, change->time);
		break;
	case RECORD_HOLD:
		if (!change->is_hold_over) {
			vec_push(&processes->held, change->pid);
			if (process)
				process->is_held = true;
		} else if (process) {
			probed_process_count_late(processes, process);
		} else {
			append_loss(processes->notes, LOSS_UNPROBED, change->pid, "");
		}
		break;
	case RECORD_NEW_CALLER:
		vec_push(&processes->new_callers, *change);
	}
}

bool probed_processes_scan(struct probed_processes *processes)
{
	for_each_changed(process, processes)
		scan_process(processes, process);

	bool are_plans_stale = processes->are_plans_stale;

	processes->are_plans_stale = false;
	return are_plans_stale;
}

bool probed_processes_plan(struct probed_processes *processes, struct error *error)
{
	bool fits = true;

	for_each_changed(process, processes)
		fits &= plan_process(processes, process, fits ? error : NULL);
	return fits;
}

/* Returns false if the process has gone. */
static bool read_clock(struct probed_processes *processes, struct probed_process *process)
{
	struct timespec time;
	clockid_t clock;

	if (clock_getcpuclockid((pid_t)process->pid, &clock) || clock_gettime(clock, &time))
		return false;

	u64 cpu_ns = timespec_ns(time);

	if (process->attachments.count && process->cpu_ns)
		processes->cpu_ns += cpu_ns - min_u64(cpu_ns, process->cpu_ns);
	process->cpu_ns = cpu_ns ?: 1;
	return true;
}

u64 probed_processes_follow_clocks(struct probed_processes *processes, u64 now)
{
	if (now < processes->clocks_read_at + CLOCK_INTERVAL * processes->by_pid.count)
		return processes->cpu_ns;
	processes->clocks_read_at = now;
	map_for_each(slot, &processes->by_pid)
		read_clock(processes, map_slot_pointer(slot));
	return processes->cpu_ns;
}

u64 probed_processes_cpu_time(struct probed_processes *processes)
{
	auto_vec struct id_list gone = {0};

	map_for_each_pointer(struct probed_process, process, &processes->by_pid) {
		if (read_clock(processes, process))
			continue;
		/* The records of its last moments, and of its children, may yet come. */
		process->gone_at = process->gone_at ?: monotonic_now();
		if (monotonic_now() > process->gone_at + EXIT_GRACE)
			vec_push(&gone, process->pid);
	}
	vec_for_each(pid, &gone)
		remove_process(processes, *pid, 0);
	return processes->cpu_ns;
}
