#include "features/calls/async_plan.h"

#include <xxhash.h>

#include "base/states.h"
#include "base/text.h"
#include "binary/idioms.h"
#include "collect/collector.h"
#include "collect/probes/probed_processes.h"
#include "features/calls/calls.h"
#include "features/coroutines/events.h"
#include "features/coroutines/hooks.h"
#include "model/runtime.h"

/* The keys of a plan's locations. No runtime's own have the top bit. */
#define ASYNC_KEY (1ULL << 63)
#define HAS_DERIVED (ASYNC_KEY | 1)

#define for_each_async_hooks(runtime, each)                                                     \
	for_each_runtime(runtime)                                                               \
		for (const struct async_hooks *each = hooks_for(runtime, &calls_feature); each; \
		     each = NULL)

static void deinit_early_plan(void *plan)
{
	plan_deinit(plan);
}

/* Of a file: what was planned along with its ordinary functions, and is attached after those. */
static const struct state_type early_plan_state = {sizeof(struct plan), deinit_early_plan};

static const struct calls_options *options_in(const struct file_planning *planning)
{
	return options_of(planning->options->features, &calls_feature);
}

static u64 key_of(const char *name, enum seen_ends ends)
{
	return ASYNC_KEY | XXH3_64bits_withSeed(name, strlen(name), ends);
}

const struct source_frame *find_async_function(const struct plan *plan, const char *name,
					       enum seen_ends *ends)
{
	const struct source_frame *found = NULL;

	for (*ends = ENDS_UNSEEN; *ends <= ENDS_SEEN; ++*ends)
		if ((found = plan_location(plan, key_of(name, *ends))))
			break;
	return found;
}

bool times_unlisted(const struct plan *plan, const struct async_hooks *hooks)
{
	return plan_location(plan, ASYNC_KEY | (uintptr_t)hooks);
}

static bool has_wildcard(const char *pattern)
{
	return strpbrk(pattern, "*?");
}

static const char *module_of(const struct async_planning *planning)
{
	return path_basename(planning->hooks.binary->source->path);
}

bool may_want_more(const struct async_planning *planning)
{
	const struct file_planning *file = planning->file;
	const pattern_list *patterns = &options_in(file)->patterns;
	const char *module = module_of(planning);

	vec_for_each(pattern, patterns) {
		const char *bare = pattern_function_part(*pattern);

		if ((bare == *pattern || pattern_matches_module(*pattern, module)) &&
		    (has_wildcard(bare) ||
		     !vec_find(match, file->matches, !strcmp(match->name, bare))))
			return true;
	}
	return false;
}

bool wants_async(const struct async_planning *planning, const char *name)
{
	const struct calls_options *options = options_in(planning->file);

	return patterns_match_function(&options->patterns, module_of(planning), name) &&
	       !patterns_match_function(&options->excluded, module_of(planning), name);
}

void claim_code(struct async_planning *planning, u64 address)
{
	map_put(&planning->claimed, address, true);
}

void claim_namesakes(struct async_planning *planning, const char *name)
{
	vec_for_each(match, planning->file->matches)
		if (!strcmp(match->name, name))
			claim_code(planning, match->address);
}

void note_match(struct async_planning *planning, const char *name)
{
	const pattern_list *patterns = &options_in(planning->file)->patterns;

	for (size_t i = 0; i < patterns->count; i++)
		planning->file->totals->patterns[i].is_matched |=
			pattern_matches_function(patterns->items[i], module_of(planning), name);
}

static void add_target(struct async_planning *planning, const char *name, const char *refusal)
{
	note_match(planning, name);
	plan_add_target(planning->hooks.plan, planning->hooks.binary, name, 0)->refusal = refusal;
}

void refuse_async(struct async_planning *planning, const char *name, const char *refusal)
{
	add_target(planning, name, refusal);
	planning->file->totals->if_none = NONE_CAN_BE_PROBED;
}

