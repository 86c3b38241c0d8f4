#include "analysis/results.h"

void results_init(struct results *results)
{
	*results = (struct results){0};
	catalog_init(&results->catalog);
	sums_init(&results->sums, false);
}

static void free_sums(struct results *results)
{
	profile_deinit(&results->samples);
	profile_deinit(&results->weighed);
	sums_deinit(&results->sums);
	vec_deinit(&results->quality.notes);
}

void results_deinit(struct results *results)
{
	catalog_deinit(&results->catalog);
	tasks_deinit(&results->tasks);
	free_sums(results);
}

void results_restart(struct results *results)
{
	struct results next = {results->catalog,	results->run,
			       results->tasks,		results->type,
			       results->slower_than_ns, results->max_memory};

	next.run.start_monotonic += next.run.end_time - next.run.start_time;
	next.run.start_time = next.run.end_time;
	next.run.skipped_ns = next.run.unsampled_ns = 0;
	next.probe_costs.has_detached = results->probe_costs.has_detached;
	sums_init(&next.sums, false);
	sums_carry_over(&next.sums, &next.catalog, &results->sums);
	free_sums(results);
	*results = next;
}

void *results_state(const struct results *results, const struct feature *feature)
{
	return results->sums.of[feature_index(feature)];
}

static void take_sample(struct results *results, const struct event *sample)
{
	struct quality *quality = &results->quality;
	u64 count = sample_count(sample);

	profile_add(&results->samples,
		    profile_entry_of(sample, tasks_thread_of(&results->tasks, sample)));
	add_to(&quality->stack_ends[sample_stack_end(sample)], count);
	add_to(&quality->unwound_in_bpf, sample->flags & SAMPLE_UNWOUND_IN_BPF ? count : 0);
	add_to(&quality->saturated, sample->flags & SAMPLE_IS_SATURATED ? count : 0);
	add_to(&quality->late, sample->flags & SAMPLE_LATE ? count : 0);
}

/* Of merged runs, the first that went wrong counts. */
static void take_exit(struct results *results, const struct event *exit)
{
	struct run *run = &results->run;

	if (!(exit->flags & EXIT_OF_COMMAND))
		return;
	if (exit->flags & COMMAND_RUNS_ON) {
		run->command_ran_on = true;
	} else if (!command_has_failed(run) && (exit->value || !run->has_exit_status)) {
		run->has_exit_status = true;
		run->exit_status = min_u64(exit->value, UINT8_MAX);
	}
}

/* The note is no event, so that it is in just the ranges and selections that it is true of. */
__attribute__((noinline)) static void note_trimming(struct results *results)
{
	const char *note = "rare stacks have " TRIMMED_MARK " in place of their outer frames, so "
			   "callers' totals are too low; self figures are exact. To keep stacks "
			   "whole, raise --max-memory";

	if (results->quality.has_trimmed_stacks)
		return;
	results->quality.has_trimmed_stacks = true;
	vec_push(&results->quality.notes, catalog_add_string(&results->catalog, note));
}

__attribute__((noinline)) static void take_core_event(struct results *results,
						      const struct event *event)
{
	switch (event->kind) {
	case EVENT_PROBE_COST:
	case EVENT_TAKEN_OFF:
		probe_costs_take(&results->probe_costs, event);
		break;
	case EVENT_GAP:
		add_to(event->flags & GAP_IS_INTERVAL ? &results->run.unsampled_ns
						      : &results->run.skipped_ns,
		       event->count);
		break;
	case EVENT_LOSS:
		add_to(&results->quality.lost[loss_cause_of(event)], event->value);
		if (loss_cause_of(event) == LOSS_DAMAGED_BATCH)
			add_to(&results->run.damaged_batches, event->count ?: 1);
		break;
	case EVENT_NOTE:
		if (event->text && results->quality.notes.count < MAX_NOTES &&
		    !vec_contains(&results->quality.notes, event->text))
			vec_push(&results->quality.notes, event->text);
		break;
	case EVENT_EXIT:
		take_exit(results, event);
		break;
	default:
		tasks_observe(&results->tasks, event);
	}
}

void results_take(struct results *results, const struct event *event)
{
	const struct event_type *type = event_type_of(event);
	struct profile_entry entry;

	if ((event->flags & SAMPLE_END_MASK) == STACK_TRIMMED && type->traits & HAS_THREAD)
		note_trimming(results);
	if (type->traits & IS_SAMPLE)
		take_sample(results, event);
	else if (!type->feature)
		take_core_event(results, event);
	sums_take(&results->sums, results, event);
	if (results_weigh(results, event, &entry))
		profile_add(&results->weighed, entry);
}

u64 results_lost(const struct results *results)
{
	u64 lost = 0;

	for (enum loss_cause cause = 0; cause < LOSS_CAUSE_LIMIT; cause++)
		add_to(&lost, results->quality.lost[cause]);
	return lost;
}

const struct weight_type *results_weight(const struct results *results)
{
	for (size_t i = 0; !results->type && weight_types[i]; i++)
		if (run_has(&results->run, weight_types[i]->feature))
			return weight_types[i];
	return results->type ?: weight_types[0];
}

const struct profile *results_profile(const struct results *results)
{
	const struct weight_type *type = results_weight(results);

	return type->profile ? type->profile(results) : &results->weighed;
}

bool results_check_type(const struct results *results, struct error *error)
{
	const struct weight_type *type = results->type;
	const char *missing = type ? type->missing(results) : NULL;

	return !missing || error_set(error, "--type %s needs a recording %s", type->key, missing);
}
