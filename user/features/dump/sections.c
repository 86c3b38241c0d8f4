/* A dump's threads and tasks, with equal stacks counted together. */
#include <string.h>
#include <xxhash.h>

#include "analysis/facts.h"
#include "analysis/summary.h"
#include "base/text.h"
#include "features/awaits/awaits.h"
#include "features/dump/dump.h"
#include "features/waits/waits.h"
#include "model/language.h"
#include "model/own_code.h"

#define MAX_NAMES 4 /* of a group's threads */
#define MAX_SHOWN_TIDS 3
#define IDLE_CALLS "futex,epoll_wait,epoll_pwait,epoll_pwait2,nanosleep,clock_nanosleep"

enum {
	THREAD_COUNT,
	THREAD_PID,
	THREAD_TIDS,
	THREAD_NAME,
	THREAD_STATE,
	THREAD_CALL,
	THREAD_IS_IDLE,
	THREAD_LABELS,
	THREAD_STACK,
	THREAD_LINES
};

static const struct column thread_columns[] = {
	[THREAD_COUNT] = {"count", NULL, COLUMN_COUNT},
	[THREAD_PID] = {"pid", NULL, COLUMN_ID},
	[THREAD_TIDS] = {"tids", NULL, COLUMN_IDS},
	[THREAD_NAME] = {"name", NULL, COLUMN_TEXT},
	[THREAD_STATE] = {"state", NULL, COLUMN_TEXT},
	[THREAD_CALL] = {"call", NULL, COLUMN_TEXT},
	[THREAD_IS_IDLE] = {"idle", NULL, COLUMN_FLAG},
	[THREAD_LABELS] = {"labels", NULL, COLUMN_LABEL_SET},
	[THREAD_STACK] = {"stack", NULL, COLUMN_FRAMES},
	[THREAD_LINES] = {"lines", NULL, COLUMN_LINES},
	{0},
};

struct thread_group {
	const struct dumped *first;
	struct id_list names;
	struct buffer tids;
	u64 count;
};

/* The kernel's frames are left out, and so are an interpreter's own, which differ by chance. */
static u64 hash_of_lines(const struct catalog *catalog, u32 stack)
{
	u64 hashes[2] = {0};

	for (; stack; stack = catalog_stack(catalog, stack).caller) {
		const struct frame *frame = innermost_frame_of(catalog, stack);
		const u32 place[] = {frame->name, frame->file, frame->line};

		if (!(frame->flags & FRAME_KERNEL))
			hashes[0] = XXH3_64bits_withSeed(place, sizeof(place), hashes[0]);
		if (frame_language(frame) || (hashes[1] && is_own_frame(catalog, frame)))
			hashes[1] = XXH3_64bits_withSeed(place, sizeof(place), hashes[1]);
	}
	return hashes[1] ?: hashes[0];
}

static const char *call_of(const struct catalog *catalog, const struct dumped *thread)
{
	return strcmp(catalog_string(catalog, thread->state), "blocked")
		       ? NULL
		       : blocking_call(catalog, thread->stack);
}

/* It waits for work, in none of the program's own code. */
static bool is_idle(const struct results *results, const struct dumped *thread)
{
	const struct catalog *catalog = &results->catalog;
	const struct task_thread *task = &results->tasks.threads.items[thread->thread];
	const struct frame *root =
		catalog_frame(catalog, outermost_frame_id(catalog, thread->stack));

	return is_listed(IDLE_CALLS, call_of(catalog, thread) ?: "-") &&
	       !innermost_own(catalog, thread->stack) && *frame_name(catalog, root) != '[' &&
	       (dump_of(results)->tasks.count ||
		task->tid != tasks_process_of(&results->tasks, thread->thread)->pid);
}

static void list_names(struct buffer *out, const struct catalog *catalog,
		       const struct id_list *names)
{
	for (size_t i = 0; i < names->count; i++)
		buffer_format(out, "%s%s", i ? ", " : "",
			      i < MAX_NAMES ? catalog_string(catalog, names->items[i]) : "...");
}