u64 add_async_function(struct async_planning *planning, struct source_frame definition,
		       enum seen_ends ends, bool is_derived)
{
	struct plan *plan = planning->hooks.plan;

	add_target(planning, definition.name, NULL);
	planning->has_found = true;
	if (is_derived)
		plan_add_location(plan, HAS_DERIVED, definition);
	plan_add_location(plan, key_of(definition.name, ends), definition);
	return key_of(definition.name, ends);
}

/* Its notes, which are on what --coro would miss, are left out. */
static void plan_coroutine_hooks(struct plan *plan, struct binary *binary,
				 const struct runtime *runtime)
{
	for (const struct coroutine_hooks *each = hooks_for(runtime, &coroutines_feature); each;
	     each = each->next)
		if (each->plan && binary->elf &&
		    (machine.follows_all_runtimes || !each->reads_machine_code))
			each->plan(
				&(struct hook_planning){plan, binary, each, .omits_wakes = true});
	vec_free_all(&plan->notes);
	plan->has_unseen = false;
}

/* Whether the name is the bare one within a module. */
static bool is_qualified(const char *name, const char *bare)
{
	const char *colons = strstr(name, "::");

	return colons && !strcmp(colons + strlen("::"), bare);
}

static bool has_start(const struct binary *binary, const struct plan *all, u64 body)
{
	return vec_find(site, &all->sites,
			site->target->address == body && !site->target->refusal &&
				function_around(binary, site->address).start != body);
}

/* The body is among its own code, and so is whatever starts or destroys it under its name. */
static void take_coroutine(struct async_planning *planning, const struct plan *all, u64 body,
			   struct map *kept)
{
	const struct source_frame *definition = plan_location(all, body);
	bool is_wanted = wants_async(planning, definition->name);

	if (is_wanted) {
		claim_code(planning, body);
		claim_namesakes(planning, definition->name);
		if (!has_start(planning->hooks.binary, all, body)) {
			refuse_async(planning, definition->name,
				     "the code that starts it cannot be probed");
			return;
		}
		add_async_function(planning, *definition, ENDS_UNSEEN, false);
		map_put(kept, body, true);
	}
	vec_for_each(site, &all->sites) {
		bool is_namesake = is_wanted && !strcmp(site->target->name, definition->name);

		if (!is_namesake && site->target->address != body)
			continue;

		u64 code = function_around(planning->hooks.binary, site->address).start;
		const struct named_function *match =
			vec_find(each, planning->file->matches, each->address == code);

		if (is_namesake)
			map_put(kept, code, true);
		if (!match || !is_qualified(match->name, definition->name))
			continue;
		if (!is_wanted && !map_get(&planning->claimed, code))
			refuse_async(
				planning, match->name,
				"it only starts an async function, which goes by its bare name");
		claim_code(planning, code);
	}
}

static void keep_sites(struct plan *plan, const struct binary *binary, const struct map *code)
{
	auto_map struct map targets = {0};

	vec_keep_if(site, &plan->sites,
		    map_get(code, site->target->address) ||
			    map_get(code, function_around(binary, site->address).start));
	vec_for_each(site, &plan->sites)
		map_put(&targets, (uintptr_t)site->target, true);
	vec_for_each(target, &plan->targets) {
		if (!map_get(&targets, (uintptr_t)*target)) {
			probe_target_destroy(*target);
			*target = NULL;
		}
	}
	vec_keep_if(target, &plan->targets, *target);
}

static bool follows_all_coroutines(const struct async_planning *planning)
{
	return is_switched_on(planning->file->options->features, &coroutines_feature);
}

