#include "pipeline/filter.h"

#include <xxhash.h>

#include "base/text.h"
#include "model/own_labels.h"

enum verdict { UNDECIDED, REJECTED, SELECTED };

/* Conditions on one key stay side by side. */
void selection_require(struct selection *selection, const char *key, const char *value,
		       bool is_pattern)
{
	struct condition added = {xstrdup(key), xstrdup(value), is_pattern};
	size_t at = selection->conditions.count;

	vec_push(&selection->conditions, added);
	for (; at && strcmp(selection->conditions.items[at - 1].key, key) > 0; at--)
		selection->conditions.items[at] = selection->conditions.items[at - 1];
	selection->conditions.items[at] = added;
}

static bool continues_key(const struct selection *selection, const struct condition *condition)
{
	return condition > selection->conditions.items &&
	       !strcmp(condition[-1].key, condition->key);
}

char *selection_describe(const struct selection *selection)
{
	struct buffer text = {0};

	vec_for_each(condition, &selection->conditions) {
		if (continues_key(selection, condition))
			buffer_format(&text, " or %s", condition->value);
		else
			buffer_format(&text, "%s%s=%s", text.size ? ", and " : "", condition->key,
				      condition->value);
	}
	vec_for_each(pattern, &selection->functions) {
		if (pattern > selection->functions.items)
			buffer_format(&text, " or %s", *pattern);
		else
			buffer_format(&text, "%sthe function %s", text.size ? ", and " : "",
				      *pattern);
	}
	return buffer_string(&text);
}

static bool keeps_key(const struct selection *selection, const char *key)
{
	return !selection->label_keys.size || is_own_label_key(key) ||
	       is_listed((const char *)selection->label_keys.data, key);
}

bool selection_needs_key(const struct selection *selection, const char *key)
{
	return keeps_key(selection, key) ||
	       vec_find(condition, &selection->conditions, !strcmp(condition->key, key));
}

void selection_deinit(struct selection *selection)
{
	vec_for_each(condition, &selection->conditions) {
		free(condition->key);
		free(condition->value);
	}
	vec_deinit(&selection->conditions);
	vec_deinit(&selection->functions);
	buffer_deinit(&selection->label_keys);
}

static bool accepts(const struct condition *condition, const char *value)
{
	return condition->is_pattern ? pattern_matches(condition->value, value)
				     : !strcmp(condition->value, value);
}

static bool meets(const struct filter *filter, const struct condition *condition, u32 thread,
		  u32 labels)
{
	const struct catalog *catalog = &filter->stream->results.catalog;
	enum task_key key = task_key_named(condition->key);
	struct caption storage;

	if (key == KEY_THREAD && *condition->value &&
	    !strcmp(condition->value,
		    task_key_value(&filter->tasks, catalog, thread, KEY_TID, &storage)))
		return true;
	if (key != TASK_KEY_LIMIT)
		return accepts(condition,
			       task_key_value(&filter->tasks, catalog, thread, key, &storage));

	size_t count;
	const struct label_pair *pairs = catalog_labels(catalog, labels, &count);
	bool has_key = false;

	for (size_t i = 0; i < count; i++) {
		if (strcmp(condition->key, catalog_string(catalog, pairs[i].key)) != 0)
			continue;
		if (accepts(condition, catalog_string(catalog, pairs[i].value)))
			return true;
		has_key = true;
	}
	return !has_key && !*condition->value;
}

static bool meets_all(const struct filter *filter, u32 thread, u32 labels)
{
	bool is_met = true;

	vec_for_each(condition, &filter->selection->conditions) {
		if (!continues_key(filter->selection, condition)) {
			if (!is_met)
				return false;
			is_met = false;
		}
		is_met |= meets(filter, condition, thread, labels);
	}
	return is_met;
}

