#include "features/calls/call_sums.h"

#include "base/histogram.h"
#include "features/coroutines/events.h"

void call_sums_add(struct call_sums *sums, const struct event *call, const struct details *details)
{
	const u64 key[] = {pair_key(call->kind, call->flags), pair_key(call->pid, call->tid),
			   pair_key(call->stack, call->labels), call->text,
			   event_is_of_coroutine(call) ? 0 : bucket_floor(call->value)};
	u32 index = interner_add(&sums->keys, key, sizeof(key));

	if (index == sums->sums.count) {
		vec_push(&sums->sums, {*call});
		vec_last(&sums->sums)->event.value = 0;
	}

	struct call_sum *sum = &sums->sums.items[index];

	sum->event.count++;
	sum->event.value += call->value;
	sum->children_ns += min_u64(call->value, detail_amount(details, DETAIL_CHILDREN_NS));
	sum->recursive_ns += min_u64(call->value, detail_amount(details, DETAIL_RECURSIVE_NS));

	u64 length = call->kind == EVENT_RUN ? self_time_of(call, details) : call->value;

	sum->longest_ns = max_u64(sum->longest_ns, length);
	sum->most_exec_ns =
		max_u64(sum->most_exec_ns, detail_amount(details, DETAIL_EARLIER_EXEC_NS) + length);
	sum->wake_delay_ns += detail_amount(details, DETAIL_WAKE_DELAY_NS);
}

void call_sums_flush(struct call_sums *sums, struct pipeline *pipeline, u64 time)
{
	vec_for_each(sum, &sums->sums) {
		struct details details = {0};

		set_amount(&details, DETAIL_CHILDREN_NS, sum->children_ns);
		set_amount(&details, DETAIL_RECURSIVE_NS, sum->recursive_ns);
		set_amount(&details, DETAIL_LONGEST_NS, sum->longest_ns);
		set_amount(&details, DETAIL_EARLIER_EXEC_NS, sum->most_exec_ns - sum->longest_ns);
		set_amount(&details, DETAIL_WAKE_DELAY_NS, sum->wake_delay_ns);
		sum->event.time = time;
		sum->event.flags |= CALL_IS_SUM;
		pipeline_emit(pipeline, &sum->event, &details);
	}
	interner_deinit(&sums->keys);
	vec_deinit(&sums->sums);
	*sums = (struct call_sums){0};
}