static void add_name(struct id_list *names, u32 name)
{
	if (names->count <= MAX_NAMES && !vec_contains(names, name))
		vec_push(names, name);
}

static void add_thread_row(const struct results *results, struct table *table,
			   struct thread_group *group)
{
	const struct catalog *catalog = &results->catalog;
	const struct dumped *first = group->first;
	auto_buffer struct buffer names = {0};
	union cell *cells = table_add_row(table);

	list_names(&names, catalog, &group->names);
	cells[THREAD_COUNT].number = group->count;
	cells[THREAD_PID].number = tasks_process_of(&results->tasks, first->thread)->pid;
	cells[THREAD_TIDS].text = table_add_text(table, buffer_string(&group->tids));
	cells[THREAD_NAME].text = table_add_text(table, buffer_string(&names));
	cells[THREAD_STATE].text = catalog_string(catalog, first->state);
	cells[THREAD_CALL].text = call_of(catalog, first);
	cells[THREAD_IS_IDLE].number = is_idle(results, first);
	cells[THREAD_LABELS].number = first->labels;
	cells[THREAD_STACK].number = cells[THREAD_LINES].number = first->stack;
}

static void fill_threads(const struct summary *summary, struct table *table)
{
	const struct results *results = summary->results;
	KEYED_VEC(struct thread_group) groups = {0};

	vec_for_each(thread, &dump_of(results)->threads) {
		const struct task_thread *task = &results->tasks.threads.items[thread->thread];
		const u64 key[] = {tasks_process_of(&results->tasks, thread->thread)->pid,
				   pair_key(thread->state, thread->labels),
				   hash_of_lines(&results->catalog, thread->stack)};
		struct thread_group *group = keyed_vec_get(&groups, key, {thread});

		buffer_format(&group->tids, "%s%u", group->count++ ? " " : "", task->tid);
		add_name(&group->names, task->name);
	}
	vec_for_each(group, &groups) {
		add_thread_row(results, table, group);
		vec_deinit(&group->names);
		buffer_deinit(&group->tids);
	}
	keyed_vec_deinit(&groups);
	table_sort(table, THREAD_COUNT);
}

static void drop_idle_threads(const struct summary *summary, struct table *table, size_t room)
{
	size_t kept = 0;

	for (size_t row = 0; row < table_rows(table); row++)
		if (!table_row(table, row)[THREAD_IS_IDLE].number)
			memmove(table_row(table, kept++), table_row(table, row),
				table->width * sizeof(union cell));
	table->cells.count = kept * table->width;
}

static void end_heading(struct buffer *lines, const struct results *results, u64 pid, u32 labels)
{
	auto_buffer struct buffer text = {0};

	if (results->tasks.process_by_pid.count > 1)
		buffer_format(lines, ", in PID %" PRIu64, pid);
	buffer_text(lines, "\n");
	describe_label_set(&text, &results->catalog, labels);
	add_remark(lines, "labels: ", text.size ? buffer_string(&text) : NULL);
}

static void describe_threads(const struct summary *summary, const union cell *cells,
			     struct buffer *lines)
{
	text_append_printable(lines, cells[THREAD_NAME].text);
	if (cells[THREAD_COUNT].number <= MAX_SHOWN_TIDS)
		buffer_format(lines, " (%s)", cells[THREAD_TIDS].text);
	buffer_text(lines, ": ");
	text_append_printable(lines, cells[THREAD_STATE].text);
	buffer_text(lines, cells[THREAD_CALL].text ? " in " : "");
	text_append_printable(lines, cells[THREAD_CALL].text ?: "");
	end_heading(lines, summary->results, cells[THREAD_PID].number, cells[THREAD_LABELS].number);
}

