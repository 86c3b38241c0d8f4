/* Events as rows, written as they come. What an event refers to is written on its first use. */
#include "output/export.h"
#include "analysis/lower_bounds.h"
#include "base/units.h"
#include "features/coroutines/stall_sections.h"
#include "model/place.h"
#include "output/sqlite/schema.h"
#include "output/sqlite/scratch.h"
#include "output/stream/fields.h"

enum sql_table {
	RUN,
	MODULES,
	FRAMES,
	STACKS,
	PROCESSES,
	THREADS,
	LABELS,
	EVENTS,
	CALLS,
	BLOCKS,
	STALL_CAUSES,
	TABLE_COUNT
};

#define TWELVE_VALUES ", ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?"

static const char *const insert_statements[TABLE_COUNT] = {
	[RUN] = ("INSERT INTO run VALUES (?, ?, ?, ?, ?, ?" TWELVE_VALUES ")"),
	[MODULES] = "INSERT INTO modules VALUES (?, ?, ?, ?)",
	[FRAMES] = "INSERT INTO frames VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
	[STACKS] = "INSERT INTO stacks VALUES (?, ?, ?, ?)",
	[PROCESSES] = "INSERT INTO processes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
	[THREADS] = "INSERT INTO threads VALUES (?, ?, ?, ?)",
	[LABELS] = "INSERT INTO labels VALUES (?, ?, ?)",
	[EVENTS] = "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
	[CALLS] = ("INSERT INTO calls VALUES (NULL" TWELVE_VALUES TWELVE_VALUES TWELVE_VALUES ")"),
	[BLOCKS] = ("INSERT INTO blocks VALUES (NULL" TWELVE_VALUES ", ?, ?, ?, ?, ?, ?, ?)"),
	[STALL_CAUSES] = "INSERT INTO stall_causes VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
};

struct sqlite_export {
	struct sink sink;
	struct output_file *file;
	struct results *results;
	sqlite3 *database;
	sqlite3_stmt *inserts[TABLE_COUNT];
	struct call_fields fields;
	struct map written; /* by (table, ID) */
	int failure;	    /* SQLite's code for the first one */
};

/* A zeroed one is NULL. */
struct sql_value {
	const char *text;
	bool is_number;
	i64 number;
	const double *real;
};

static struct sql_value number(u64 value)
{
	return (struct sql_value){.is_number = true, .number = (i64)min_u64(value, INT64_MAX)};
}

static struct sql_value number_if(bool is_known, u64 value)
{
	return is_known ? number(value) : (struct sql_value){0};
}

static struct sql_value nonzero(u64 value)
{
	return number_if(value, value);
}

static struct sql_value text(const char *value)
{
	return (struct sql_value){.text = value};
}

static struct sql_value string(const struct sqlite_export *export, u32 id)
{
	return text(id ? catalog_string(&export->results->catalog, id) : NULL);
}

static void check(struct sqlite_export *export, int result)
{
	if (!export->failure && result != SQLITE_DONE)
		export->failure = result;
}

static int bind_value(sqlite3_stmt *statement, int place, const struct sql_value *value)
{
	if (value->real)
		return sqlite3_bind_double(statement, place, *value->real);
	return value->is_number
		       ? sqlite3_bind_int64(statement, place, value->number)
		       : sqlite3_bind_text(statement, place, value->text, -1, SQLITE_STATIC);
}

static void insert_row(struct sqlite_export *export, enum sql_table table,
		       const struct sql_value *values, size_t count)
{
	sqlite3_stmt *statement = export->inserts[table];

	if (export->failure)
		return;
	for (int i = 0; i < (int)count; i++)
		check(export, bind_value(statement, i + 1, &values[i]));
	check(export, sqlite3_step(statement));
	sqlite3_reset(statement);
}

#define INSERT(export, table, ...)                                 \
	do {                                                       \
		const struct sql_value row_[] = {__VA_ARGS__};     \
		insert_row(export, table, row_, ARRAY_SIZE(row_)); \
	} while (0)

static bool is_first_use(struct sqlite_export *export, enum sql_table table, u32 id)
{
	if (map_get(&export->written, pair_key(table, id)))
		return false;
	map_put(&export->written, pair_key(table, id), true);
	return true;
}

