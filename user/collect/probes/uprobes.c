#include "collect/probes/uprobes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>

#include "collect/probes/uprobe_support.h"
#include "os/perf_event.h"
#include "os/thread.h"

#define MAX_CLOSERS 64 /* the kernel lets them wait together */
#define PERF_UPROBE_TYPE "/sys/bus/event_source/devices/uprobe/type"
#define PERF_RETURN_BIT 1
#define PERF_SEMAPHORE_SHIFT 32

struct closing {
	u64 hits; /* of late */
	int fd;
};

struct uprobes {
	const struct site_store *store;
	int program;
	bool has_multi_links;
	pthread_t closers[MAX_CLOSERS];
	size_t closer_count;
	size_t single_count; /* that are attached */

	pthread_mutex_t lock;
	pthread_cond_t changed;
	VEC(struct closing) to_close; /* the last goes first */
	size_t open_count;	      /* of those that were released */
	bool should_stop;
};

struct attaching {
	struct uprobes *uprobes;
	const struct stored_plan *stored;
	u32 group, pid;
	char path[32];
	link_list *links;
};

struct uprobes *uprobes_create(const struct programs *programs, const struct site_store *store)
{
	struct uprobes *uprobes = NEW(struct uprobes);

	*uprobes = (struct uprobes){store, programs_fd(programs, "take_hit"),
				    programs_options(programs)->has_multi_links};
	return uprobes;
}

/* Called with the lock held. */
static void close_one(struct uprobes *uprobes)
{
	int link = uprobes->to_close.items[--uprobes->to_close.count].fd;

	pthread_mutex_unlock(&uprobes->lock);
	close(link);
	pthread_mutex_lock(&uprobes->lock);
	uprobes->open_count--;
	pthread_cond_broadcast(&uprobes->changed);
}

static void *run_closing(void *context)
{
	struct uprobes *uprobes = context;

	pthread_setname_np(pthread_self(), "profbpf-detach");
	hold_lock(&uprobes->lock);
	while (!uprobes->should_stop) {
		if (uprobes->to_close.count)
			close_one(uprobes);
		else
			pthread_cond_wait(&uprobes->changed, &uprobes->lock);
	}
	return NULL;
}

void uprobes_release(struct uprobes *uprobes, link_list *links)
{
	pthread_mutex_lock(&uprobes->lock);
	vec_for_each(link, links)
		vec_push(&uprobes->to_close,
			 {site_store_probe(uprobes->store, link->group)->recent_hits, link->fd});
	/* Single probes close one after the other, and each traps until its turn. */
	if (!uprobes->has_multi_links)
		vec_sort(&uprobes->to_close, compare_leading_u64);
	uprobes->open_count += links->count;
	while (uprobes->closer_count <
		       min_u64(uprobes->open_count, uprobes->has_multi_links ? MAX_CLOSERS : 2) &&
	       !pthread_create(&uprobes->closers[uprobes->closer_count], NULL, run_closing,
			       uprobes))
		uprobes->closer_count++;
	while (!uprobes->closer_count && uprobes->to_close.count)
		close_one(uprobes);
	pthread_cond_broadcast(&uprobes->changed);
	pthread_mutex_unlock(&uprobes->lock);
	uprobes->single_count -= uprobes->has_multi_links ? 0 : links->count;
	vec_deinit(links);
}

bool uprobes_are_closed(struct uprobes *uprobes)
{
	hold_lock(&uprobes->lock);
	return !uprobes->open_count;
}

void uprobes_await_closing(struct uprobes *uprobes)
{
	hold_lock(&uprobes->lock);
	while (uprobes->open_count)
		pthread_cond_wait(&uprobes->changed, &uprobes->lock);
}

void uprobes_destroy(struct uprobes *uprobes)
{
	uprobes_await_closing(uprobes);
	pthread_mutex_lock(&uprobes->lock);
	uprobes->should_stop = true;
	pthread_cond_broadcast(&uprobes->changed);
	pthread_mutex_unlock(&uprobes->lock);
	for (size_t i = 0; i < uprobes->closer_count; i++)
		pthread_join(uprobes->closers[i], NULL);
	vec_deinit(&uprobes->to_close);
	free(uprobes);
}

/* Returns false if the site is of another group, or disabled. */
static bool find_cookie(const struct attaching *attaching, const struct planned_site *site,
			u64 *cookie)
{
	const struct stored_plan *stored = attaching->stored;
	u32 index = site - stored->plan.sites.items, number = stored->first_site + index;
	u32 generation = site_store_probe(attaching->uprobes->store, number)->generation;

	*cookie = probe_cookie(attaching->pid, generation, number);
	return stored->group_of[index] == attaching->group && generation != SITE_IS_OFF;
}

