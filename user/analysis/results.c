#include "analysis/results.h"

void results_init(struct results *results)
{
	*results = (struct results){0};
	catalog_init(&results->catalog);
	heap_init(&results->heap);
}

static void free_figures(struct results *results)
{
	profile_deinit(&results->cpu);
	waits_deinit(&results->waits);
	profile_deinit(&results->wall);
	calls_deinit(&results->calls);
	coroutines_deinit(&results->coroutines);
	heap_deinit(&results->heap);
	marks_deinit(&results->marks);
	vec_deinit(&results->quality.notes);
}

void results_deinit(struct results *results)
{
	catalog_deinit(&results->catalog);
	tasks_deinit(&results->tasks);
	free_figures(results);
}

void results_restart(struct results *results)
{
	struct results next = {results->catalog,	results->run,
			       results->tasks,		results->type,
			       results->slower_than_ns, results->max_memory};

	next.run.start_monotonic += next.run.end_time - next.run.start_time;
	next.run.start_time = next.run.end_time;
	next.run.skipped_ns = next.run.rested_ns = 0;
	heap_init(&next.heap);
	calls_carry_on(&next.calls, &next.catalog, &results->calls);
	coroutines_carry_on(&next.coroutines, &next.catalog, &results->coroutines);
	free_figures(results);
	*results = next;
}

static void count_up(u64 *sum, u64 more)
{
	*sum = add_saturating(*sum, more);
}

static void take_sample(struct results *results, const struct event *sample, u32 thread)
{
	struct quality *quality = &results->quality;
	u64 count = sample_count(sample);

	profile_add(&results->cpu, profile_entry_of(sample, thread));
	count_up(&quality->stack_ends[sample_stack_end(sample)], count);
	count_up(&quality->unwound_in_bpf, sample->flags & SAMPLE_UNWOUND_IN_BPF ? count : 0);
	count_up(&quality->saturated, sample->flags & SAMPLE_IS_SATURATED ? count : 0);
	count_up(&quality->late, sample->flags & SAMPLE_LATE ? count : 0);
}

static void take_wait(struct results *results, const struct event *wait, u32 thread)
{
	struct quality *quality = &results->quality;

	waits_take(&results->waits, wait, thread);
	count_up(&quality->wait_ends[sample_stack_end(wait)], wait->value);
	count_up(&quality->waits_without_callers, stack_lacks_callers(sample_stack_end(wait)));
	if (wait->flags & WAIT_IS_SCALED)
		quality->largest_scaled_wait = max_u64(quality->largest_scaled_wait, wait->value);
}

static void take_time(struct results *results, const struct event *event)
{
	u32 thread = tasks_thread_of(&results->tasks, event);
	struct profile_entry entry;

	(event->kind == EVENT_WAIT ? take_wait : take_sample)(results, event, thread);
	if (results->type == PROFILE_WALL &&
	    weigh_event(PROFILE_WALL, &results->catalog, event, thread, &entry))
		profile_add(&results->wall, entry);
}

static void take_loss(struct results *results, const struct event *loss)
{
	count_up(&results->quality.lost[loss_cause_of(loss)], loss->value);
	if (loss_cause_of(loss) == LOSS_DAMAGED_BATCH)
		count_up(&results->run.damaged_batches, loss->count ?: 1);
}

/* Of merged runs, the first that went wrong counts. */
static void take_exit(struct results *results, const struct event *exit)
{
	struct run *run = &results->run;

	if (!(exit->flags & EXIT_OF_COMMAND)) {
		tasks_observe(&results->tasks, exit);
	} else if (exit->flags & COMMAND_RUNS_ON) {
		run->command_ran_on = true;
	} else if (!command_has_failed(run) && (exit->value || !run->has_exit_status)) {
		run->has_exit_status = true;
		run->exit_status = min_u64(exit->value, UINT8_MAX);
	}
}

static void take_note(struct quality *quality, u32 text)
{
	vec_for_each(note, &quality->notes)
		if (*note == text)
			return;
	if (text && quality->notes.count < MAX_NOTES)
		vec_push(&quality->notes, text);
}

/* The note is no event, so that it is in just the ranges and selections that it is true of. */
static void note_trimming(struct results *results)
{
	if (results->quality.has_trimmed_stacks)
		return;
	results->quality.has_trimmed_stacks = true;
	vec_push(&results->quality.notes,
		 catalog_add_string(
			 &results->catalog,
			 "rare stacks have " TRIMMED_MARK " in place of their outer frames, "
			 "so callers' totals are too low; self figures are exact. To keep "
			 "stacks whole, raise --max-memory"));
}

static void take_for_coroutines(struct results *results, const struct event *event)
{
	coroutines_add(&results->coroutines, &results->catalog, event,
		       results_slower_than(results));
}

static void take_for_calls(struct results *results, const struct event *event)
{
	results->calls.keeps_slowest = true;
	results->calls.slower_than_ns = results_slower_than(results);
	results->calls.asked_ns = results->slower_than_ns;
	calls_take(&results->calls, &results->catalog, event);
}

