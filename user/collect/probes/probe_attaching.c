/* Attaches the plans to the processes, and detaches them. */
#include <errno.h>
#include <sys/inotify.h>

#include "base/text.h"
#include "collect/probes/probed_processes.h"
#include "planner/probe_safety.h"

/* In a process, beyond those of the plans. Each takes a descriptor. */
#define MAX_RETURN_SITES 256

/* Were the file overwritten, its old sites would be put into the new code, and wreck it. */
static void watch_file(struct probed_processes *processes, const struct probed_file *file)
{
	char path[32];

	if (processes->modifications < 0)
		processes->modifications = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	sprintf(path, "/proc/self/fd/%d", file->source.handle);
	inotify_add_watch(processes->modifications, path, IN_MODIFY);
}

static bool is_same_inode(const struct probed_file *a, const struct probed_file *b)
{
	return a->source.identity.device == b->source.identity.device &&
	       a->source.identity.inode == b->source.identity.inode;
}

static struct attachment *attachment_for(struct probed_processes *processes,
					 struct probed_process *process, struct probed_file *file,
					 const struct stored_plan *plan,
					 const struct file_plan *origin)
{
	struct attachment *old = vec_find(each, &process->attachments, each->plan == plan);

	if (old)
		return old;
	/* A file that was only touched is known twice. */
	old = vec_find(each, &process->attachments,
		       each->file != file && is_same_inode(each->file, file));
	if (old)
		probed_process_detach(processes, process, old->file);
	vec_push(&process->attachments, {probed_files_hold(processes->files, &file->source), plan,
					 plan->plan.type, origin});
	return vec_last(&process->attachments);
}

/* The kernel would take the probes, and they would do harm or nothing. */
static bool check_process(const struct probed_process *process, struct error *error)
{
	auto_buffer struct buffer storage = {0};
	const char *status = read_text(&storage, "/proc/%u/status", process->pid) ?: "";
	struct process_status facts;

	if (strstr(status, "\nx86_Thread_features:\tshstk"))
		return error_set(error, "process %u has a shadow stack, which probes could break",
				 process->pid);
	if (strstr(status, "\nState:\tZ") && procfs_status(process->pid, &facts) &&
	    !facts.has_exited)
		return error_set(error,
				 "the first thread of process %u has exited, so the kernel "
				 "cannot probe it",
				 process->pid);
	return true;
}

/* A program does that as it starts, so one that was running before us is safe. */
static bool is_about_to_move(const struct probed_processes *processes,
			     const struct probed_process *process, const struct probed_file *file)
{
	bool is_starting = false;

	vec_for_each(code, &process->code) {
		if (code->is_copy)
			return false;
		/* A command has yet to map its files. */
		is_starting |= code->file == file &&
			       (!code->end ||
				(processes->started_at && code->since > processes->started_at));
	}
	return is_starting && file->is_program &&
	       (file->may_move_text || is_configured_to_move_text(process->pid));
}

static bool must_stay_detached(const struct probed_processes *processes,
			       const struct attachment *attachment)
{
	return processes->detached == DETACH_ALL ||
	       (processes->detached && !attachment->type->stays_between_windows);
}

static bool may_attach(struct probed_processes *processes, const struct probed_process *process,
		       const struct attachment *attachment, struct error *error)
{
	const struct mapped_file *source = &attachment->file->source;

	watch_file(processes, attachment->file);
	if (!mapped_file_is_intact(source))
		return error_set(error, "%s has changed since it was mapped, so it has no probes",
				 source->path);
	if (is_about_to_move(processes, process, attachment->file)) {
		append_loss(processes->notes, LOSS_MOVED_CODE, process->pid, "");
		return error_set(error,
				 "%s may move its code to huge pages as it starts, and probes "
				 "would then kill it; attach with -p once it runs",
				 source->path);
	}
	return check_process(process, error) &&
	       uprobes_have_room(processes->uprobes, attachment->plan, error);
}

static bool attach_plan(struct probed_processes *processes, struct probed_process *process,
			struct attachment *attachment, struct error *error)
{
	if (attachment->is_attached || !attachment->plan ||
	    must_stay_detached(processes, attachment))
		return true;
	if (!attachment->attached_groups && !may_attach(processes, process, attachment, error)) {
		attachment->is_attached = true;
		return false;
	}

