#include "collect/probes/probed_files.h"

#include <fcntl.h>

#include "base/text.h"
#include "base/units.h"
#include "binary/idioms.h"
#include "collect/task_records.h"
#include "features/calls/plan.h"
#include "features/coroutines/hooks.h"
#include "planner/mark_plan.h"
#include "planner/near_names.h"
#include "planner/return_safety.h"
#include "planner/text_movers.h"

#define LINGER_TIME (5 * NS_PER_SECOND)
#define NO_LANDING 1 /* in place of a plan */

enum pattern_kind { OF_CALLS, OF_START, OF_STOP, PATTERN_KINDS };

struct probed_files {
	const struct probe_request *request;
	struct site_store *store;
	struct buffer *notes;
	struct binary_set binaries;
	bool may_probe_returns, must_stay_exact, has_return_probes, has_runtime, has_allocator;
	struct pattern_set {
		const char *option;
		const pattern_list *list;
		bool *is_matched;
	} patterns[PATTERN_KINDS];
	size_t matched_count, function_count, zone_count;

	pthread_mutex_t lock; /* of `by_key`, and of the files' holders */
	struct map by_key;
};

typedef VEC(struct probed_file *) file_list;

struct probed_files *probed_files_create(const struct probe_request *request,
					 const struct debug_search *search,
					 struct read_limits limits, struct site_store *store,
					 bool may_probe_returns, struct buffer *notes)
{
	struct probed_files *files = NEW(struct probed_files);

	*files = (struct probed_files){
		request,
		store,
		notes,
		{search, limits, .reads_variables = true},
		may_probe_returns,
		.patterns = {{"--calls", &request->calls},
			     {"--start-at", &request->start_at},
			     {"--stop-at", &request->stop_at}},
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	for (enum pattern_kind kind = 0; kind < PATTERN_KINDS; kind++)
		files->patterns[kind].is_matched =
			xcalloc(files->patterns[kind].list->count, sizeof(bool));
	return files;
}

static void destroy_file(struct probed_file *file)
{
	for (enum plan_kind kind = 0; kind < PLAN_KINDS; kind++)
		plan_deinit(&file->plans[kind].draft);
	map_deinit(&file->landings);
	cleanup_fd(&file->source.handle);
	cleanup_fd(&file->source.root);
	free(file->source.path);
	free(file);
}

void probed_files_stay_exact(struct probed_files *files)
{
	files->must_stay_exact = true;
	files->may_probe_returns &= !files->request->processes.count;
}

void probed_files_destroy(struct probed_files *files)
{
	if (!files)
		return;
	binary_set_deinit(&files->binaries);
	map_for_each(slot, &files->by_key)
		destroy_file(map_slot_pointer(slot));
	map_deinit(&files->by_key);
	for (enum pattern_kind kind = 0; kind < PATTERN_KINDS; kind++)
		free(files->patterns[kind].is_matched);
	free(files);
}

static int copy_descriptor(int fd)
{
	return fd < 0 ? fd : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

struct probed_file *probed_files_hold(struct probed_files *files, const struct mapped_file *source)
{
	pthread_mutex_lock(&files->lock);

	struct probed_file *file = map_get_pointer(&files->by_key, source->key);

	if (!file) {
		file = NEW(struct probed_file);
		file->source = (struct mapped_file){copy_descriptor(source->handle),
						    copy_descriptor(source->root),
						    source->identity,
						    .is_trusted = source->is_trusted,
						    .path = xstrdup(source->path),
						    .key = source->key};
		map_put_pointer(&files->by_key, source->key, file);
	}
	file->holders++;
	pthread_mutex_unlock(&files->lock);
	return file;
}

void probed_files_release(struct probed_files *files, struct probed_file *file)
{
	pthread_mutex_lock(&files->lock);
	file->holders--;
	file->released_at = monotonic_now();
	pthread_mutex_unlock(&files->lock);
}

static int compare_paths(const void *left, const void *right)
{
	return strcmp((*(struct probed_file *const *)left)->source.path,
		      (*(struct probed_file *const *)right)->source.path);
}

/* Only this thread removes any, so they outlast the lock. The caller frees the list. */
static file_list list_files(const struct probed_files *files)
{
	pthread_mutex_t *lock = (pthread_mutex_t *)&files->lock;
	file_list all = {0};

	pthread_mutex_lock(lock);
	map_for_each(slot, &files->by_key)
		vec_push(&all, map_slot_pointer(slot));
	pthread_mutex_unlock(lock);
	vec_sort(&all, compare_paths);
	return all;
}

/* One with plans stays, or a program that is run again and again would use up the sites. */
static bool is_forgettable(const struct probed_file *file, u64 now)
{
	for (enum plan_kind kind = 0; kind < PLAN_KINDS; kind++)
		if (file->plans[kind].stored)
			return false;
	return !file->holders && file->released_at + LINGER_TIME < now;
}

void probed_files_tidy(struct probed_files *files)
{
	file_list all = list_files(files);

	binary_set_deinit(&files->binaries);
	pthread_mutex_lock(&files->lock);
	vec_for_each(file, &all) {
		if (is_forgettable(*file, monotonic_now())) {
			map_remove(&files->by_key, (*file)->source.key);
			destroy_file(*file);
		}
	}
	pthread_mutex_unlock(&files->lock);
	vec_deinit(&all);
}

/* NULL if it cannot be read. */
static struct binary *binary_of(struct probed_files *files, struct probed_file *file,
				bool with_table)
{
	struct binary *binary = binary_set_get(&files->binaries, &file->source);

	(with_table ? binary_load : binary_load_names)(binary);
	if (!binary_is_unread(binary))
		return binary->elf ? binary : NULL;
	append_note(
		files->notes,
		"%s would have taken too much to read, so it has no probes; raise --max-memory, "
		"or use -p",
		file->source.path);
	return NULL;
}

static void forget_allocators(struct probed_files *files)
{
	file_list all = list_files(files);

	vec_for_each(file, &all) {
		for (enum plan_kind kind = PLAN_ALLOCATORS; kind <= PLAN_BYPASS; kind++) {
			plan_deinit(&(*file)->plans[kind].draft);
			(*file)->plans[kind] = (struct file_plan){0};
		}
	}
	vec_deinit(&all);
}

bool probed_files_scan(struct probed_files *files, struct probed_file *file)
{
	struct binary *binary = file->is_scanned ? NULL : binary_of(files, file, false);

	file->is_scanned = true;
	if (!binary)
		return false;
	file->is_program = binary->elf->is_program;
	file->may_load_code = may_load_code(binary);
	file->may_move_text = may_move_own_text(binary);
	if (!files->may_probe_returns)
		return false;
	/* The next program may switch stacks, and events are lost while probes are replaced. */
	if (!may_switch_stacks(binary) &&
	    !(files->must_stay_exact && !files->has_return_probes && may_run_programs(binary)))
		return false;
	files->may_probe_returns = false;
	if (files->has_return_probes)
		forget_allocators(files);
	return files->has_return_probes;
}

/* Only a file with a match is worth its unwind table, which then tells indirect functions apart. */
static struct binary *find_matches(struct probed_files *files, struct probed_file *file,
				   enum pattern_kind kind, match_list *matches)
{
	static const pattern_list nothing;
	const struct pattern_set *set = &files->patterns[kind];
	const pattern_list *excluded = kind == OF_CALLS ? &files->request->excluded : &nothing;
	struct binary *binary = binary_of(files, file, false);
	bool had_table = binary && binary->is_loaded;

	if (binary)
		match_functions(binary, set->list, excluded, set->is_matched, matches);
	if (!matches->count || had_table)
		return binary;
	match_list_deinit(matches);
	binary = binary_of(files, file, true);
	if (binary)
		match_functions(binary, set->list, excluded, set->is_matched, matches);
	return binary;
}

static bool plan_traces(struct probed_files *files, struct probed_file *file, struct plan *plan,
			struct error *error)
{
	const struct probe_request *request = files->request;
	match_list matches = {0};
	struct binary *binary = find_matches(files, file, OF_CALLS, &matches);
	size_t wanted = files->matched_count + matches.count;
	bool fits = wanted <= MAX_TRACED_FUNCTIONS || request->only_lists;

	if (binary && fits) {
		plan_calls(plan, binary, &matches, request->counters);
		files->matched_count = wanted;
		vec_for_each(subject, &plan->subjects)
			files->function_count += !(*subject)->refusal;
	}
	if (binary && request->has_zones)
		plan_zones(plan, binary);
	vec_for_each(site, &plan->sites)
		files->zone_count += !!site->semaphore_offset;
	match_list_deinit(&matches);
	return fits ||
	       error_set(error,
			 "--calls matches %s functions, with those of %s, and the limit is %s; "
			 "name a MODULE, or --exclude some (--list shows them)",
			 format_count(wanted).text, path_basename(file->source.path),
			 format_count(MAX_TRACED_FUNCTIONS).text);
}

static void plan_both_triggers(struct probed_files *files, struct probed_file *file,
			       struct plan *plan)
{
	for (enum pattern_kind kind = OF_START; kind <= OF_STOP; kind++) {
		match_list matches = {0};
		struct binary *binary = find_matches(files, file, kind, &matches);

		if (binary)
			plan_triggers(plan, binary, &matches,
				      kind == OF_START ? SITE_STARTS : SITE_STOPS);
		match_list_deinit(&matches);
	}
}

static void plan_runtimes(struct probed_files *files, struct probed_file *file, struct plan *plan)
{
	struct binary *binary =
		files->request->has_coroutines ? binary_of(files, file, false) : NULL;

	if (binary)
		files->has_runtime |= plan_coroutines(plan, binary);
}

static void plan_memory(struct probed_files *files, struct probed_file *file, struct plan *plan,
			enum plan_kind kind)
{
	struct binary *binary =
		request_probes_heap(files->request) ? binary_of(files, file, false) : NULL;
	struct heap_planning planning = {{plan, binary},
					 files->request->alloc == ALLOC_EXACT ||
						 kind == PLAN_BYPASS,
					 files->may_probe_returns};

	if (!binary)
		return;
	if (kind == PLAN_SAMPLERS) {
		plan_heap_samplers(&planning);
	} else if (kind == PLAN_BYPASS) {
		plan_heap_bypass(&planning);
	} else {
		plan_heap(&planning);
		file->heap = planning.traits;
	}
	files->has_allocator |= planning.has_allocator;
}

static void tell_of_refusals(struct probed_files *files, const struct probed_file *file,
			     const struct plan *plan)
{
	const struct subject *first = NULL;
	size_t count = 0;

	vec_for_each(subject, &plan->subjects) {
		count += !!(*subject)->refusal;
		first = first ?: (*subject)->refusal ? *subject : NULL;
	}
	if (!first)
		return;

	auto_free char *others =
		xasprintf("; nor are %s more (see --list)", format_count(count - 1).text);

	append_note(files->notes, "%.200s in %s is not probed, as %s%s", first->name,
		    path_basename(file->source.path), first->refusal, count > 1 ? others : "");
}

bool probed_files_plan(struct probed_files *files, struct probed_file *file, enum plan_kind kind,
		       struct error *error)
{
	struct file_plan *plan = &file->plans[kind];
	bool fits = true;

	if (plan->is_made)
		return true;
	plan->is_made = true;
	if (kind == PLAN_TRACES)
		fits = plan_traces(files, file, &plan->draft, error);
	else if (kind == PLAN_TRIGGERS)
		plan_both_triggers(files, file, &plan->draft);
	else if (kind == PLAN_COROUTINES)
		plan_runtimes(files, file, &plan->draft);
	else if (kind != PLAN_DETOURS)
		plan_memory(files, file, &plan->draft, kind);
	else if (binary_of(files, file, false))
		plan_detours(&plan->draft, binary_of(files, file, false));
	plan_finish(&plan->draft);
	vec_for_each(site, &plan->draft.sites)
		files->has_return_probes |= site->is_return;
	vec_for_each(note, &plan->draft.notes)
		append_note(files->notes, "%.100s: %s", path_basename(file->source.path), *note);
	tell_of_refusals(files, file, &plan->draft);
	return fits;
}

bool probed_files_store(struct probed_files *files, struct probed_file *file, enum plan_kind kind,
			const struct stored_plan **stored, struct error *error)
{
	struct file_plan *plan = &file->plans[kind];

	if (plan->draft.sites.count) {
		plan->stored = site_store_add(files->store, &plan->draft, file->source.key,
					      file->source.path, error);
		plan_deinit(&plan->draft);
		if (!plan->stored)
			return false;
		vec_for_each(site, &plan->stored->plan.sites)
			if (site->probe.role == PROBE_LANDING)
				site_store_note_landing(files->store,
							(struct landing_key){0, file->source.key,
									     site->return_address},
							0);
	}
	*stored = plan->stored;
	return true;
}

const struct stored_plan *probed_files_landing(struct probed_files *files, struct probed_file *file,
					       u64 return_offset, struct subject *callee)
{
	u64 known = map_get(&file->landings, return_offset), address;
	struct binary *binary = known ? NULL : binary_of(files, file, false);
	struct plan plan = {0};

	if (binary && binary_address_of(binary, return_offset, 1, &address) &&
	    site_store_landing_time(files->store,
				    (struct landing_key){0, file->source.key, address}) &&
	    binary_of(files, file, true))
		plan_landing(&plan, binary, address, callee, files->request->counters);
	if (plan.sites.count)
		known = (uintptr_t)site_store_add(files->store, &plan, file->source.key,
						  file->source.path, NULL);
	plan_deinit(&plan);
	map_put(&file->landings, return_offset, known ?: NO_LANDING);
	return known > NO_LANDING ? (const struct stored_plan *)(uintptr_t)known : NULL;
}

void probed_files_visit(const struct probed_files *files, subject_visitor *visit, void *context)
{
	file_list all = list_files(files);

	vec_for_each(file, &all)
		for (enum plan_kind kind = PLAN_TRACES; kind < PLAN_KINDS; kind++)
			vec_for_each(subject, &(*file)->plans[kind].draft.subjects)
				visit(context, (*file)->source.path, *subject, kind);
	vec_deinit(&all);
}

static void explain_mismatch(struct probed_files *files, const char *option, const char *pattern,
			     struct error *why)
{
	file_list all = list_files(files);
	struct near_names near = {pattern};

	vec_for_each(file, &all) {
		const struct binary *binary = binary_of(files, *file, false);

		if (binary)
			near_names_search(&near, binary);
	}
	vec_deinit(&all);

	auto_free char *reason = near_names_take(&near);

	error_set(why, "%s '%s' matches no function%s", option, pattern, reason);
}

/* NULL if all of them have matched. */
static const char *first_mismatch(const struct pattern_set *set, bool *has_match)
{
	const char *first = NULL;

	*has_match = false;
	for (size_t i = set->list->count; i--;) {
		*has_match |= set->is_matched[i];
		first = set->is_matched[i] ? first : set->list->items[i];
	}
	return first;
}

enum match_verdict probed_files_check(struct probed_files *files, struct error *why)
{
	enum match_verdict verdict = ALL_MATCH;
	bool has_match;

	for (const struct pattern_set *set = files->patterns; set < files->patterns + PATTERN_KINDS;
	     set++) {
		const char *pattern = first_mismatch(set, &has_match);

		if (!pattern || (verdict && has_match))
			continue;
		explain_mismatch(files, set->option, pattern, why);
		if (!has_match)
			return NEEDED_LACK;
		verdict = SOME_LACK;
	}
	if (files->request->calls.count && !files->function_count) {
		error_set(why,
			  files->matched_count
				  ? "none of the functions that --calls matches can be probed; "
				    "--list says why"
				  : "--exclude leaves none of the functions that --calls matches");
		return NEEDED_LACK;
	}
	if (!verdict && files->request->has_coroutines && !files->has_runtime) {
		error_set(why,
			  "--coro finds no runtime that it knows; %s, and any other runtime needs "
			  "the PROFBPF_CORO_ macros",
			  machine.follows_all_runtimes
				  ? "C++20 and Nim need their symbols, so do not strip them"
				  : "on " MACHINE_NAME " those are Go and asyncio");
		return SOME_LACK;
	}
	if (!verdict && request_probes_heap(files->request) && !files->has_allocator) {
		error_set(why, "--alloc finds no malloc; a static program needs its symbols, so "
			       "do not strip it, or use --alloc=growth");
		return SOME_LACK;
	}
	if (verdict || !files->request->has_zones || files->zone_count)
		return verdict;
	error_set(
		why,
		"--zones finds no marks; they need profbpf.h, and a build without PROFBPF_DISABLE");
	return SOME_LACK;
}

bool probed_files_may_grow(const struct probed_files *files)
{
	file_list all = list_files(files);
	bool may_grow = false;

	vec_for_each(file, &all)
		may_grow |= (*file)->may_load_code;
	vec_deinit(&all);
	return may_grow;
}