/* The kernel runs the latest at an address first. */
static void mark_first_to_run(const u64 *offsets, u64 *cookies, size_t count)
{
	auto_map struct map seen = {0};

	for (size_t i = count; i--;) {
		cookies[i] |= map_get(&seen, offsets[i]) ? 0 : COOKIE_RUNS_FIRST;
		map_put(&seen, offsets[i], true);
	}
}

static bool attach_together(struct attaching *attaching, bool returns)
{
	const struct plan *plan = &attaching->stored->plan;
	size_t room = plan->sites.count, count = 0;
	auto_free u64 *offsets = xcalloc(3 * room, sizeof(u64));
	u64 *semaphores = offsets + room, *cookies = semaphores + room;

	vec_for_each(site, &plan->sites) {
		if (site->is_return != returns || !find_cookie(attaching, site, &cookies[count]))
			continue;
		offsets[count] = site->offset;
		semaphores[count++] = site->semaphore_offset;
	}
	if (!count)
		return true;
	mark_first_to_run(offsets, cookies, count);

	int link = create_multi_link((struct multi_link_request){
		attaching->uprobes->program, .path = (uintptr_t)attaching->path,
		.offsets = (uintptr_t)offsets, .semaphore_offsets = (uintptr_t)semaphores,
		.cookies = (uintptr_t)cookies, .count = count,
		.flags = returns ? MULTI_LINK_RETURNS : 0, .pid = attaching->pid});

	if (link >= 0)
		vec_push(attaching->links, {link, attaching->group});
	return link >= 0;
}

/* The event is the first thread's, but its program runs for all that share its memory. */
static bool attach_singly(struct attaching *attaching)
{
	const struct planned_site *site = stored_site(attaching->stored, attaching->group);
	u64 config = site->semaphore_offset << PERF_SEMAPHORE_SHIFT |
		     (site->is_return ? PERF_RETURN_BIT : 0);
	u64 cookie;

	if (!find_cookie(attaching, site, &cookie))
		return true;

	struct perf_event_attr attributes = {.type = read_number(PERF_UPROBE_TYPE, -1),
					     .config = config,
					     .uprobe_path = (uintptr_t)attaching->path,
					     .probe_offset = site->offset,
					     .disabled = true};
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
	auto_close int event = perf_event_open(&attributes, (int)attaching->pid, -1);
	int link = event < 0 ? -1
			     : bpf_link_create(attaching->uprobes->program, event, BPF_PERF_EVENT,
					       &options);

	if (link < 0)
		return false;
	vec_push(attaching->links, {link, attaching->group});
	attaching->uprobes->single_count++;
	return true;
}

bool uprobes_have_room(const struct uprobes *uprobes, const struct stored_plan *stored,
		       struct error *error)
{
	size_t singles = uprobes->single_count + stored->plan.sites.count;

	/* Or the end of a run with many brief processes could take hours. */
	if (!uprobes->has_multi_links &&
	    __atomic_load_n(&uprobes->open_count, __ATOMIC_RELAXED) > MAX_SINGLE_PROBES)
		return error_set(error, "processes came faster than this kernel removes probes, so "
					"some have none; use Linux 6.10 or later");
	return uprobes->has_multi_links || singles <= MAX_SINGLE_PROBES ||
	       error_set(error,
			 "%s would take the number of probes to %zu, and the limit is %u on this "
			 "kernel, which needs 0.1 s to remove each; match fewer functions, or "
			 "use Linux 6.10 or later",
			 stored->path, singles, MAX_SINGLE_PROBES);
}

bool uprobes_attach_group(struct uprobes *uprobes, u32 group, u32 pid, int file, link_list *links,
			  struct error *error)
{
	struct attaching attaching = {uprobes, site_store_plan_of(uprobes->store, group), group,
				      pid, .links = links};

	sprintf(attaching.path, "/proc/self/fd/%d", file);
	if (uprobes->has_multi_links
		    ? attach_together(&attaching, true) && attach_together(&attaching, false)
		    : attach_singly(&attaching))
		return true;

	int refusal = errno;

	error_set(error, "cannot probe %s: %s%s", attaching.stored->path, describe_errno(refusal),
		  refusal == EACCES || refusal == EPERM ? "; uprobes can take CAP_SYS_ADMIN" : "");
	errno = refusal;
	return false;
}
