#include "collect/probes/probed_files.h"

#include <fcntl.h>

#include "base/states.h"
#include "base/text.h"
#include "base/units.h"
#include "collect/collector.h"
#include "os/thread.h"
#include "planner/near_names.h"
#include "planner/probe_safety.h"

#define LINGER_TIME (5 * NS_PER_SECOND)
#define NO_RETURN_SITE 1 /* in place of a plan */

struct probed_files {
	const struct collector_options *options;
	const struct probe_needs *needs;
	struct site_store *store;
	struct buffer *notes;
	struct binary_set binaries;
	bool may_probe_returns, must_stay_exact, has_return_probes, may_load_code;
	struct pattern_state *patterns[MAX_PLAN_TYPES]; /* by use, and by pattern */
	struct plan_totals totals[MAX_FEATURES + 1];

	pthread_mutex_t lock; /* of `by_key`, and of the files' holders */
	struct map by_key;
};

typedef VEC(struct probed_file *) file_list;

struct probed_files *probed_files_create(const struct collector_options *options,
					 const struct probe_needs *needs, struct site_store *store,
					 bool may_probe_returns, struct buffer *notes)
{
	struct probed_files *files = NEW(struct probed_files);

	*files = (struct probed_files){options, needs, store, notes};
	files->binaries = (struct binary_set){&options->search, collector_read_limits(options),
					      .reads_variables = true};
	/* Also in the programs that a command goes on to run. */
	files->must_stay_exact = options->holder && needs->is_exact;
	files->may_probe_returns =
		may_probe_returns && !(files->must_stay_exact && options->probes.processes.count);
	for (size_t i = 0; i < needs->plan_count; i++) {
		const struct plan_use *use = &needs->plans[i];

		if (use->patterns)
			files->totals[use->feature].patterns = files->patterns[i] =
				xcalloc(use->patterns->count, sizeof(struct pattern_state));
	}
	return files;
}

static void destroy_file(struct probed_file *file)
{
	vec_for_each(plan, &file->plans)
		plan_deinit(&plan->pending);
	vec_deinit(&file->plans);
	states_deinit(&file->states);
	map_deinit(&file->return_sites);
	cleanup_fd(&file->source.handle);
	cleanup_fd(&file->source.root);
	free(file->source.path);
	free(file);
}

void probed_files_destroy(struct probed_files *files)
{
	if (!files)
		return;
	binary_set_deinit(&files->binaries);
	map_destroy(&files->by_key, destroy_file);
	for (size_t i = 0; i < MAX_PLAN_TYPES; i++)
		free(files->patterns[i]);
	free(files);
}

