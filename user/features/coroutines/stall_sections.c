/* The sections of the summary on the runs that stall a thread. */
#include "base/text.h"
#include "features/calls/calls.h"
#include "features/coroutines/coroutines.h"
#include "model/language.h"
#include "model/own_code.h"

/* The innermost of the program's own frames within the coroutine, or NULL. */
static const struct frame *own_frame_of(const struct catalog *catalog, u32 stack, u32 location)
{
	const char *coroutine = frame_name(catalog, catalog_frame(catalog, location));
	const struct frame *own = NULL;

	for (; stack; stack = catalog_stack(catalog, stack).caller) {
		const struct frame *frame = innermost_frame_of(catalog, stack);

		own = own ?: is_own_frame(catalog, frame) ? frame : NULL;
		if (is_body_of(frame_name(catalog, frame), coroutine))
			return own;
	}
	return NULL;
}

/* All users of a library wait in the same line of it, so its caller is the better answer. */
static const struct frame *culprit_of(const struct catalog *catalog, u32 stack, u32 location)
{
	const struct frame *own = own_frame_of(catalog, stack, location);

	if (!strcmp(frame_name(catalog, innermost_frame_of(catalog, stack)), STALL_FOR_CPU))
		return innermost_frame_of(catalog, stack);
	while (stack && is_standard_frame(catalog, innermost_frame_of(catalog, stack)))
		stack = catalog_stack(catalog, stack).caller;
	return own ?: innermost_frame_of(catalog, interpreted_caller(catalog, stack));
}

/* Where a framework entered the program's own code; or else the coroutine itself, if it is that. */
static const char *handler_of(struct table *table, const struct catalog *catalog, u32 stack,
			      u32 location)
{
	const struct frame *coroutine = catalog_frame(catalog, location);
	u32 entry = own_entry(catalog, stack), body = stack;

	while (body && !is_body_of(frame_name(catalog, innermost_frame_of(catalog, body)),
				   frame_name(catalog, coroutine)))
		body = catalog_stack(catalog, body).caller;
	if (!entry || catalog_stack(catalog, entry).depth <= catalog_stack(catalog, body).depth)
		return is_own_frame(catalog, coroutine) ? frame_name(catalog, coroutine) : NULL;

	const char *name = frame_name(catalog, innermost_frame_of(catalog, entry));
	auto_free char *function = xstrndup(
		name, strstr(name, "::{") ? (size_t)(strstr(name, "::{") - name) : strlen(name));

	return table_add_text(table, function);
}

static const struct column place_columns[] = {
	{"function", NULL, COLUMN_TEXT},
	{"file", NULL, COLUMN_TEXT},
	{"line", NULL, COLUMN_ID},
	{"handler", NULL, COLUMN_TEXT},
	{0},
};

void set_place(union cell *cells, const struct catalog *catalog, const struct frame *frame)
{
	cells[0].text = catalog_string_or_null(catalog, frame->name);
	set_source_cells(cells + 1, catalog, frame);
}

/* A stall has the columns of a slow call, and then where its time went. */
void fill_stalls(const struct summary *summary, struct table *table)
{
	const struct catalog *catalog = &summary->results->catalog;

	table_add_columns(table, place_columns);
	fill_slowest(summary, table, EVENT_STALL);
	for (size_t row = 0; row < table_rows(table); row++) {
		union cell *cells = table_row(table, row);
		const struct event *event = cells[ROW_DETAILS].event;
		struct stack whole = catalog_stack(catalog, event->stack);
		u32 stack = event->kind == EVENT_STALL ? whole.caller : 0;

		cells[ROW_STACK].number = stack ?: UNKNOWN_NUMBER;
		set_place(cells + EVENT_COLUMN_COUNT, catalog,
			  culprit_of(catalog, stack, whole.frame));
		cells[table_column(table, "handler")].text =
			handler_of(table, catalog, stack, whole.frame);
	}
}