static bool selects_context(struct filter *filter, u32 thread, u32 labels)
{
	enum verdict verdict = map_get(&filter->context_verdicts, pair_key(thread, labels));

	if (verdict == UNDECIDED) {
		verdict = meets_all(filter, thread, labels) ? SELECTED : REJECTED;
		map_put(&filter->context_verdicts, pair_key(thread, labels), verdict);
	}
	return verdict == SELECTED;
}

static enum verdict judge_frame(struct filter *filter, u32 frame_id)
{
	const struct catalog *catalog = &filter->stream->results.catalog;
	const struct frame *frame = catalog_frame(catalog, frame_id);
	u32 module = catalog_module(catalog, frame->module)->name;
	enum verdict verdict = map_get(&filter->function_verdicts, pair_key(frame->name, module));

	if (verdict == UNDECIDED) {
		bool matches = patterns_match_function(&filter->selection->functions,
						       catalog_string(catalog, module),
						       frame_name(catalog, frame));

		verdict = matches ? SELECTED : REJECTED;
		map_put(&filter->function_verdicts, pair_key(frame->name, module), verdict);
	}
	return verdict;
}

/* A caller's stack has a lower ID than its callees', so each verdict builds on an earlier one. */
static bool selects_stack(struct filter *filter, u32 stack)
{
	const struct catalog *catalog = &filter->stream->results.catalog;

	for (u32 id = filter->stack_verdicts.count; id <= stack; id++) {
		struct stack node = catalog_stack(catalog, id);
		bool has_caller =
			node.caller && filter->stack_verdicts.items[node.caller] == SELECTED;

		vec_push(&filter->stack_verdicts,
			 has_caller ? SELECTED : judge_frame(filter, node.frame));
	}

	bool is_selected = filter->stack_verdicts.items[stack] == SELECTED;

	/* A pending stack's IDs may come again, for other stacks. */
	if (catalog_is_pending(catalog, stack))
		filter->stack_verdicts.count = catalog->first_pending;
	return is_selected;
}

/* Only a few spans have their callers, so those do not count. */
static bool selects_function(struct filter *filter, const struct event *event)
{
	const struct catalog *catalog = &filter->stream->results.catalog;

	if (!filter->selection->functions.count || !event_is(event, HAS_CALL_STACK | IS_NAMED))
		return true;
	if (event_is(event, HAS_CALL_STACK))
		return selects_stack(filter, event->stack);
	return judge_frame(filter, catalog_stack(catalog, event->stack).frame) == SELECTED;
}

static void name_tasks(struct filter *filter, const struct event *event, u32 index)
{
	u64 pid = pair_key(event->source, event->pid), tid = pair_key(event->source, event->tid);

	/* Its process was named with it, and a process that is renamed gets new threads. */
	if (map_get(&filter->named_threads, tid) == index + 1)
		return;

	const struct task_thread *thread = &filter->tasks.threads.items[index];
	const struct task_process *process = tasks_process_of(&filter->tasks, index);
	struct event naming = {event->time, .source = event->source, .cpu = event->cpu,
			       .pid = event->pid, .tid = event->tid};

	if (map_get(&filter->named_processes, pid) != thread->process + 1) {
		map_put(&filter->named_processes, pid, thread->process + 1);
		naming.kind = EVENT_PROCESS;
		naming.value = process->start_time;
		naming.text = process->name;
		naming.labels = process->place;
		stream_deliver(filter->stream, &naming);
	}
	map_put(&filter->named_threads, tid, index + 1);
	naming.kind = EVENT_THREAD;
	naming.value = naming.labels = 0;
	naming.text = thread->name;
	stream_deliver(filter->stream, &naming);
}

static u32 keep_chosen_keys(struct filter *filter, u32 labels)
{
	struct catalog *catalog = &filter->stream->results.catalog;
	u64 known = filter->selection->label_keys.size ? map_get(&filter->kept_labels, labels)
						       : (u64)labels + 1;

	if (known)
		return known - 1;

	struct label_pair kept[MAX_LABELS];
	size_t count, kept_count = 0;
	const struct label_pair *pairs = catalog_labels(catalog, labels, &count);

	for (size_t i = 0; i < count; i++)
		if (keeps_key(filter->selection, catalog_string(catalog, pairs[i].key)))
			kept[kept_count++] = pairs[i];

	u32 left = catalog_add_labels(catalog, kept, kept_count);

	map_put(&filter->kept_labels, labels, (u64)left + 1);
	return left;
}