	const struct id_list *groups = &attachment->plan->groups;

	do {
		if (!uprobes_attach_group(processes->uprobes,
					  groups->items[attachment->attached_groups++],
					  process->pid, attachment->file->source.handle,
					  &attachment->links, error)) {
			bool has_gone = errno == ESRCH;

			uprobes_release(processes->uprobes, &attachment->links);
			attachment->is_attached = true;
			return has_gone;
		}
		attachment->is_attached = attachment->attached_groups == groups->count;
	} while (!attachment->is_attached && monotonic_now() <= processes->attach_until);
	return true;
}

static void report_moved_sites(struct buffer *records, const struct stored_plan *plan, u32 pid,
			       const struct code *copy)
{
	vec_for_each(site, &plan->plan.sites) {
		if (site->offset - copy->offset >= copy->end - copy->start)
			continue;

		auto_free char *note =
			xasprintf("process %u has moved the code of %.100s to other memory, such "
				  "as huge pages, where probes do not fire, so %.200s is not seen; "
				  "start it without that move",
				  pid, path_basename(plan->path), site->target->name);

		append_loss(records, LOSS_MOVED_CODE, pid, note);
		return;
	}
}

static bool add_attachment(struct probed_processes *processes, struct probed_process *process,
			   struct code *code, size_t index, struct error *error)
{
	const struct file_plan *origin = &code->file->plans.items[index];
	const struct plan_type *type = origin->type;
	u64 since = type->needed_since ? type->needed_since(process, code) : code->since;
	size_t known = process->attachments.count;
	const struct stored_plan *plan = NULL;

	if (since == NEVER_NEEDED)
		return true;

	bool is_stored = probed_files_store(processes->files, code->file, index, &plan, error);

	if (plan)
		attachment_for(processes, process, code->file, plan, origin);
	if (!plan || type->is_auxiliary)
		return is_stored;
	if (code->is_copy && !(code->examined_plans & 1U << index))
		report_moved_sites(processes->notes, plan, process->pid, code);
	code->examined_plans |= 1U << index;
	if (process->attachments.count > known && since)
		process->waiting_since = min_u64(process->waiting_since ?: UINT64_MAX, since);
	return true;
}

static bool attach_process(struct probed_processes *processes, struct probed_process *process,
			   struct error *error)
{
	bool is_whole = true;

	for (size_t i = 0; i < processes->needs->plan_count; i++)
		if (probed_process_needs(process, processes->needs->plans[i].type))
			vec_for_each(code, &process->code)
				is_whole &= add_attachment(processes, process, code, i,
							   is_whole ? error : NULL);
	vec_for_each(attachment, &process->attachments) {
		/* It has run another program, which needs other plans. */
		if (!attachment->type->is_auxiliary &&
		    !probed_process_needs(process, attachment->type)) {
			uprobes_release(processes->uprobes, &attachment->links);
			attachment->plan = NULL;
		}
		if (attachment->plan) {
			processes->may_have_return_probes |= attachment->type->may_probe_returns;
			processes->default_overhead = attachment->plan->plan.default_overhead
							      ?: processes->default_overhead;
		}
		is_whole &= attach_plan(processes, process, attachment, is_whole ? error : NULL);
		if (attachment->plan && !attachment->is_attached &&
		    !must_stay_detached(processes, attachment))
			return is_whole;
	}
	if (process->waiting_since)
		probed_process_note_delay(processes, process, process->waiting_since,
					  monotonic_now());
	process->waiting_since = 0;
	process->is_changed = false;
	return is_whole;
}

static void add_return_site(struct probed_processes *processes, const struct process_change *call)
{
	struct probed_process *process = map_get_pointer(&processes->by_pid, call->pid);
	const struct stored_plan *plan = NULL;
	struct probed_file *file = NULL;
	u64 address = call->return_address;

	if (!process || call->callee->is_detached || process->return_site_count >= MAX_RETURN_SITES)
		return;
	vec_for_each(code, &process->code) {
		if (address > code->start && address < code->end && !code->is_copy) {
			file = code->file;
			plan = probed_files_return_site(processes->files, file,
							address - code->start + code->offset,
							call->callee);
		}
	}
	if (!plan)
		return;

	size_t known = process->attachments.count;
	struct attachment *attachment = attachment_for(processes, process, file, plan, NULL);
	struct return_site_key key = {call->pid, file->source.key,
				      plan->plan.sites.items->return_address};

	if (process->attachments.count == known ||
	    !attach_plan(processes, process, attachment, NULL))
		return;
	process->return_site_count++;
	site_store_note_return_site(processes->store, key, monotonic_now());
}

