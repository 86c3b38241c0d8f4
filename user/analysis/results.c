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

static void count_up(u64 *sum, u64 more)
{
	*sum = add_saturating(*sum, more);
}

static void take_sample(struct results *results, const struct event *sample)
{
	struct quality *quality = &results->quality;
	u64 count = sample_count(sample);

	profile_add(&results->cpu, (struct profile_entry){tasks_thread_of(&results->tasks, sample),
							  sample->labels,
							  sample->stack,
							  {count, sample->value}});
	count_up(&quality->stack_ends[sample_stack_end(sample)], count);
	count_up(&quality->unwound_in_bpf, sample->flags & SAMPLE_UNWOUND_IN_BPF ? count : 0);
	count_up(&quality->late, sample->flags & SAMPLE_LATE ? count : 0);
}

static void take_loss(struct results *results, const struct event *loss)
{
	count_up(&results->quality.lost[loss_cause_of(loss)], loss->value);
	if (loss_cause_of(loss) == LOSS_DAMAGED_BATCH)
		count_up(&results->run.damaged_batches, loss->count ?: 1);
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
	switch (event->kind) {
	case EVENT_CPU_SAMPLE:
		take_sample(results, event);
		break;
	case EVENT_LOSS:
		take_loss(results, event);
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
