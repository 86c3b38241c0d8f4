#include "collect/probed_processes.h"

#include <errno.h>
#include <sys/inotify.h>
#include <time.h>

#include "collect/blind_spots.h"
#include "collect/heap_sight.h"
#include "collect/task_records.h"

#define MAX_LANDINGS 256 /* in a process, beyond those of the plans; each takes a descriptor */
#define CLOCK_INTERVAL (2 * NS_PER_MS) /* for each process, so that many cost no more than one */

struct code {
	struct probed_file *file;
	u64 start, end, offset;
	u64 since;
	bool is_copy;
	bool is_heap_judged;
	u32 examined_plans; /* a bit for each kind */
};

/* It outlasts an exec, and takes effect whenever the process maps the file. */
struct attachment {
	struct probed_file *file;
	const struct stored_plan *plan;
	enum plan_kind kind; /* PLAN_KINDS for a landing */
	bool is_in;	     /* or the kernel has refused it */
	size_t groups_in;    /* until then */
	link_list links;
};

struct probed_process {
	u32 pid;
	VEC(struct code) code;
	VEC(struct attachment) attachments;
	size_t landing_count;
	u64 waiting_since; /* for probes in code that is new; else 0 */
	bool is_changed, has_lost_first_thread, has_unseen_coroutines;
	bool had_library; /* ours, in this program or an earlier one */
	struct heap_sight heap;
	u64 cpu_ns; /* when last read; 0 if never */
};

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

/* Those of one file, or with NULL all. */
static void detach(struct probed_processes *processes, struct probed_process *process,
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
	detach(processes, process, NULL);
	forget_code(processes, process, 0, UINT64_MAX);
	vec_deinit(&process->attachments);
	vec_deinit(&process->code);
	free(process);
}

static bool has_plan(const struct probed_process *process, enum plan_kind kind)
{
	vec_for_each(code, &process->code)
		if (code->file->plans[kind].stored || code->file->plans[kind].draft.sites.count)
			return true;
	return false;
}

static bool needs_plans(const struct probed_process *process, enum plan_kind kind)
{
	return kind == PLAN_DETOURS ? has_plan(process, PLAN_TRACES)
				    : heap_sight_needs(&process->heap, kind);
}

/* Its files must have been planned. */
static void look_at_heap(struct probed_processes *processes, struct probed_process *process)
{
	process->heap = (struct heap_sight){0};
	vec_for_each(code, &process->code)
		heap_sight_add(&process->heap, code->file, code->since);
	process->had_library |= process->heap.libraries;
	if (process->had_library)
		heap_sight_expect_library(&process->heap, process->pid);
	vec_for_each(code, &process->code) {
		if (heap_sight_needs(&process->heap, PLAN_BYPASS))
			probed_files_plan(processes->files, code->file, PLAN_BYPASS, NULL);
		code->is_heap_judged = code->is_heap_judged ||
				       heap_sight_judge(&process->heap, code->file, process->pid,
							code->end, processes->notes);
	}
}

/* The library waits for a probe of its own, which must go in last. So that is for its second
 * mapping. */
static bool is_library_proper(const struct probed_process *process, const struct code *code)
{
	vec_for_each(first, &process->code)
		if (is_sampling_library(first->file->source.path))
			return first == code;
	return false;
}

static void note_lateness(struct probed_processes *processes, u64 since, u64 until)
{
	if (!processes->started_at || since < processes->started_at || processes->out)
		return;
	processes->lateness.count++;
	processes->lateness.longest_ns =
		max_u64(processes->lateness.longest_ns, until - min_u64(since, until));
}

static void remove_process(struct probed_processes *processes, u32 pid, u64 time)
{
	struct probed_process *process = map_get_pointer(&processes->by_pid, pid);

	if (!process)
		return;
	/* It came and went before it could be probed. */
	if (!process->attachments.count &&
	    (has_plan(process, PLAN_TRACES) || has_plan(process, PLAN_COROUTINES) ||
	     has_plan(process, PLAN_ALLOCATORS)))
		note_lateness(processes, process->code.items->since, time);
	destroy_process(processes, process);
	map_remove(&processes->by_pid, pid);
}

void probed_processes_deinit(struct probed_processes *processes)
{
	map_for_each(slot, &processes->by_pid)
		destroy_process(processes, map_slot_pointer(slot));
	map_deinit(&processes->by_pid);
	vec_deinit(&processes->changed);
	vec_deinit(&processes->new_callers);
	cleanup_fd(&processes->modifications);
	processes->modifications = -1;
}