void results_take(struct results *results, const struct event *event)
{
	if (sample_stack_end(event) == STACK_TRIMMED && event_has_thread(event))
		note_trimming(results);
	switch (event->kind) {
	case EVENT_CPU_SAMPLE:
	case EVENT_WAIT:
		take_time(results, event);
		break;
	case EVENT_COROUTINE ... EVENT_CENSUS:
		take_for_coroutines(results, event);
		break;
	case EVENT_RUN:
	case EVENT_STALL:
	case EVENT_PROBE_COST:
		take_for_coroutines(results, event);
		take_for_calls(results, event);
		break;
	case EVENT_CALL ... EVENT_FRAME:
	case EVENT_TAKEN_OFF:
		take_for_calls(results, event);
		break;
	case EVENT_MESSAGE:
	case EVENT_PLOT:
		marks_take(&results->marks, &results->catalog, event);
		break;
	case EVENT_ALLOCATION ... EVENT_GC:
		heap_take(&results->heap, &results->catalog, event,
			  tasks_thread_of(&results->tasks, event));
		break;
	case EVENT_GAP:
		count_up(event->flags & GAP_IS_REST ? &results->run.rested_ns
						    : &results->run.skipped_ns,
			 event->count);
		results->heap.has_gap |= results->heap.events;
		break;
	case EVENT_IDLE:
		count_up(&results->idle_ns, event->value);
		break;
	case EVENT_LOSS:
		take_loss(results, event);
		break;
	case EVENT_NOTE:
		take_note(&results->quality, event->text);
		break;
	case EVENT_EXIT:
		take_exit(results, event);
		break;
	default:
		tasks_observe(&results->tasks, event);
	}
}

u64 results_lost(const struct results *results)
{
	u64 lost = 0;

	for (enum loss_cause cause = 0; cause < LOSS_CAUSE_LIMIT; cause++)
		lost = add_saturating(lost, results->quality.lost[cause]);
	return lost;
}

/* A block that was never seen is no suspect, so what is out of sight leaves the others right. */
static bool may_have_lost_frees(const struct results *results)
{
	for (enum loss_cause cause = 0; cause < LOSS_CAUSE_LIMIT; cause++)
		if (results->quality.lost[cause] && !loss_counts_processes(cause))
			return true;
	return false;
}

bool results_doubt_leaks(const struct results *results)
{
	const struct run *run = &results->run;

	return results_count_blocks(results) && run->alloc_modes &&
	       (may_have_lost_frees(results) || run->truncated || run->unrecorded_ns ||
		results->heap.has_gap);
}

enum profile_type results_type(const struct results *results)
{
	const struct run *run = &results->run;

	if (results->type || !run->lacks_cpu)
		return results->type ?: PROFILE_CPU;
	return run->has_waits	  ? PROFILE_OFF_CPU
	       : run->alloc_modes ? PROFILE_ALLOC_SPACE
				  : PROFILE_CPU;
}

bool results_have_memory_type(const struct results *results, enum profile_type type)
{
	if (type >= PROFILE_INUSE_SPACE)
		return results_know_heap(results);
	return results->run.alloc_modes &&
	       (type == PROFILE_ALLOC_SPACE || results_count_blocks(results));
}

const struct profile *results_profile_of(const struct results *results, enum profile_type type)
{
	static const struct profile unknown;

	if (type_is_of_memory(type) && !results_have_memory_type(results, type))
		return &unknown;
	switch (type) {
	case PROFILE_OFF_CPU:
		return &results->waits.by_kind[WAIT_BLOCKED];
	case PROFILE_WALL:
		return &results->wall;
	case PROFILE_ALLOC_SPACE:
		return &heap_profiles(&results->heap)->allocated;
	case PROFILE_ALLOC_OBJECTS:
		return &heap_profiles(&results->heap)->allocated_objects;
	case PROFILE_INUSE_SPACE:
		return &heap_profiles(&results->heap)->live;
	case PROFILE_INUSE_OBJECTS:
		return &heap_profiles(&results->heap)->live_objects;
	default:
		return &results->cpu;
	}
}

const struct profile *results_profile(const struct results *results)
{
	return results_profile_of(results, results_type(results));
}

bool results_check_type(const struct results *results, struct error *error)
{
	enum profile_type type = results_type(results);

	if (type_is_of_memory(type))
		return results_have_memory_type(results, type) ||
		       error_set(
			       error, "--type %s needs a recording %s",
			       profile_type_names[type].key,
			       !results->run.alloc_modes ? "made with --alloc"
			       : !results_count_blocks(results)
				       ? "of blocks, and --alloc=growth has only alloc_space"
				       : "that followed all frees, and this one probed in windows");
	if (type != PROFILE_CPU && !results->run.has_waits)
		return error_set(error, "--type %s needs a recording made with --off-cpu",
				 profile_type_names[type].key);
	if (results->type && type != PROFILE_OFF_CPU && results->run.lacks_cpu)
		return error_set(error, "--type %s needs a recording made without --no-cpu",
				 profile_type_names[type].key);
	return true;
}
