#include "collect/targets.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

#include "collect/target_map.h"
#include "os/clock.h"

#define MAX_LISTING_ROUNDS 8
/* A runtime makes a container's cgroup first, and writes down whose it is a little later. */
#define SEARCH_TIME (10 * NS_PER_SECOND)
#define MIN_SEARCH_INTERVAL (5 * NS_PER_MS)
#define SEARCH_BACKOFF_DIVISOR 8
#define SEARCH_TIME_DIVISOR 20 /* searching takes at most this part of our time */

struct targets {
	struct target_choice choice;
	struct programs *programs;
	struct task_watch *watch;
	struct buffer *records;

	int exits; /* an epoll set of the pidfds */
	VEC(int) pidfds;
	size_t running;

	struct map cgroup_ids; /* those that BPF has */
	struct map old_ids;    /* during a search: those that it had before */
	VEC(struct record_header) notices;
	u64 cgroup_made_at, next_search, earliest_search;
	bool is_attached, must_list_all;
	u64 untracked;
};

enum target_scope target_choice_scope(const struct target_choice *choice)
{
	return choice->cgroups ? SCOPE_CGROUPS : choice->pids->count ? SCOPE_PROCESSES : SCOPE_HOST;
}

static bool watch_for_exit(struct targets *targets, u32 pid, struct error *error)
{
	int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);

	if (pidfd < 0 && errno == ESRCH)
		return error_set(error, "process %u exited before profiling began", pid);
	if (pidfd >= 0)
		vec_push(&targets->pidfds, pidfd);
	if (pidfd < 0 || epoll_ctl(targets->exits, EPOLL_CTL_ADD, pidfd,
				   &(struct epoll_event){.events = EPOLLIN | EPOLLONESHOT}))
		return error_errno(error, "cannot watch process %u", pid);
	targets->running++;
	return true;
}

struct targets *targets_create(const struct target_choice *choice, struct error *error)
{
	struct targets *targets = NEW(struct targets);

	*targets = (struct targets){.choice = *choice,
				    .exits = epoll_create1(EPOLL_CLOEXEC),
				    .next_search = UINT64_MAX};
	vec_for_each(pid, choice->pids) {
		if (!watch_for_exit(targets, *pid, error)) {
			targets_destroy(targets);
			return NULL;
		}
	}
	return targets;
}

void targets_destroy(struct targets *targets)
{
	if (!targets)
		return;
	vec_for_each(pidfd, &targets->pidfds)
		close(*pidfd);
	cleanup_fd(&targets->exits);
	vec_deinit(&targets->pidfds);
	vec_deinit(&targets->notices);
	map_deinit(&targets->cgroup_ids);
	free(targets);
}

int targets_descriptor(const struct targets *targets)
{
	return targets->exits;
}

bool targets_remain(struct targets *targets)
{
	struct epoll_event exited;

	while (epoll_wait(targets->exits, &exited, 1, 0) > 0)
		targets->running--;
	return targets->running;
}

static void list_processes(void *context, const char *directory, u64 id)
{
	cgroup_processes(directory, context);
}

/*
 * Calls `visit` before it lists a process's children, so that none can be born in between. profbpf
 * is left out, as it can be below the shell that it profiles.
 */
static void visit_descendants(const struct id_list *roots, void (*visit)(void *, u32),
			      void *context)
{
	auto_vec struct id_list found = {0};
	auto_map struct map seen = {0};

	map_put(&seen, getpid(), true);
	vec_for_each(pid, roots) {
		map_put(&seen, *pid, true);
		procfs_children(*pid, &found);
	}
	for (size_t i = 0; i < found.count; i++) {
		if (map_get(&seen, found.items[i]))
			continue;
		map_put(&seen, found.items[i], true);
		visit(context, found.items[i]);
		procfs_children(found.items[i], &found);
	}
}

static void list_process(void *context, u32 pid)
{
	vec_push((struct id_list *)context, pid);
}

size_t targets_count_threads(const struct targets *targets)
{
	const struct target_choice *choice = &targets->choice;
	auto_vec struct id_list pids = {0};
	struct process_status status;
	size_t threads = 0;

	if (target_choice_scope(choice) == SCOPE_HOST)
		return SIZE_MAX;
	vec_for_each(pid, choice->pids)
		vec_push(&pids, *pid);
	if (choice->has_descendants)
		visit_descendants(choice->pids, list_process, &pids);
	if (choice->cgroups)
		cgroup_choice_visit(choice->cgroups, list_processes, &pids);
	vec_for_each(pid, &pids)
		threads += procfs_status(*pid, &status) ? status.threads : 0;
	return threads;
}

/* Watching comes before describing, so that no mapping can fall between the two. */
static bool adopt(struct targets *targets, u32 pid, enum target_state state, struct error *error)
{
	if (!task_watch_add_process(targets->watch, pid, error) ||
	    !set_target_state(targets->programs, pid, state, error))
		return false;
	if (state == TARGET_RUNNING)
		task_watch_describe(targets->watch, pid, 0);
	return true;
}

static bool needs_adopting(const struct targets *targets, u32 pid)
{
	int state = target_state_of(targets->programs, pid);

	return state == NOT_A_TARGET || state == TARGET_JOINING;
}

static void adopt_descendant(void *context, u32 pid)
{
	struct targets *targets = context;
	struct process_status status;

	if (needs_adopting(targets, pid) && procfs_status(pid, &status) && !status.has_exited &&
	    !adopt(targets, pid, TARGET_RUNNING, NULL))
		targets->untracked++;
}