enum {
	TASK_COUNT,
	TASK_PID,
	TASK_RUNTIME,
	TASK_NAME,
	TASK_REASON,
	TASK_SPAWNER,
	TASK_SPAWNED_AT,
	TASK_LABELS,
	TASK_STACK,
	TASK_LINES,
	TASK_AWAITED_BY
};

static const struct column task_columns[] = {
	[TASK_COUNT] = {"count", NULL, COLUMN_COUNT},
	[TASK_PID] = {"pid", NULL, COLUMN_ID},
	[TASK_RUNTIME] = {"runtime", NULL, COLUMN_TEXT},
	[TASK_NAME] = {"name", NULL, COLUMN_TEXT},
	[TASK_REASON] = {"reason", NULL, COLUMN_TEXT},
	[TASK_SPAWNER] = {"spawner", NULL, COLUMN_TEXT},
	[TASK_SPAWNED_AT] = {"spawned_at", NULL, COLUMN_TEXT},
	[TASK_LABELS] = {"labels", NULL, COLUMN_LABEL_SET},
	[TASK_STACK] = {"stack", NULL, COLUMN_FRAMES},
	[TASK_LINES] = {"lines", NULL, COLUMN_LINES},
	[TASK_AWAITED_BY] = {"awaited_by", NULL, COLUMN_FRAMES},
	{0},
};

static void fill_tasks(const struct summary *summary, struct table *table)
{
	const struct results *results = summary->results;
	const struct catalog *catalog = &results->catalog;

	vec_for_each(task, &dump_of(results)->tasks) {
		struct stack location = catalog_stack(catalog, task->origin),
			     spawn = catalog_stack(catalog, location.caller);
		const struct frame *spawner = catalog_frame(catalog, spawn.frame);
		u32 pid = tasks_process_of(&results->tasks, task->thread)->pid;
		const u64 key[] = {pid, pair_key(task->state, task->labels),
				   hash_of_lines(catalog, task->stack),
				   hash_of_lines(catalog, task->origin)};
		auto_free char *spawned_at = describe_line(catalog, spawner);
		union cell *cells = table_row_for(table, key, sizeof(key));

		cell_add(&cells[TASK_COUNT], task->count);
		cells[TASK_PID].number = pid;
		cells[TASK_RUNTIME].text = catalog_string_or_null(catalog, task->runtime);
		cells[TASK_NAME].text = frame_name(catalog, catalog_frame(catalog, location.frame));
		cells[TASK_REASON].text = catalog_string_or_null(catalog, task->state);
		cells[TASK_SPAWNER].text = catalog_string_or_null(catalog, spawner->name);
		cells[TASK_SPAWNED_AT].text = table_add_text(table, spawned_at);
		cells[TASK_LABELS].number = task->labels;
		cells[TASK_STACK].number = cells[TASK_LINES].number = task->stack;
		cells[TASK_AWAITED_BY].number = spawn.caller ?: UNKNOWN_NUMBER;
	}
	table_sort(table, TASK_COUNT);
}

/* With a label such as a request's ID, no two would be counted together. */
static void merge_labels(const struct summary *summary, struct table *table, size_t room)
{
	const struct catalog *catalog = &summary->results->catalog;
	SCOPED(interner) keys = {0};
	size_t kept = 0;

	if (table_rows(table) <= room)
		return;
	for (size_t row = 0; row < table_rows(table); row++) {
		const union cell *cells = table_row(table, row);
		const u64 key[] = {cells[TASK_PID].number, (uintptr_t)cells[TASK_REASON].text,
				   (uintptr_t)cells[TASK_SPAWNED_AT].text,
				   hash_of_lines(catalog, cells[TASK_STACK].number)};
		size_t index = interner_add(&keys, key, sizeof(key));
		union cell *merged = table_row(table, index);

		if (index == kept) {
			memmove(table_row(table, kept++), cells, table->width * sizeof(union cell));
			continue;
		}
		cell_add(&merged[TASK_COUNT], cells[TASK_COUNT].number);
		for (size_t column = TASK_LABELS; column < table->width;
		     column += TASK_AWAITED_BY - TASK_LABELS)
			if (merged[column].number != cells[column].number)
				merged[column].number = UNKNOWN_NUMBER;
	}
	table->cells.count = kept * table->width;
	table_sort(table, TASK_COUNT);
}