static struct probed_process *changed_process(struct probed_processes *processes, u32 pid)
{
	struct probed_process *process = map_get_pointer(&processes->by_pid, pid);

	if (!process) {
		process = NEW(struct probed_process);
		process->pid = pid;
		map_put_pointer(&processes->by_pid, pid, process);
	}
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

	struct probed_process *child = changed_process(processes, fork->pid);

	child->had_library = parent->had_library;
	vec_for_each(code, &parent->code)
		vec_push(&child->code,
			 {probed_files_hold(processes->files, &code->file->source), code->start,
			  code->end, code->offset, fork->time, code->is_copy});
}

void probed_processes_apply(struct probed_processes *processes, const struct process_change *change)
{
	struct probed_process *process = map_get_pointer(&processes->by_pid, change->pid);

	switch (change->kind) {
	case CHANGE_MAPPING:
		process = changed_process(processes, change->pid);
		forget_code(processes, process, change->start, change->end);
		vec_push(&process->code, {change->file, change->start, change->end, change->offset,
					  change->time, change->is_copy});
		break;
	case CHANGE_FORK:
		apply_fork(processes, change);
		break;
	case CHANGE_EXEC:
		/* Probes are tied to the first thread, and another has taken its place. */
		if (process && process->has_lost_first_thread)
			remove_process(processes, change->pid, change->time);
		else if (process)
			forget_code(processes, process, 0, UINT64_MAX);
		break;
	case CHANGE_FIRST_THREAD_EXIT:
		if (process)
			process->has_lost_first_thread = true;
		break;
	case CHANGE_EXIT:
		remove_process(processes, change->pid, change->time);
		break;
	case CHANGE_NEW_CALLER:
		vec_push(&processes->new_callers, *change);
	}
}

#define for_each_changed(process, processes)                               \
	vec_for_each(pid_, &(processes)->changed)                          \
		for (struct probed_process *process =                      \
			     map_get_pointer(&(processes)->by_pid, *pid_); \
		     process; (process) = NULL)

bool probed_processes_scan(struct probed_processes *processes)
{
	bool are_plans_stale = false;

	for_each_changed(process, processes)
		vec_for_each(code, &process->code)
			are_plans_stale |= probed_files_scan(processes->files, code->file);
	return are_plans_stale;
}

/* Its files' notes say which. */
static void tell_of_unseen_coroutines(struct probed_processes *processes,
				      struct probed_process *process)
{
	vec_for_each(code, &process->code) {
		const struct file_plan *plan = &code->file->plans[PLAN_COROUTINES];

		if (process->has_unseen_coroutines ||
		    !(plan->stored ? &plan->stored->plan : &plan->draft)->has_unseen)
			continue;
		append_loss(processes->notes, LOSS_UNSEEN_COROUTINES, process->pid, "");
		process->has_unseen_coroutines = true;
	}
}

bool probed_processes_plan(struct probed_processes *processes, struct error *error)
{
	bool fits = true;

	for_each_changed(process, processes) {
		vec_for_each(code, &process->code)
			for (enum plan_kind kind = PLAN_TRACES; kind < PLAN_KINDS; kind++)
				fits &= kind == PLAN_BYPASS ||
					probed_files_plan(processes->files, code->file, kind,
							  fits ? error : NULL);
		look_at_heap(processes, process);
		tell_of_unseen_coroutines(processes, process);
		for (size_t i = needs_plans(process, PLAN_DETOURS) ? process->code.count : 0; i--;)
			probed_files_plan(processes->files, process->code.items[i].file,
					  PLAN_DETOURS, NULL);
	}
	return fits;
}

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
					 const struct stored_plan *plan, enum plan_kind kind)
{
	vec_for_each(attachment, &process->attachments)
		if (attachment->plan == plan)
			return attachment;
	/* A file that was only touched is known twice. */
	vec_for_each(attachment, &process->attachments) {
		if (attachment->file != file && is_same_inode(attachment->file, file)) {
			detach(processes, process, attachment->file);
			break;
		}
	}
	vec_push(&process->attachments,
		 {probed_files_hold(processes->files, &file->source), plan, kind});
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
		return error_set(
			error,
			"the first thread of process %u has exited, so the kernel cannot probe it",
			process->pid);
	return true;
}