enum {
	CAUSE_FUNCTION,
	CAUSE_FILE,
	CAUSE_LINE,
	CAUSE_HANDLER,
	CAUSE_COROUTINE,
	CAUSE_STALLS,
	CAUSE_TOTAL,
	CAUSE_MAX,
	CAUSE_STACK,
};

const struct column stall_cause_columns[] = {
	[CAUSE_FUNCTION] = {"function", "MOSTLY IN", COLUMN_TEXT},
	[CAUSE_FILE] = {"file", NULL, COLUMN_TEXT},
	[CAUSE_LINE] = {"line", "LINE", COLUMN_ID},
	[CAUSE_HANDLER] = {"handler", "HANDLER", COLUMN_TEXT},
	[CAUSE_COROUTINE] = {"name", "COROUTINE", COLUMN_TEXT},
	[CAUSE_STALLS] = {"stalls", "STALLS", COLUMN_COUNT},
	[CAUSE_TOTAL] = {"total_ns", "TOTAL", COLUMN_DURATION},
	[CAUSE_MAX] = {"max_ns", "LONGEST", COLUMN_DURATION},
	[CAUSE_STACK] = {"stack", NULL, COLUMN_FRAMES},
	{0},
};

static bool is_blocked(const struct catalog *catalog, u32 stack)
{
	for (; stack && innermost_frame_of(catalog, stack)->flags & FRAME_KERNEL;
	     stack = catalog_stack(catalog, stack).caller)
		if (is_listed("schedule,io_schedule",
			      frame_name(catalog, innermost_frame_of(catalog, stack))))
			return true;
	return false;
}

static int compare_totals(const void *left, const void *right)
{
	const struct stall_sum *a = left, *b = right;

	return COMPARE(b->total_ns, a->total_ns) ?: COMPARE(b->max_ns, a->max_ns);
}

void fill_stall_causes(const struct summary *summary, struct table *table)
{
	const struct results *results = summary->results;
	const struct catalog *catalog = &results->catalog;
	auto_vec VEC(struct stall_sum) sums = {0};

	vec_for_each(sum, &coroutines_of(results)->stalls.sums)
		if (sum->count)
			vec_push(&sums, *sum);
	/* So that each row shows the line and the stack that took most of its time. */
	vec_sort(&sums, compare_totals);
	vec_for_each(sum, &sums) {
		const struct frame *culprit = culprit_of(catalog, sum->stack, sum->location),
				   *coroutine = catalog_frame(catalog, sum->location);
		const char *handler = handler_of(table, catalog, sum->stack, sum->location);
		/* In which line of a computation the samples fall is chance. */
		const u64 key[] = {(uintptr_t)handler, coroutine->name, culprit->name,
				   culprit->file,
				   is_blocked(catalog, sum->stack) ? culprit->line : 0};
		union cell *cells = table_row_for(table, key, sizeof(key));

		if (!cells[CAUSE_STALLS].number) {
			set_place(cells + CAUSE_FUNCTION, catalog, culprit);
			cells[CAUSE_HANDLER].text = handler;
			cells[CAUSE_COROUTINE].text = frame_name(catalog, coroutine);
			cells[CAUSE_STACK].number = sum->stack ?: UNKNOWN_NUMBER;
		}
		cell_add(&cells[CAUSE_STALLS], sum->count);
		cell_add(&cells[CAUSE_TOTAL], sum->total_ns);
		cells[CAUSE_MAX].number = max_u64(cells[CAUSE_MAX].number, sum->max_ns);
	}
	table->columns[CAUSE_HANDLER].heading = NULL;
	for (size_t row = 0; row < table_rows(table); row++) {
		const union cell *cells = table_row(table, row);

		if (cells[CAUSE_HANDLER].text &&
		    cells[CAUSE_HANDLER].text != cells[CAUSE_COROUTINE].text)
			table->columns[CAUSE_HANDLER] = stall_cause_columns[CAUSE_HANDLER];
	}
	table_sort(table, CAUSE_TOTAL);
}
