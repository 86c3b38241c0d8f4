#include "analysis/results.h"

void results_init(struct results *results)
{
	*results = (struct results){0};
	catalog_init(&results->catalog);
}

void results_deinit(struct results *results)
{
	catalog_deinit(&results->catalog);
	tasks_deinit(&results->tasks);
	profile_deinit(&results->cpu);
	vec_deinit(&results->quality.notes);
}

static void take_sample(struct results *results, const struct event *sample)
{
	struct quality *quality = &results->quality;

	profile_add(&results->cpu, (struct profile_entry){tasks_thread_of(&results->tasks, sample),
							  sample->labels,
							  sample->stack,
							  {1, sample->value}});
	quality->stack_ends[sample_stack_end(sample)]++;
	quality->unwound_in_bpf += !!(sample->flags & SAMPLE_UNWOUND_IN_BPF);
	quality->late += !!(sample->flags & SAMPLE_LATE);
}

static void take_note(struct quality *quality, u32 text)
{
	vec_for_each(note, &quality->notes)
		if (*note == text)
			return;
	if (text && quality->notes.count < MAX_NOTES)
		vec_push(&quality->notes, text);
}

void results_take(struct results *results, const struct event *event)
{
	u64 *lost = results->quality.lost;

	switch (event->kind) {
	case EVENT_CPU_SAMPLE:
		take_sample(results, event);
		break;
	case EVENT_LOSS:
		lost[loss_cause_of(event)] =
			add_saturating(lost[loss_cause_of(event)], event->value);
		break;
	case EVENT_NOTE:
		take_note(&results->quality, event->text);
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