static bool is_out(const struct probed_processes *processes, const struct attachment *attachment)
{
	return processes->out == ALL_OUT ||
	       (processes->out && !stays_between_windows(attachment->kind));
}

static bool may_put_in(struct probed_processes *processes, const struct probed_process *process,
		       const struct attachment *attachment, struct error *error)
{
	const struct mapped_file *source = &attachment->file->source;

	watch_file(processes, attachment->file);
	if (!mapped_file_is_intact(source))
		return error_set(error, "%s has changed since it was mapped, so it has no probes",
				 source->path);
	return check_process(process, error) &&
	       uprobes_have_room(processes->uprobes, attachment->plan, error);
}

static bool is_time_up(const struct probed_processes *processes)
{
	return processes->attach_until && monotonic_now() > processes->attach_until;
}

static bool put_in(struct probed_processes *processes, struct probed_process *process,
		   struct attachment *attachment, struct error *error)
{
	if (attachment->is_in || !attachment->plan || is_out(processes, attachment))
		return true;
	if (!attachment->groups_in && !may_put_in(processes, process, attachment, error)) {
		attachment->is_in = true;
		return false;
	}

	const struct id_list *groups = &attachment->plan->groups;

	do {
		if (!uprobes_attach_group(processes->uprobes,
					  groups->items[attachment->groups_in++], process->pid,
					  attachment->file->source.handle, &attachment->links,
					  error)) {
			bool has_gone = errno == ESRCH;

			uprobes_release(processes->uprobes, &attachment->links);
			attachment->is_in = true;
			return has_gone;
		}
		attachment->is_in = attachment->groups_in == groups->count;
	} while (!attachment->is_in && !is_time_up(processes));
	return true;
}

static bool attach_process(struct probed_processes *processes, struct probed_process *process,
			   struct error *error)
{
	bool is_whole = true;

	for (enum plan_kind kind = 0; kind < PLAN_KINDS; kind++) {
		if (!needs_plans(process, kind))
			continue;
		vec_for_each(code, &process->code) {
			const struct stored_plan *plan = NULL;
			size_t known = process->attachments.count;
			/* If the library has asked for these, it tells whether they came late. */
			u64 since = kind == PLAN_BYPASS ? heap_sight_bypassed_since(&process->heap)
							: code->since;

			if (kind == PLAN_BYPASS && is_library_proper(process, code))
				continue;
			is_whole &= probed_files_store(processes->files, code->file, kind, &plan,
						       is_whole ? error : NULL);
			if (plan)
				attachment_for(processes, process, code->file, plan, kind);
			if (plan && kind != PLAN_DETOURS && !(code->examined_plans & 1U << kind))
				report_blind_spots(processes->notes, plan,
						   (struct probed_range){process->pid, code->offset,
									 code->end - code->start,
									 code->is_copy});
			code->examined_plans |= 1U << kind;
			if (process->attachments.count > known && kind != PLAN_DETOURS && since)
				process->waiting_since =
					min_u64(process->waiting_since ?: UINT64_MAX, since);
		}
	}
	vec_for_each(attachment, &process->attachments) {
		/* It has run another program, which is sampled in the other way. */
		if (attachment->kind != PLAN_DETOURS && !needs_plans(process, attachment->kind)) {
			uprobes_release(processes->uprobes, &attachment->links);
			attachment->plan = NULL;
		}
		processes->has_probed_allocator |=
			(attachment->kind == PLAN_ALLOCATORS || attachment->kind == PLAN_BYPASS) &&
			attachment->plan;
		is_whole &= put_in(processes, process, attachment, is_whole ? error : NULL);
		if (attachment->plan && !attachment->is_in && !is_out(processes, attachment))
			return is_whole;
	}
	if (process->waiting_since)
		note_lateness(processes, process->waiting_since, monotonic_now());
	process->waiting_since = 0;
	process->is_changed = false;
	return is_whole;
}