static void write_frame(struct sqlite_export *export, u32 id)
{
	const struct catalog *catalog = &export->results->catalog;
	const struct frame *frame = catalog_frame(catalog, id);
	const struct module *module = catalog_module(catalog, frame->module);
	/*
	 * SQLite's integers are signed, so the kernel's addresses keep their bits but not their
	 * sign.
	 */
	struct sql_value address = {.is_number = frame->address, .number = (i64)frame->address};

	if (!is_first_use(export, FRAMES, id))
		return;
	if (frame->module && is_first_use(export, MODULES, frame->module))
		INSERT(export, MODULES, number(frame->module), string(export, module->name),
		       string(export, module->path), string(export, module->build_id));
	INSERT(export, FRAMES, number(id), text(frame_name(catalog, frame)), nonzero(frame->module),
	       address, string(export, frame->file), nonzero(frame->line),
	       number(!!(frame->flags & FRAME_KERNEL)), number(!!(frame->flags & FRAME_INLINED)));
}

/* The empty stack gets a row too, with the unknown frame, so that no join drops a sample. */
static void write_stack(struct sqlite_export *export, u32 id)
{
	while (is_first_use(export, STACKS, id)) {
		struct stack stack = catalog_stack(&export->results->catalog, id);

		write_frame(export, stack.frame);
		INSERT(export, STACKS, number(id), nonzero(stack.caller), number(stack.frame),
		       number(stack.depth ?: 1));
		id = stack.caller ?: id;
	}
}

static struct sql_value place(const struct sqlite_export *export,
			      const struct task_process *process, enum place_key key)
{
	return text(place_text(&export->results->catalog, process->place, key));
}

static void write_thread(struct sqlite_export *export, u32 id)
{
	const struct task_thread *thread = &export->results->tasks.threads.items[id];
	const struct task_process *process = tasks_process_of(&export->results->tasks, id);

	if (!is_first_use(export, THREADS, id))
		return;
	if (is_first_use(export, PROCESSES, thread->process))
		INSERT(export, PROCESSES, number(thread->process), nonzero(process->pid),
		       string(export, process->name), nonzero(process->start_time),
		       place(export, process, PLACE_CONTAINER),
		       place(export, process, PLACE_CONTAINER_ID),
		       place(export, process, PLACE_POD), place(export, process, PLACE_NAMESPACE),
		       place(export, process, PLACE_UNIT), place(export, process, PLACE_CGROUP));
	INSERT(export, THREADS, number(id), number(thread->process), nonzero(thread->tid),
	       string(export, thread->name));
}

static void write_labels(struct sqlite_export *export, u32 id)
{
	const struct catalog *catalog = &export->results->catalog;
	size_t count;
	const struct label_pair *pairs = catalog_labels(catalog, id, &count);

	if (!count || !is_first_use(export, LABELS, id))
		return;
	for (size_t i = 0; i < count; i++)
		INSERT(export, LABELS, number(id), text(catalog_string(catalog, pairs[i].key)),
		       text(catalog_string(catalog, pairs[i].value)));
}

static void write_sample(struct sqlite_export *export, const struct event *sample)
{
	u32 thread = tasks_thread_of(&export->results->tasks, sample);
	enum stack_end end = sample_stack_end(sample);
	/* An imported sum has no moment or CPU of its own. */
	bool is_single = !export->results->run.lacks_timeline || end != STACK_END_UNKNOWN;
	bool is_wait = sample->kind == EVENT_WAIT;

	write_thread(export, thread);
	write_stack(export, sample->stack);
	write_labels(export, sample->labels);
	INSERT(export, EVENTS, number_if(is_single, sample->time),
	       text(event_kind_key(sample->kind)), number_if(is_single && !is_wait, sample->cpu),
	       nonzero(sample->pid), nonzero(sample->tid), number(thread), number(sample->stack),
	       nonzero(sample->labels), number(sample_count(sample)),
	       nonzero(is_wait ? 0 : sample->value), text(stack_end_name(end)->key),
	       number_if(is_wait, sample->value),
	       text(is_wait ? wait_kind_name(wait_kind_of(sample))->key : NULL),
	       string(export, sample->text));
}

static struct sql_value value_of(const struct field *field)
{
	if (field->type == FIELD_REAL)
		return (struct sql_value){.real = &field->real};
	if (field->type == FIELD_INTEGER)
		return (struct sql_value){.is_number = true, .number = field->integer};
	return text(field->type ? field->text : NULL);
}