/* A process that has left since it was listed did so unseen by BPF, which did not know of it. */
static void drop_those_that_left(struct targets *targets, const struct id_list *adopted,
				 const struct id_list *listed)
{
	auto_map struct map members = {0};

	vec_for_each(pid, listed)
		map_put(&members, *pid, true);
	vec_for_each(pid, adopted) {
		u64 now = monotonic_now();

		if (map_get(&members, *pid) ||
		    target_state_of(targets->programs, *pid) != TARGET_RUNNING)
			continue;
		remove_target(targets->programs, *pid);
		append_mark(targets->records, RECORD_PROCESS_EXIT, now, *pid);
	}
}

/* A process can start another before its own turn comes, so list them until none is new. */
static void adopt_members(struct targets *targets, const char *directory)
{
	auto_vec struct id_list listed = {0}, adopted = {0};

	for (int round = 0; round <= MAX_LISTING_ROUNDS && (!round || adopted.count); round++) {
		listed.count = 0;
		cgroup_processes(directory, &listed);
		drop_those_that_left(targets, &adopted, &listed);
		adopted.count = 0;
		vec_for_each(pid, &listed) {
			if (round == MAX_LISTING_ROUNDS || !needs_adopting(targets, *pid))
				continue;

			bool was_unseen = target_state_of(targets->programs, *pid) == NOT_A_TARGET;

			if (!adopt(targets, *pid, TARGET_RUNNING, NULL)) {
				targets->untracked += !round;
				continue;
			}
			vec_push(&adopted, *pid);
			if (was_unseen && targets->is_attached)
				append_loss(targets->records, LOSS_UNFOLLOWED, *pid,
					    "a process was found in its cgroup only after it had "
					    "begun to run, as after a restart");
		}
	}
}

static void add_cgroup(void *context, const char *directory, u64 id)
{
	struct targets *targets = context;
	bool is_known = map_get(&targets->old_ids, id);

	if (!is_known && bpf_map_update_elem(programs_fd(targets->programs, "target_cgroups"), &id,
					     &(u8){1}, BPF_ANY)) {
		targets->untracked++;
		return;
	}
	map_put(&targets->cgroup_ids, id, true);
	if (!is_known || targets->must_list_all)
		adopt_members(targets, directory);
}

static void update_cgroups(struct targets *targets)
{
	targets->old_ids = targets->cgroup_ids;
	targets->cgroup_ids = (struct map){0};
	cgroup_choice_visit(targets->choice.cgroups, add_cgroup, targets);
	map_for_each(slot, &targets->old_ids)
		if (!map_get(&targets->cgroup_ids, slot->key))
			bpf_map_delete_elem(programs_fd(targets->programs, "target_cgroups"),
					    &slot->key);
	map_deinit(&targets->old_ids);
	targets->must_list_all = false;
}

bool targets_attach(struct targets *targets, struct programs *programs, struct task_watch *watch,
		    struct buffer *records, struct error *error)
{
	enum target_state state =
		targets->choice.is_before_exec ? TARGET_BEFORE_EXEC : TARGET_RUNNING;

	targets->programs = programs;
	targets->watch = watch;
	targets->records = records;
	if (programs_options(programs)->scope == SCOPE_HOST)
		task_watch_describe_all(watch);
	if (targets->choice.cgroups)
		update_cgroups(targets);
	vec_for_each(pid, targets->choice.pids)
		if (!adopt(targets, *pid, state, error))
			return false;
	if (targets->choice.has_descendants)
		visit_descendants(targets->choice.pids, adopt_descendant, targets);
	targets->is_attached = true;
	return true;
}

void targets_notice(struct targets *targets, const struct record_header *record)
{
	if (record->kind != RECORD_NEW_CGROUP) {
		vec_push(&targets->notices, *record);
		return;
	}
	targets->cgroup_made_at = monotonic_now();
	targets->next_search = targets->earliest_search;
}

void targets_recover(struct targets *targets)
{
	if (!targets->choice.cgroups)
		return;
	targets->must_list_all = true;
	targets_notice(targets, &(struct record_header){.kind = RECORD_NEW_CGROUP});
}

static void search_cgroups(struct targets *targets, u64 now)
{
	u64 since_made = now - targets->cgroup_made_at, began = thread_cpu_time();
	u64 backoff = max_u64(MIN_SEARCH_INTERVAL, since_made / SEARCH_BACKOFF_DIVISOR);

	update_cgroups(targets);
	targets->earliest_search = now + (thread_cpu_time() - began) * SEARCH_TIME_DIVISOR;
	targets->next_search = targets->choice.cgroups->followed.count && since_made < SEARCH_TIME
				       ? max_u64(targets->earliest_search, now + backoff)
				       : UINT64_MAX;
}

u64 targets_follow(struct targets *targets, u64 lost[LOSS_CAUSE_LIMIT])
{
	vec_for_each(notice, &targets->notices) {
		task_watch_locate(targets->watch, notice->pid, notice->time);
		if (target_state_of(targets->programs, notice->pid) == TARGET_JOINING &&
		    !adopt(targets, notice->pid, TARGET_RUNNING, NULL))
			lost[LOSS_TASK_EVENTS]++;
	}
	targets->notices.count = 0;

	u64 now = monotonic_now();

	if (now >= targets->next_search)
		search_cgroups(targets, now);
	lost[LOSS_UNTRACKED_PROCESS] += targets->untracked;
	targets->untracked = 0;
	return targets->next_search;
}
