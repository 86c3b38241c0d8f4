#include "analysis/lower_bounds.h"

#include "analysis/blind_spots.h"

#define NOTABLE_SHARE 0.01 /* of stacks that cannot be unwound */

static u32 figures_short_by(const struct run *run, enum loss_cause cause)
{
	u32 probed = FIGURES_OF_CALLS | FIGURES_OF_COROUTINES |
		     (run->alloc_modes & ~ALLOC_GROWTH ? FIGURES_OF_MEMORY : 0);

	switch (cause) {
	case LOSS_UNTRACKED_THREAD:
		return FIGURES_OF_WAITS;
	case LOSS_UNTRACKED_COROUTINE:
	case LOSS_UNSEEN_COROUTINES:
		return FIGURES_OF_COROUTINES;
	case LOSS_UNTRACKED_BLOCK:
	case LOSS_UNSEEN_ALLOCATIONS:
		return FIGURES_OF_MEMORY;
	case LOSS_INLINED_CALLS:
		return FIGURES_OF_CALLS;
	case LOSS_MOVED_CODE:
	case LOSS_UNHEARD:
	case LOSS_UNPROBED:
		return probed;
	default:
		return ALL_FIGURES;
	}
}

static u32 short_figures(const struct results *results)
{
	const struct run *run = &results->run;
	u32 figures = run->truncated || run->damaged_batches ? ALL_FIGURES : 0;

	for (enum loss_cause cause = 0; cause < LOSS_CAUSE_LIMIT; cause++)
		figures |= results->quality.lost[cause] ? figures_short_by(run, cause) : 0;
	return figures;
}

static u32 figures_of_type(const struct results *results, enum profile_type type)
{
	type = type ?: results_type(results);
	return type == PROFILE_CPU	 ? FIGURES_OF_CPU
	       : type == PROFILE_OFF_CPU ? FIGURES_OF_WAITS
	       : type == PROFILE_WALL	 ? FIGURES_OF_CPU | FIGURES_OF_WAITS
					 : FIGURES_OF_MEMORY;
}

bool type_is_lower_bound(const struct results *results, enum profile_type type)
{
	return short_figures(results) & figures_of_type(results, type);
}

bool calls_are_lower_bounds(const struct results *results)
{
	return short_figures(results) & FIGURES_OF_CALLS;
}

bool totals_are_lower_bounds(const struct results *results)
{
	const struct run *run = &results->run;

	return short_figures(results) &
	       ((run->lacks_cpu ? 0 : FIGURES_OF_CPU) | (run->has_waits ? FIGURES_OF_WAITS : 0) |
		(run->has_calls || run->has_zones ? FIGURES_OF_CALLS : 0) |
		(run->has_coroutines ? FIGURES_OF_COROUTINES : 0) |
		(run->alloc_modes ? FIGURES_OF_MEMORY : 0));
}

/* Any that profbpf has dropped do. Some always fail to unwind, as when a thread starts. */
static bool lacks_callers(const u64 ends[STACK_END_LIMIT], bool is_exact)
{
	double all = 0, broken = 0;

	for (enum stack_end end = 0; end < STACK_END_LIMIT; end++) {
		if (is_exact && stack_was_dropped(end) && ends[end])
			return true;
		all += (double)ends[end];
		broken += stack_lacks_callers(end) ? (double)ends[end] : 0;
	}
	return broken > NOTABLE_SHARE * all;
}

static u32 figures_without_callers(const struct results *results)
{
	return (lacks_callers(results->quality.stack_ends, false) ? FIGURES_OF_CPU : 0) |
	       (lacks_callers(results->quality.wait_ends, false) ? FIGURES_OF_WAITS : 0) |
	       (lacks_callers(results->heap.stack_ends, true) ? FIGURES_OF_MEMORY : 0);
}

u64 stacks_without_callers(const struct results *results)
{
	u32 figures = figures_without_callers(results);
	u64 count = figures & FIGURES_OF_WAITS ? results->quality.waits_without_callers : 0;

	for (enum stack_end end = 0; end < STACK_END_LIMIT; end++) {
		if (stack_lacks_callers(end) && figures & FIGURES_OF_CPU)
			count = add_saturating(count, results->quality.stack_ends[end]);
		if (stack_lacks_callers(end) && figures & FIGURES_OF_MEMORY)
			count = add_saturating(count, results->heap.stack_ends[end]);
	}
	return count;
}

bool section_is_lower_bound(const struct results *results, const struct section *section)
{
	u32 figures = section->follows_type ? figures_of_type(results, PROFILE_DEFAULT)
					    : section_figures(section, &results->run);

	return section_has_blind_spot(results, section->name) ||
	       figures & (short_figures(results) |
			  (section_sums_stacks(section) ? figures_without_callers(results) : 0));
}

name_list list_lower_bounds(const struct results *results)
{
	name_list names = {0};

	for (const struct section *section = summary_sections; section->name; section++)
		if (!section_lacks(section, &results->run) &&
		    (run_has_profile(&results->run) || !section->follows_type) &&
		    section_is_lower_bound(results, section))
			vec_push(&names, section->name);
	return names;
}

char *join_lower_bounds(const struct results *results)
{
	name_list names = list_lower_bounds(results);
	struct buffer text = {0};

	vec_for_each(name, &names)
		buffer_format(&text, "%s%s", text.size ? " " : "", *name);
	vec_deinit(&names);
	return buffer_string(&text);
}