bool probed_processes_attach(struct probed_processes *processes, u64 time_ns, struct error *error)
{
	bool is_whole = true;
	size_t left = 0;

	processes->attach_until = time_ns ? monotonic_now() + time_ns : UINT64_MAX;
	for_each_changed(process, processes) {
		if (!left && !attach_process(processes, process, is_whole ? error : NULL)) {
			is_whole = false;
			probed_process_count_late(processes, process);
		}
		if (process->is_changed)
			processes->changed.items[left++] = process->pid;
	}
	processes->attach_until = UINT64_MAX;
	vec_for_each(call, &processes->new_callers)
		add_return_site(processes, call);
	processes->changed.count = left;
	processes->new_callers.count = 0;
	return is_whole;
}

void probed_processes_catch_up(struct probed_processes *processes, u64 time_ns)
{
	struct error error;

	if (!probed_processes_plan(processes, &error))
		append_note(processes->notes, "%s", error.message);
	if (!probed_processes_attach(processes, time_ns, &error))
		append_note(processes->notes, "%s", error.message);
}

static void relink(struct probed_processes *processes, const struct probed_process *process,
		   struct attachment *attachment, u32 group, link_list *stale)
{
	size_t count = attachment->links.count;
	struct error error;

	vec_for_each(link, &attachment->links)
		if (link->group == group)
			vec_push(stale, *link);
	vec_keep_if(link, &attachment->links, link->group != group);
	if (attachment->links.count < count &&
	    !uprobes_attach_group(processes->uprobes, group, process->pid,
				  attachment->file->source.handle, &attachment->links, &error) &&
	    errno != ESRCH)
		append_note(processes->notes, "%s; later calls are missing", error.message);
}

void probed_processes_relink(struct probed_processes *processes)
{
	for (u32 group = 0; site_store_begin_relinking(processes->store, &group);) {
		link_list stale = {0};

		map_for_each_pointer(struct probed_process, process, &processes->by_pid)
			vec_for_each(attachment, &process->attachments)
				relink(processes, process, attachment, group, &stale);
		site_store_end_relinking(processes->store);
		uprobes_release(processes->uprobes, &stale);
	}
}

bool probed_processes_has(const struct probed_processes *processes, u32 pid)
{
	const struct probed_process *process = map_get_pointer(&processes->by_pid, pid);

	return process && process->attachments.count;
}

void probed_processes_detach(struct probed_processes *processes, enum detach_scope scope)
{
	link_list links = {0};

	processes->detached = scope;
	map_for_each(slot, &processes->by_pid) {
		struct probed_process *process = probed_process_changed(processes, slot->key);

		vec_for_each(attachment, &process->attachments) {
			if (!must_stay_detached(processes, attachment))
				continue;
			vec_for_each(link, &attachment->links)
				vec_push(&links, *link);
			vec_deinit(&attachment->links);
			attachment->is_attached = false;
			attachment->attached_groups = 0;
			if (attachment->origin && attachment->plan != attachment->origin->stored)
				attachment->plan = NULL;
		}
	}
	uprobes_release(processes->uprobes, &links);
}

void probed_processes_check_files(struct probed_processes *processes)
{
	char events[4096];

	while (read(processes->modifications, events, sizeof(events)) > 0)
		;
	map_for_each_pointer(struct probed_process, process, &processes->by_pid) {
		vec_for_each(attachment, &process->attachments) {
			if (!attachment->links.count ||
			    mapped_file_is_intact(&attachment->file->source))
				continue;
			uprobes_release(processes->uprobes, &attachment->links);
			attachment->is_attached = true;
			append_note(processes->notes,
				    "%s was overwritten, so its probes were taken out",
				    attachment->file->source.path);
		}
	}
}