static void write_call(struct sqlite_export *export, const struct event *call)
{
	const struct frame *frame = innermost_frame_of(&export->results->catalog, call->stack);
	u32 thread = tasks_thread_of(&export->results->tasks, call);
	struct call_fields *fields = &export->fields;

	write_thread(export, thread);
	write_stack(export, call->stack);
	write_labels(export, call->labels);
	list_call_fields(fields, &export->results->catalog, call, ALL_COUNTERS);

	const struct sql_value more[] = {
		number_if(event_has_duration(call), self_time_of(call, &fields->details)),
		string(export, frame->file),
		nonzero(frame->line),
		number(thread),
		number(call->stack),
		nonzero(call->labels)};
	struct sql_value row[MAX_CALL_FIELDS + ARRAY_SIZE(more)];

	for (size_t i = 0; i < fields->count; i++)
		row[i] = value_of(&fields->list[i]);
	memcpy(row + fields->count, more, sizeof(more));
	insert_row(export, CALLS, row, fields->count + ARRAY_SIZE(more));
}

static void write_coroutine_event(struct sqlite_export *export, const struct event *event)
{
	const struct sql_value null = {0};
	u32 thread = tasks_thread_of(&export->results->tasks, event);
	bool is_census = event->kind == EVENT_CENSUS;

	write_thread(export, thread);
	write_stack(export, event->stack);
	write_labels(export, event->labels);
	INSERT(export, EVENTS, number(event->time), text(event_kind_key(event->kind)), null,
	       nonzero(event->pid), nonzero(event->tid), number(thread), number(event->stack),
	       nonzero(event->labels), number(is_census ? event->value : sample_count(event)), null,
	       string(export, event->text), number_if(!is_census, event->value),
	       text(event->kind == EVENT_COROUTINE ? life_event_key(life_event_of(event)) : NULL),
	       null);
}

static void write_block(struct sqlite_export *export, const struct event *event)
{
	u32 thread = tasks_thread_of(&export->results->tasks, event), flags = event->flags;
	bool is_free = event->kind == EVENT_FREE;
	bool is_known = !is_free || free_cause_of(event) != FREED_UNKNOWN;

	write_thread(export, thread);
	write_stack(export, event->stack);
	write_labels(export, event->labels);
	INSERT(export, BLOCKS, number(event->time), text(event_kind_key(event->kind)),
	       number(event->pid), number(event->tid), nonzero(event->address),
	       number_if(is_known, block_size(event)), number(block_count(event)),
	       number_if(is_known, event->value), text(memory_space_key(space_of(flags))),
	       text(heap_method_name(method_of(flags))->key), string(export, event->text),
	       number_if(knows_type_traits(flags), !!(flags & BLOCK_IS_ARRAY)),
	       number_if(knows_type_traits(flags), !!(flags & BLOCK_HAS_POINTERS)),
	       text(is_free ? free_cause_key(free_cause_of(event)) : NULL),
	       number_if(is_free && is_known, event->age),
	       nonzero(block_detail(event, DETAIL_GC_CYCLES)), number(thread),
	       nonzero(event->stack), nonzero(event->labels));
}

static void write_other_event(struct sqlite_export *export, const struct event *event)
{
	const struct sql_value null = {0};
	bool is_loss = event->kind == EVENT_LOSS;
	u32 text_id = event->kind == EVENT_TAKEN_OFF
			      ? innermost_frame_of(&export->results->catalog, event->stack)->name
			      : event->text;
	struct sql_value duration =
		event->kind == EVENT_GAP
			? number(event->count)
			: number_if(event->kind == EVENT_IDLE || event->kind == EVENT_PROBE_COST ||
					    event->kind == EVENT_GC,
				    event->value);

	INSERT(export, EVENTS, nonzero(event->time), text(event_kind_key(event->kind)), null,
	       nonzero(event->pid), nonzero(event->tid), null, null, null,
	       number_if(is_loss, event->value), null,
	       is_loss ? text(loss_cause_name(loss_cause_of(event))->key) : string(export, text_id),
	       duration,
	       text(event->kind != EVENT_GC	 ? NULL
		    : event->flags & GC_IS_PAUSE ? "pause"
						 : "cycle"),
	       null);
}