static int copy_descriptor(int fd)
{
	return fd < 0 ? fd : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

struct probed_file *probed_files_hold(struct probed_files *files, const struct mapped_file *source)
{
	hold_lock(&files->lock);

	struct probed_file *file = map_get_pointer(&files->by_key, source->key);

	if (!file) {
		file = NEW(struct probed_file);
		file->source = (struct mapped_file){copy_descriptor(source->handle),
						    copy_descriptor(source->root),
						    source->identity,
						    .is_trusted = source->is_trusted,
						    .path = xstrdup(source->path),
						    .key = source->key};
		for (size_t i = 0; i < files->needs->plan_count; i++)
			vec_push(&file->plans, {files->needs->plans[i].type});
		map_put_pointer(&files->by_key, source->key, file);
	}
	file->holders++;
	return file;
}

void probed_files_release(struct probed_files *files, struct probed_file *file)
{
	hold_lock(&files->lock);
	file->holders--;
	file->released_at = monotonic_now();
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
	return !file->holders && file->released_at + LINGER_TIME < now &&
	       !vec_find(plan, &file->plans, plan->stored);
}

void probed_files_prune(struct probed_files *files)
{
	auto_vec file_list all = list_files(files);

	binary_set_deinit(&files->binaries);
	hold_lock(&files->lock);
	vec_for_each(file, &all) {
		if (is_forgettable(*file, monotonic_now())) {
			map_remove(&files->by_key, (*file)->source.key);
			destroy_file(*file);
		}
	}
}

/* NULL if it cannot be read. */
static struct binary *binary_of(struct probed_files *files, struct probed_file *file,
				bool with_table)
{
	struct binary *binary = binary_set_get(&files->binaries, &file->source);

	(with_table ? binary_load : binary_load_names)(binary);
	if (!binary_is_unread(binary))
		return binary->elf ? binary : NULL;
	append_note(files->notes,
		    "%s would have taken too much to read, so it has no probes; raise "
		    "--max-memory, or use -p",
		    file->source.path);
	return NULL;
}

static void forget_return_probes(struct probed_files *files)
{
	auto_vec file_list all = list_files(files);

	vec_for_each(file, &all) {
		vec_for_each(plan, &(*file)->plans) {
			if (!plan->type->may_probe_returns)
				continue;
			plan_deinit(&plan->pending);
			*plan = (struct file_plan){plan->type};
		}
	}
}

bool probed_files_scan(struct probed_files *files, struct probed_file *file)
{
	struct binary *binary = file->is_scanned ? NULL : binary_of(files, file, false);

	file->is_scanned = true;
	if (!binary)
		return false;
	file->is_program = binary->elf->is_program;
	files->may_load_code |= may_load_code(binary);
	file->may_move_text = may_move_own_text(binary);
	if (!files->may_probe_returns)
		return false;
	/* The next program may switch stacks, and events are lost while probes are replaced. */
	if (!may_switch_stacks(binary) &&
	    !(files->must_stay_exact && !files->has_return_probes && may_run_programs(binary)))
		return false;
	files->may_probe_returns = false;
	if (files->has_return_probes)
		forget_return_probes(files);
	return files->has_return_probes;
}

/* Only a file with a match gets its unwind table, which then distinguishes indirect functions. */
static struct binary *find_matches(struct probed_files *files, struct probed_file *file,
				   size_t index, match_list *matches)
{
	static const pattern_list nothing;
	const struct plan_use *use = &files->needs->plans[index];
	const pattern_list *excluded = use->excluded ?: &nothing;
	struct binary *binary = binary_of(files, file, false);
	bool had_table = binary && binary->is_loaded;

	if (binary && use->patterns)
		match_functions(binary, use->patterns, excluded, files->patterns[index], matches);
	if (!matches->count || had_table)
		return binary;
	match_list_deinit(matches);
	binary = binary_of(files, file, true);
	if (binary)
		match_functions(binary, use->patterns, excluded, files->patterns[index], matches);
	return binary;
}

static bool add_to_plan(struct probed_files *files, struct probed_file *file, size_t index,
			struct plan *plan, struct error *error)
{
	const struct plan_use *use = &files->needs->plans[index];
	match_list matches = {0};
	struct binary *binary = find_matches(files, file, index, &matches);
	struct plan_totals *totals = &files->totals[use->feature];
	struct file_planning planning = {files->options,	   plan,   binary,	 &matches,
					 files->may_probe_returns, totals, &file->states};
	size_t first = plan->sites.count;
	bool fits = !binary || use->type->plan(&planning, error);

	for (size_t i = first; i < plan->sites.count; i++)
		plan->sites.items[i].feature =
			use->type->decoded_by ? feature_index(use->type->decoded_by) : use->feature;
	match_list_deinit(&matches);
	return fits;
}

static void report_refusals(struct probed_files *files, const struct probed_file *file,
			    const struct plan *plan)
{
	const struct probe_target *first = NULL;
	size_t count = 0;

	vec_for_each(target, &plan->targets) {
		count += !!(*target)->refusal;
		first = first ?: (*target)->refusal ? *target : NULL;
	}
	if (!first)
		return;

	auto_free char *others =
		xasprintf("; nor are %s more (see --list)", format_count(count - 1).text);

	append_note(files->notes, "%.200s in %s is not probed, as %s%s", first->name,
		    path_basename(file->source.path), first->refusal, count > 1 ? others : "");
}

bool probed_files_plan(struct probed_files *files, struct probed_file *file, size_t index,
		       struct error *error)
{
	struct file_plan *plan = &file->plans.items[index];
	bool fits = true;

	if (plan->is_made)
		return true;
	plan->pending.type = plan->type;
	for (size_t i = index;
	     i < file->plans.count && file->plans.items[i].type->order == plan->type->order; i++) {
		file->plans.items[i].is_made = true;
		fits &= add_to_plan(files, file, i, &plan->pending, error);
	}
	plan_finish(&plan->pending);
	vec_for_each(site, &plan->pending.sites)
		files->has_return_probes |= site->is_return;
	vec_for_each(note, &plan->pending.notes)
		append_note(files->notes, "%.100s: %s", path_basename(file->source.path), *note);
	report_refusals(files, file, &plan->pending);
	return fits;
}

const struct plan *probed_file_plan(const struct probed_file *file, int order)
{
	static const struct plan none;

	vec_for_each(plan, &file->plans)
		if (plan->type->order == order)
			return plan->stored ? &plan->stored->plan : &plan->pending;
	return &none;
}

bool probed_files_store(struct probed_files *files, struct probed_file *file, size_t index,
			const struct stored_plan **stored, struct error *error)
{
	struct file_plan *plan = &file->plans.items[index];

	if (plan->pending.sites.count) {
		plan->stored = site_store_add(files->store, &plan->pending, file->source.key,
					      file->source.path, error);
		plan_deinit(&plan->pending);
		if (!plan->stored)
			return false;
		vec_for_each(site, &plan->stored->plan.sites) {
			struct return_site_key key = {0, file->source.key, site->return_address};

			if (site->probe.role == PROBE_RETURN_SITE)
				site_store_note_return_site(files->store, key, 0);
		}
	}
	*stored = plan->stored;
	return true;
}

const struct stored_plan *probed_files_return_site(struct probed_files *files,
						   struct probed_file *file, u64 return_offset,
						   struct probe_target *callee)
{
	u64 known = map_get(&file->return_sites, return_offset), address;
	struct binary *binary = known ? NULL : binary_of(files, file, false);
	const struct plan_use *use = files->needs->plans;

	while (!use->type->plan_return_site)
		use++;

	SCOPED(plan) plan = {use->type};

	if (binary && binary_address_of(binary, return_offset, 1, &address) &&
	    site_store_return_site_time(files->store,
					(struct return_site_key){0, file->source.key, address}) &&
	    binary_of(files, file, true))
		use->type->plan_return_site(&(struct file_planning){files->options, &plan, binary},
					    address, callee);
	vec_for_each(site, &plan.sites)
		site->feature = use->feature;
	if (plan.sites.count)
		known = (uintptr_t)site_store_add(files->store, &plan, file->source.key,
						  file->source.path, NULL);
	map_put(&file->return_sites, return_offset, known ?: NO_RETURN_SITE);
	return known > NO_RETURN_SITE ? (const struct stored_plan *)(uintptr_t)known : NULL;
}

void probed_files_visit(const struct probed_files *files, target_visitor *visit, void *context)
{
	auto_vec file_list all = list_files(files);

	vec_for_each(file, &all)
		vec_for_each(plan, &(*file)->plans)
			vec_for_each(target, &plan->pending.targets)
				if (!plan->type->is_auxiliary)
					visit(context, (*file)->source.path, *target);
}

static void explain_mismatch(struct probed_files *files, const char *option, const char *pattern,
			     struct error *why)
{
	auto_vec file_list all = list_files(files);
	struct near_names near = {pattern};

	vec_for_each(file, &all) {
		const struct binary *binary = binary_of(files, *file, false);

		if (binary)
			near_names_search(&near, binary);
	}

	auto_free char *reason = near_names_take(&near);

	error_set(why, "%s '%s' matches no function%s", option, pattern, reason);
}

/* NULL if all of them have matched, or with `is_early` still may. */
static const char *first_mismatch(struct probed_files *files, const struct plan_use *use,
				  bool is_early, bool *has_match)
{
	const struct pattern_state *states = files->patterns[use - files->needs->plans];
	const char *first = NULL;

	*has_match = false;
	for (size_t i = use->patterns ? use->patterns->count : 0; i--;) {
		const char *pattern = use->patterns->items[i];
		bool is_matched = states[i].is_matched ||
				  (states[i].is_awaited &&
				   (is_early || site_store_has_match(files->store, pattern)));

		*has_match |= is_matched;
		first = is_matched ? first : pattern;
	}
	return first;
}

enum match_verdict probed_files_check(struct probed_files *files, bool is_early, struct error *why)
{
	const struct plan_use *uses = files->needs->plans, *end = uses + files->needs->plan_count;
	enum match_verdict verdict = ALL_MATCH;
	bool has_match;

	for (const struct plan_use *use = uses; use < end; use++) {
		const char *pattern = first_mismatch(files, use, is_early, &has_match);

		if (!pattern || (verdict && has_match))
			continue;
		explain_mismatch(files, use->option, pattern, why);
		if (!has_match)
			return REQUIRED_MISSING;
		verdict = SOME_MISSING;
	}
	for (const struct plan_use *use = uses; use < end; use++) {
		const struct plan_totals *totals = &files->totals[use->feature];

		/* A list shows why each match cannot be probed. */
		bool is_listed =
			totals->if_none && use->patterns && files->options->probes.only_lists;

		if (!use->if_none || totals->has_found || is_listed || (verdict && !use->patterns))
			continue;
		error_set(why, "%s", totals->if_none ?: use->if_none);
		if (use->patterns)
			return REQUIRED_MISSING;
		verdict = SOME_MISSING;
	}
	return verdict;
}

bool probed_files_may_grow(const struct probed_files *files)
{
	return files->may_load_code;
}