static bool has_selected_process(const struct filter *filter, const struct event *event)
{
	return map_get(&filter->named_processes, pair_key(event->source, event->pid));
}

/* An end goes with its start, whichever thread makes it, and whatever that one is named by then. */
static bool selects_object(struct filter *filter, const struct event *event, u32 thread)
{
	const u32 owner[] = {event->source, event->pid, event_type_of(event)->owner(event),
			     event->labels};
	u64 key = XXH3_64bits(owner, sizeof(owner)), first = map_get(&filter->first_births, key);
	bool skips_starts = filter->selection->conditions.count || filter->selection->from.kind;

	if (event_is(event, ENDS_OBJECT) && event_is_paired(event))
		return !skips_starts || (first && first <= birth_of(event) &&
					 birth_of(event) <= map_get(&filter->last_births, key));
	if (!selects_context(filter, thread, event->labels))
		return false;
	if (event_is(event, STARTS_OBJECT) && skips_starts) {
		map_put(&filter->first_births, key, first ?: event->time ?: 1);
		map_put(&filter->last_births, key, event->time ?: 1);
	}
	return true;
}

static void take_of_thread(struct filter *filter, const struct event *event)
{
	u32 thread = tasks_thread_of(&filter->tasks, event);
	bool is_selected =
		event_is(event, STARTS_OBJECT | ENDS_OBJECT) ? selects_object(filter, event, thread)
		: event_is(event, IS_OF_PROCESS)	     ? has_selected_process(filter, event)
						 : selects_context(filter, thread, event->labels);

	if (event_is(event, IS_SAMPLE))
		add_to(&filter->samples_seen, sample_count(event));
	if (is_selected && selects_function(filter, event)) {
		struct event kept = *event, peer;

		kept.labels = keep_chosen_keys(filter, event->labels);
		name_tasks(filter, event, thread);
		if (event->peer_tid && tasks_find_peer(&filter->tasks, event, &peer))
			name_tasks(filter, &peer, tasks_thread_of(&filter->tasks, &peer));
		stream_deliver(filter->stream, &kept);
	}
}

void filter_take(struct filter *filter, const struct event *event)
{
	if (event_has_thread(event)) {
		take_of_thread(filter, event);
	} else if (event_names_task(event)) {
		tasks_observe(&filter->tasks, event);
	} else if (event_is(event, IS_NAMED)) {
		if (selects_function(filter, event))
			stream_deliver(filter->stream, event);
	} else if (event->kind == EVENT_EXIT) {
		if (event->flags & EXIT_OF_COMMAND || has_selected_process(filter, event))
			stream_deliver(filter->stream, event);
	} else {
		/* Lost events have no known owner, and notes may be from before the range. */
		struct event moved = *event;

		moved.time = max_u64(moved.time, filter->stream->results.run.start_time);
		stream_deliver(filter->stream, &moved);
	}
}

void filter_restart(struct filter *filter)
{
	struct filter next = {filter->selection, filter->stream,
			      .first_births = filter->first_births,
			      .last_births = filter->last_births};

	filter->first_births = filter->last_births = (struct map){0};
	filter_deinit(filter);
	*filter = next;
}

void filter_deinit(struct filter *filter)
{
	tasks_deinit(&filter->tasks);
	map_deinit(&filter->named_processes);
	map_deinit(&filter->named_threads);
	map_deinit(&filter->context_verdicts);
	map_deinit(&filter->function_verdicts);
	map_deinit(&filter->kept_labels);
	map_deinit(&filter->first_births);
	map_deinit(&filter->last_births);
	vec_deinit(&filter->stack_verdicts);
}