static void add_landing(struct probed_processes *processes, const struct process_change *call)
{
	struct probed_process *process = map_get_pointer(&processes->by_pid, call->pid);
	const struct stored_plan *plan = NULL;
	struct probed_file *file = NULL;

	for (size_t i = 0; process && !call->callee->is_taken_off &&
			   process->landing_count < MAX_LANDINGS && i < process->code.count;
	     i++) {
		const struct code *code = &process->code.items[i];

		if (call->start > code->start && call->start < code->end && !code->is_copy) {
			file = code->file;
			plan = probed_files_landing(processes->files, file,
						    call->start - code->start + code->offset,
						    call->callee);
		}
	}
	if (!plan)
		return;

	size_t known = process->attachments.count;
	struct attachment *attachment = attachment_for(processes, process, file, plan, PLAN_KINDS);

	if (process->attachments.count == known || !put_in(processes, process, attachment, NULL))
		return;
	process->landing_count++;
	site_store_note_landing(processes->store,
				(struct landing_key){call->pid, file->source.key,
						     plan->plan.sites.items->return_address},
				monotonic_now());
}

bool probed_processes_attach(struct probed_processes *processes, u64 time_ns, struct error *error)
{
	bool is_whole = true;
	size_t left = 0;

	processes->attach_until = time_ns ? monotonic_now() + time_ns : 0;
	for_each_changed(process, processes) {
		if (!left)
			is_whole &= attach_process(processes, process, is_whole ? error : NULL);
		if (process->is_changed)
			processes->changed.items[left++] = process->pid;
	}
	processes->attach_until = 0;
	vec_for_each(call, &processes->new_callers)
		add_landing(processes, call);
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
	size_t kept = 0, count = attachment->links.count;
	struct error error;

	vec_for_each(link, &attachment->links) {
		if (link->group == group)
			vec_push(stale, *link);
		else
			attachment->links.items[kept++] = *link;
	}
	attachment->links.count = kept;
	if (kept < count &&
	    !uprobes_attach_group(processes->uprobes, group, process->pid,
				  attachment->file->source.handle, &attachment->links, &error) &&
	    errno != ESRCH)
		append_note(processes->notes, "%s; later calls are missing", error.message);
}

void probed_processes_relink(struct probed_processes *processes)
{
	for (u32 group = 0; site_store_begin_relinking(processes->store, &group);) {
		link_list stale = {0};

		map_for_each(slot, &processes->by_pid) {
			struct probed_process *process = map_slot_pointer(slot);

			vec_for_each(attachment, &process->attachments)
				relink(processes, process, attachment, group, &stale);
		}
		site_store_end_relinking(processes->store);
		uprobes_release(processes->uprobes, &stale);
	}
}

bool probed_processes_has(const struct probed_processes *processes, u32 pid)
{
	const struct probed_process *process = map_get_pointer(&processes->by_pid, pid);

	return process && process->attachments.count;
}

void probed_processes_switch(struct probed_processes *processes, enum probes_out out)
{
	link_list links = {0};

	processes->out = out;
	map_for_each(slot, &processes->by_pid) {
		struct probed_process *process = changed_process(processes, slot->key);

		vec_for_each(attachment, &process->attachments) {
			if (!is_out(processes, attachment))
				continue;
			vec_for_each(link, &attachment->links)
				vec_push(&links, *link);
			vec_deinit(&attachment->links);
			attachment->is_in = false;
			attachment->groups_in = 0;
			if (attachment->kind != PLAN_KINDS &&
			    attachment->plan != attachment->file->plans[attachment->kind].stored)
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
	map_for_each(slot, &processes->by_pid) {
		struct probed_process *process = map_slot_pointer(slot);

		vec_for_each(attachment, &process->attachments) {
			if (!attachment->links.count ||
			    mapped_file_is_intact(&attachment->file->source))
				continue;
			uprobes_release(processes->uprobes, &attachment->links);
			attachment->is_in = true;
			append_note(processes->notes,
				    "%s was overwritten, so its probes were taken out",
				    attachment->file->source.path);
		}
	}
}

/* Returns false if the process has gone. */
static bool read_clock(struct probed_processes *processes, struct probed_process *process)
{
	struct timespec time;
	clockid_t clock;

	if (clock_getcpuclockid((pid_t)process->pid, &clock) || clock_gettime(clock, &time))
		return false;

	u64 cpu_ns = time.tv_sec * NS_PER_SECOND + time.tv_nsec;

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
	struct id_list gone = {0};

	map_for_each(slot, &processes->by_pid) {
		struct probed_process *process = map_slot_pointer(slot);

		if (!read_clock(processes, process))
			vec_push(&gone, process->pid);
	}
	vec_for_each(pid, &gone)
		remove_process(processes, *pid, 0);
	vec_deinit(&gone);
	return processes->cpu_ns;
}