static void write_run(struct sqlite_export *export)
{
	const struct results *results = export->results;
	const struct run *run = &results->run;
	const u64 *ends = results->quality.stack_ends;
	struct weight total = results->cpu.total;
	struct label start = format_utc(run->start_time);
	auto_free char *lower_bounds = join_lower_bounds(results);
	u64 duration = run_duration(run);
	double scale = run_scale(run);

	INSERT(export, RUN, text(run->start_time ? start.text : NULL), nonzero(run->start_time),
	       nonzero(duration), nonzero(run->frequency_hz), number(total.count),
	       number_if(!ends[STACK_END_UNKNOWN], ends[STACK_COMPLETE]),
	       number_if(results_know_cpu_time(results), total.amount),
	       number(results_lost(results)), number(run->damaged_batches), number(run->truncated),
	       number(run->is_command), string(export, run->target), string(export, run->host),
	       string(export, run->kernel), string(export, run->sampler), text(lower_bounds),
	       number_if(duration, duration - min_u64(duration, run->rested_ns)), {.real = &scale});
}

static struct sql_value known(union cell cell)
{
	return number_if(cell.number != UNKNOWN_NUMBER, cell.number);
}

static void write_stall_causes(struct sqlite_export *export)
{
	struct table causes;

	list_stall_causes(export->results, &causes);
	for (size_t row = 0; row < table_rows(&causes); row++) {
		const union cell *cells = table_row(&causes, row);

		if (cells[CAUSE_STACK].number != UNKNOWN_NUMBER)
			write_stack(export, cells[CAUSE_STACK].number);
		INSERT(export, STALL_CAUSES, text(cells[CAUSE_FUNCTION].text),
		       text(cells[CAUSE_FILE].text), known(cells[CAUSE_LINE]),
		       text(cells[CAUSE_COROUTINE].text), known(cells[CAUSE_STALLS]),
		       known(cells[CAUSE_TOTAL]), known(cells[CAUSE_MAX]),
		       known(cells[CAUSE_STACK]));
	}
	table_deinit(&causes);
}

static void execute(struct sqlite_export *export, const char *sql)
{
	if (!export->failure)
		check(export, sqlite3_exec(export->database, sql, NULL, NULL, NULL));
}

static bool is_sound(const struct sqlite_export *export, struct error *error)
{
	return !export->failure ||
	       error_set(error,
			 "cannot write %s, which is first built in a temporary file: %s; set "
			 "TMPDIR to a directory with room",
			 output_file_path(export->file), sqlite3_errstr(export->failure));
}

static bool take(struct sink *sink, const struct event *event, struct error *error)
{
	struct sqlite_export *export = container_of(sink, struct sqlite_export, sink);

	if (event_has_stack(event))
		write_sample(export, event);
	else if (results_list(export->results, event))
		write_call(export, event);
	else if (event_is_of_block(event))
		write_block(export, event);
	else if (!event_is_traced(event) && event_is_of_coroutine(event))
		write_coroutine_event(export, event);
	else if (!event_is_traced(event))
		write_other_event(export, event);
	return is_sound(export, error);
}

static bool finish(struct sink *sink, struct error *error)
{
	struct sqlite_export *export = container_of(sink, struct sqlite_export, sink);

	write_run(export);
	write_stall_causes(export);
	execute(export, "COMMIT");
	if (!export->failure)
		check(export,
		      scratch_database_copy(export->database, output_file_stream(export->file)));
	return is_sound(export, error) && output_file_finish(export->file, error);
}

static void destroy(struct sink *sink)
{
	struct sqlite_export *export = container_of(sink, struct sqlite_export, sink);

	for (enum sql_table table = 0; table < TABLE_COUNT; table++)
		sqlite3_finalize(export->inserts[table]);
	sqlite3_close(export->database);
	map_deinit(&export->written);
	call_fields_deinit(&export->fields);
	free(export);
}

struct sink *create_sqlite_export(const struct export_request *request)
{
	struct sqlite_export *export = NEW(struct sqlite_export);

	export->sink = (struct sink){.take = take, .finish = finish, .destroy = destroy};
	export->file = request->file;
	export->results = request->results;
	check(export, scratch_database_open(&export->database));
	/* A database that fails is thrown away whole, so it needs no journal. */
	execute(export, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN");
	execute(export, sqlite_schema);
	for (enum sql_table table = 0; table < TABLE_COUNT && !export->failure; table++)
		check(export, sqlite3_prepare_v2(export->database, insert_statements[table], -1,
						 &export->inserts[table], NULL));
	return &export->sink;
}
