#include "analysis/analyzer.h"
#include "features/dump/dump.h"
#include "model/details.h"

static bool weigh(struct results *results, const struct event *event, struct profile_entry *entry)
{
	if (event->kind != EVENT_TASK_STATE && event->kind != EVENT_THREAD_STATE)
		return false;
	results_entry_of(results, event, entry);
	entry->weight.amount = entry->weight.count;
	return true;
}

static void take(void *state, struct results *results, const struct event *event)
{
	struct dump *dump = state;
	auto_buffer struct buffer storage = {0};
	struct profile_entry entry;
	struct details details;

	if (!weigh(results, event, &entry))
		return;
	profile_add(&dump->stacks, entry);
	decode_details(event, &details);
	vec_push(event->kind == EVENT_TASK_STATE ? &dump->tasks : &dump->threads,
		 {entry.thread, event->stack, event->labels, event->text,
		  catalog_add_string(&results->catalog,
				     detail_text(&details, DETAIL_TEXT, &storage)),
		  event->peer_stack, sample_count(event)});
}

static void deinit(void *state)
{
	struct dump *dump = state;

	vec_deinit(&dump->threads);
	vec_deinit(&dump->tasks);
	profile_deinit(&dump->stacks);
}

static bool is_empty(const void *dump)
{
	return !((const struct dump *)dump)->stacks.total.count;
}

static const struct profile *profile(const struct results *results)
{
	return &dump_of(results)->stacks;
}

static const char *missing(const struct results *results)
{
	return run_has(&results->run, &dump_feature) ? NULL : "made by 'profbpf dump'";
}

static void visit_entries(const struct results *results, entry_visitor *visit, void *context)
{
	vec_for_each(entry, &profile(results)->entries)
		visit(context, entry, (u64[MAX_FAMILY_SIZE]){entry->weight.amount});
}

static const char *caveat(const struct results *results)
{
	return "";
}

static const struct weight_type stacks;
static const struct weight_family family = {{&stacks}, "stacks", "count", visit_entries, caveat};
static const struct weight_type stacks = {"stacks",	    "Threads and tasks", "stacks",
					  "objects",	    format_count,	 &dump_feature,
					  .weigh = weigh,   .profile = profile,	 .missing = missing,
					  .family = &family};

const struct analyzer dump_analyzer = {
	sizeof(struct dump),
	KIND_BIT(EVENT_TASK_STATE) | KIND_BIT(EVENT_THREAD_STATE),
	take,
	.deinit = deinit,
	.is_empty = is_empty,
	.weights = (const struct weight_type *const[]){&stacks, NULL},
};