static void plan_coroutines_as_calls(struct async_planning *planning)
{
	SCOPED(plan) all = {0};
	auto_map struct map bodies = {0}, kept = {0};

	plan_coroutine_hooks(&all, planning->hooks.binary, planning->runtime);
	vec_for_each(site, &all.sites) {
		u64 body = site->target->address;

		if (site->probe.role == PROBE_SPAN_BEGIN && plan_location(&all, body) &&
		    !map_get(&bodies, body)) {
			map_put(&bodies, body, true);
			take_coroutine(planning, &all, body, &kept);
		}
	}
	if (!kept.count || follows_all_coroutines(planning))
		return;
	keep_sites(&all, planning->hooks.binary, &kept);
	plan_append(planning->hooks.plan, &all);
}

const struct async_hooks calls_are_coroutines = {plan_coroutines_as_calls};

static void plan_runtime(struct async_planning *planning, const struct runtime *runtime)
{
	const struct async_hooks *hooks = hooks_for(runtime, &calls_feature);
	struct binary *binary = planning->hooks.binary;
	SCOPED(plan) tasks = {0};

	planning->runtime = runtime;
	planning->needs_tasks = false;
	if (binary->elf && binary->elf->is_native)
		hooks->plan(planning);
	if (planning->needs_tasks && !follows_all_coroutines(planning))
		plan_coroutine_hooks(&tasks, binary, runtime);
	plan_append(planning->hooks.plan, &tasks);
}

void find_async_functions(const struct file_planning *file, match_list *ordinary)
{
	struct async_planning planning = {{state_of(file->states, &early_plan_state), file->binary},
					  file};

	for_each_async_hooks(runtime, hooks) if (!hooks->source_suffix)
		plan_runtime(&planning, runtime);
	vec_for_each(match, file->matches)
		if (!map_get(&planning.claimed, match->address))
			vec_push(ordinary, *match);
	map_deinit(&planning.claimed);
	file->totals->has_found |= planning.has_found;
}

/* A function in machine code wins, if the pattern is just its name. */
static bool may_name_unlisted(const char *pattern, bool is_matched, const char *source_suffix)
{
	const char *bare = pattern_function_part(pattern);
	auto_free char *module = xstrndup(pattern, bare == pattern ? 0 : bare - pattern - 1);

	if (strpbrk(bare, ":/ ("))
		return false;
	return *module ? ends_with(module, source_suffix) : !is_matched || has_wildcard(pattern);
}

static void plan_unlisted(const struct file_planning *file, const struct runtime *runtime)
{
	const struct async_hooks *hooks = hooks_for(runtime, &calls_feature);
	const pattern_list *patterns = &options_in(file)->patterns;
	struct async_planning planning = {{file->plan, file->binary}, file};
	auto_vec VEC(struct pattern_state *) open = {0};

	for (size_t i = 0; i < patterns->count; i++)
		if (may_name_unlisted(patterns->items[i], file->totals->patterns[i].is_matched,
				      hooks->source_suffix))
			vec_push(&open, &file->totals->patterns[i]);
	if (!open.count)
		return;
	plan_runtime(&planning, runtime);
	if (planning.needs_tasks)
		plan_add_location(file->plan, ASYNC_KEY | (uintptr_t)hooks,
				  (struct source_frame){""});
	vec_for_each(pattern, &open)
		(*pattern)->is_awaited |= planning.has_found;
	file->totals->has_found |= planning.has_found;
}

static bool plan_async(const struct file_planning *planning, struct error *error)
{
	plan_append(planning->plan, state_of(planning->states, &early_plan_state));
	for_each_async_hooks(runtime, hooks) if (hooks->source_suffix)
		plan_unlisted(planning, runtime);
	return true;
}

static bool report_gaps(struct probed_process *process, const struct code *code,
			struct buffer *records)
{
	if (plan_location(probed_file_plan(code->file, COROUTINES_ORDER), HAS_DERIVED))
		append_loss(records, LOSS_DERIVED_CALLS, process->pid, "");
	return true;
}

const struct plan_type async_plan = {
	.order = COROUTINES_ORDER,
	.decoded_by = &coroutines_feature,
	.plan = plan_async,
	.report_gaps = report_gaps,
};
