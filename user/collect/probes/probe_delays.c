/* Counts the processes that have run code before its probes were in. */
#include "collect/probes/probed_processes.h"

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

static bool has_attached(const struct probed_process *process, const struct file_plan *plan)
{
	vec_for_each(attachment, &process->attachments)
		if (attachment->plan == plan->stored)
			return attachment->is_attached;
	return !plan->stored;
}

static bool is_missing_probes(struct probed_process *process, const struct code *code)
{
	vec_for_each(plan, &code->file->plans) {
		if (!plan->type->is_on_demand && probed_process_needs(process, plan->type) &&
		    (plan->pending.sites.count || (plan->stored && !has_attached(process, plan))))
			return true;
	}
	return false;
}

void probed_process_finish_delays(struct probed_processes *processes,
				  struct probed_process *process, u64 time)
{
	struct error error;

	if (process->is_held)
		return;
	if (process->is_changed && processes->started_at && !processes->detached) {
		probed_process_scan(processes, process);
		if (!probed_process_plan(processes, process, &error))
			append_note(processes->notes, "%s", error.message);
		vec_for_each(code, &process->code)
			if (is_missing_probes(process, code))
				probed_process_note_delay(processes, process, code->since, time);
	}
	if (process->delay_ns)
		probed_process_count_late(processes, process);
}

void probed_processes_conclude(struct probed_processes *processes)
{
	map_for_each(slot, &processes->by_pid)
		probed_process_finish_delays(processes, map_slot_pointer(slot), monotonic_now());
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