static void describe_tasks(const struct summary *summary, const union cell *cells,
			   struct buffer *lines)
{
	const struct catalog *catalog = &summary->results->catalog;
	u32 entry = own_entry(catalog, first_branch(catalog, cells[TASK_STACK].number));
	bool has_many_labels = cells[TASK_LABELS].number == UNKNOWN_NUMBER;

	describe_task(lines,
		      entry ? frame_name(catalog, innermost_frame_of(catalog, entry))
			    : cells[TASK_NAME].text,
		      cells[TASK_REASON].text);
	end_heading(lines, summary->results, cells[TASK_PID].number,
		    has_many_labels ? 0 : cells[TASK_LABELS].number);
	if (has_many_labels)
		buffer_text(lines, "labels: they differ; --view tasks shows each\n");
	describe_spawner(lines, cells[TASK_SPAWNER].text, cells[TASK_SPAWNED_AT].text);
	if (cells[TASK_AWAITED_BY].number == UNKNOWN_NUMBER)
		return;

	const struct frame *awaiter =
		catalog_frame(catalog, wait_site_in(catalog, cells[TASK_AWAITED_BY].number));
	auto_free char *place = describe_line(catalog, awaiter);

	buffer_text(lines, "awaited by ");
	text_append_printable(lines, frame_name(catalog, awaiter));
	add_remark(lines, place ? " at " : "", place ?: "");
}

static const struct section sections[] = {
	{"threads", "Threads", thread_columns, fill_threads, 50, AS_TRACEBACKS,
	 .thin = drop_idle_threads, .describe_row = describe_threads},
	{"tasks", "Tasks", task_columns, fill_tasks, 50, AS_TRACEBACKS, .is_main = true,
	 .thin = merge_labels, .describe_row = describe_tasks},
	{0},
};

static u64 count_tasks(const struct results *results)
{
	u64 count = 0;

	vec_for_each(task, &dump_of(results)->tasks)
		add_to(&count, task->count);
	return count;
}

static void list_facts(const struct results *results, struct feature_facts *facts)
{
	if (run_has(&results->run, &dump_feature))
		ADD_FACTS(&facts->totals, number_field("threads", dump_of(results)->threads.count),
			  number_field("tasks", count_tasks(results)));
}

static void list_remarks(const struct results *results, struct remarks *remarks)
{
	u64 threads = dump_of(results)->threads.count, tasks = count_tasks(results), idle = 0;
	auto_vec struct id_list names = {0};
	auto_buffer struct buffer text = {0};

	buffer_format(&remarks->totals, "%s thread%s and %s task%s at %s\n",
		      format_count(threads).text, plural(threads), format_count(tasks).text,
		      plural(tasks), format_utc(results->run.end_time).text);
	vec_for_each(thread, &dump_of(results)->threads) {
		if (is_idle(results, thread)) {
			idle++;
			add_name(&names, results->tasks.threads.items[thread->thread].name);
		}
	}
	if (!idle)
		return;
	list_names(&text, &results->catalog, &names);
	buffer_format(&remarks->totals, "%s of the threads %s idle: ", format_count(idle).text,
		      idle == 1 ? "is" : "are");
	add_remark(&remarks->totals, "", buffer_string(&text));
}

const struct summarizer dump_summarizer = {
	.sections = sections,
	.option = "'profbpf dump'",
	.stands_alone = true,
	.list_facts = list_facts,
	.list_remarks = list_remarks,
	.shares_losses_of = &awaits_feature,
};
