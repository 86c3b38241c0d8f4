/* Events as rows, written as they come. What an event refers to is written on its first use. */
#include "analysis/lower_bounds.h"
#include "model/event_fields.h"
#include "model/feature.h"
#include "model/place.h"
#include "output/format.h"
#include "output/sqlite/database.h"

/* Each has a statement of its own, as has each kind of event after them. */
enum row_type { RUN, MODULES, FRAMES, STACKS, PROCESSES, THREADS, LABELS, SECTION, FIRST_EVENT };

struct sqlite_export {
	struct sink sink;
	struct output_file *file;
	struct results *results;
	sqlite3 *database;
	sqlite3_stmt *inserts[FIRST_EVENT + EVENT_KIND_LIMIT];
	struct fields fields;
	struct map written; /* by (row type, ID) */
	int failure;	    /* SQLite's code for the first one */
};

static void check(struct sqlite_export *export, int result)
{
	if (!export->failure && result != SQLITE_DONE)
		export->failure = result;
}

static int bind_field(sqlite3_stmt *statement, int place, const struct field *field)
{
	switch (field->type) {
	case FIELD_UNKNOWN:
		return sqlite3_bind_null(statement, place);
	case FIELD_INTEGER:
		return sqlite3_bind_int64(statement, place, field->integer);
	case FIELD_REAL:
		return sqlite3_bind_double(statement, place, field->real);
	case FIELD_TEXT:
		return sqlite3_bind_text(statement, place, field->text, -1, SQLITE_STATIC);
	default:
		return sqlite3_bind_int64(statement, place, (i64)min_u64(field->number, INT64_MAX));
	}
}

static int prepare_insert(struct sqlite_export *export, const char *table, sqlite3_stmt **statement)
{
	auto_buffer struct buffer sql = {0};

	buffer_format(&sql, "INSERT INTO %s ", table);
	for (size_t i = 0; i < export->fields.count; i++)
		buffer_format(&sql, "%s%s", i ? ", " : "(", export->fields.list[i].key);
	for (size_t i = 0; i < export->fields.count; i++)
		buffer_text(&sql, i ? ", ?" : ") VALUES (?");
	buffer_text(&sql, ")");
	return sqlite3_prepare_v2(export->database, buffer_string(&sql), -1, statement, NULL);
}

/* Inserts the fields, and clears them. All rows of a type have the same keys. */
static void insert_row(struct sqlite_export *export, enum row_type type, const char *table)
{
	sqlite3_stmt **statement = &export->inserts[type];

	if (!export->failure && !*statement)
		check(export, prepare_insert(export, table, statement));
	for (int i = 0; i < (int)export->fields.count && !export->failure; i++)
		check(export, bind_field(*statement, i + 1, &export->fields.list[i]));
	if (!export->failure)
		check(export, sqlite3_step(*statement));
	sqlite3_reset(*statement);
	fields_clear(&export->fields);
}

static bool is_first_use(struct sqlite_export *export, enum row_type type, u32 id)
{
	if (map_get(&export->written, pair_key(type, id)))
		return false;
	map_put(&export->written, pair_key(type, id), true);
	return true;
}

static void write_frame(struct sqlite_export *export, u32 id)
{
	struct fields *row = &export->fields;
	const struct frame *frame = catalog_frame(row->catalog, id);
	const struct module *module = catalog_module(row->catalog, frame->module);

	if (!is_first_use(export, FRAMES, id))
		return;
	if (frame->module && is_first_use(export, MODULES, frame->module)) {
		ADD_FIELDS(row, number_field("id", frame->module),
			   string_field(row, "name", module->name),
			   string_field(row, "path", module->path),
			   string_field(row, "build_id", module->build_id));
		insert_row(export, MODULES, "modules");
	}
	/* SQLite's integers are signed, so kernel addresses keep their bits but are negative. */
	ADD_FIELDS(row, number_field("id", id),
		   text_field("function", frame_name(row->catalog, frame)),
		   nonzero_field("module_id", frame->module),
		   typed_field("address", FIELD_INTEGER, frame->address),
		   string_field(row, "file", frame->file), nonzero_field("line", frame->line),
		   flag_field("is_kernel", frame->flags & FRAME_KERNEL),
		   flag_field("is_inlined", frame->flags & FRAME_INLINED));
	insert_row(export, FRAMES, "frames");
}

/* The empty stack gets a row too, with the unknown frame, so that no join drops a sample. */
static void write_stack(struct sqlite_export *export, u32 id)
{
	while (is_first_use(export, STACKS, id)) {
		struct stack stack = catalog_stack(&export->results->catalog, id);

		write_frame(export, stack.frame);
		ADD_FIELDS(&export->fields, number_field("id", id),
			   nonzero_field("caller_id", stack.caller),
			   number_field("frame_id", stack.frame),
			   number_field("depth", stack.depth ?: 1));
		insert_row(export, STACKS, "stacks");
		id = stack.caller ?: id;
	}
}

static void write_thread(struct sqlite_export *export, u32 id)
{
	const struct task_thread *thread = &export->results->tasks.threads.items[id];
	const struct task_process *process = tasks_process_of(&export->results->tasks, id);
	struct fields *row = &export->fields;

	if (!is_first_use(export, THREADS, id))
		return;
	if (is_first_use(export, PROCESSES, thread->process)) {
		ADD_FIELDS(row, number_field("id", thread->process),
			   nonzero_field("pid", process->pid),
			   string_field(row, "comm", process->name),
			   nonzero_field("first_seen_ns", process->start_time));
		for (enum place_key key = 0; key < PLACE_KEY_LIMIT; key++)
			ADD_FIELDS(row, text_field(place_key_names[key],
						   place_text(row->catalog, process->place, key)));
		insert_row(export, PROCESSES, "processes");
	}
	ADD_FIELDS(row, number_field("id", id), number_field("process_id", thread->process),
		   nonzero_field("tid", thread->tid), string_field(row, "name", thread->name));
	insert_row(export, THREADS, "threads");
}

static void write_labels(struct sqlite_export *export, u32 id)
{
	const struct catalog *catalog = &export->results->catalog;
	size_t count;
	const struct label_pair *pairs = catalog_labels(catalog, id, &count);

	if (!count || !is_first_use(export, LABELS, id))
		return;
	for (size_t i = 0; i < count; i++) {
		ADD_FIELDS(&export->fields, number_field("label_set_id", id),
			   text_field("key", catalog_string(catalog, pairs[i].key)),
			   text_field("value", catalog_string(catalog, pairs[i].value)));
		insert_row(export, LABELS, "labels");
	}
}

static void write_event(struct sqlite_export *export, const struct event *event)
{
	const struct event_fields *type = event_fields_of(event->kind);

	if (is_written_with_stack(event)) {
		u32 thread = tasks_thread_of(&export->results->tasks, event);

		write_thread(export, thread);
		write_stack(export, event->stack);
		write_labels(export, event->labels);
		ADD_FIELDS(&export->fields, number_field("thread_id", thread),
			   nonzero_field("label_set_id", event->labels));
	}
	type->row(&export->fields, event);
	insert_row(export, FIRST_EVENT + event->kind, type->table ?: "events");
}

static void write_run(struct sqlite_export *export)
{
	static const char *const keys[] = {
		"start_time", "frequency_hz", "samples",	 "complete_stacks",
		"cpu_ns",     "lost_events",  "damaged_batches", "truncated",
		"target",     "host",	      "kernel",		 "event"};
	const struct run *run = &export->results->run;
	auto_free char *lower_bounds = join_lower_bounds(export->results);
	u64 duration = run_duration(run), sampled = duration - min_u64(duration, run->unsampled_ns);
	struct facts facts;

	facts_init(&facts, export->results);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		ADD_FIELDS(&export->fields, find_fact(&facts, keys[i]));
	ADD_FIELDS(
		&export->fields, nonzero_field("start_ns", run->start_time),
		nonzero_field("duration_ns", duration), flag_field("is_command", run->is_command),
		text_field("lower_bounds", lower_bounds),
		known_field("sampled_ns", sampled, duration), real_field("scale", run_scale(run)));
	insert_row(export, RUN, "run");
	facts_deinit(&facts);
}

static void write_section_row(struct sqlite_export *export, const char *name,
			      const struct table *table, const union cell *cells)
{
	for (size_t i = 0; i < table->width; i++)
		if (table->columns[i].type == COLUMN_FRAMES && cells[i].number != UNKNOWN_NUMBER)
			write_stack(export, cells[i].number);
	for (size_t i = 0; i < table->width; i++) {
		const struct column *column = &table->columns[i];
		const char *key = column->type == COLUMN_FRAMES ? "stack_id" : column->key;

		if (sqlite3_table_column_metadata(export->database, NULL, name, key, NULL, NULL,
						  NULL, NULL, NULL) != SQLITE_OK)
			continue;
		ADD_FIELDS(&export->fields,
			   column->type == COLUMN_TEXT
				   ? text_field(key, cells[i].text)
				   : known_field(key, cells[i].number,
						 cells[i].number != UNKNOWN_NUMBER));
	}
	insert_row(export, SECTION, name);
}

static void write_section(struct sqlite_export *export, const char *name)
{
	struct table table;

	section_table(export->results, find_section(name), &table);
	for (size_t row = 0; row < table_rows(&table); row++)
		write_section_row(export, name, &table, table_row(&table, row));
	table_deinit(&table);
	sqlite3_finalize(export->inserts[SECTION]);
	export->inserts[SECTION] = NULL;
}

static bool check_failure(const struct sqlite_export *export, struct error *error)
{
	return !export->failure ||
	       error_set(error,
			 "cannot write %s, which is first built in a temporary file: %s; set "
			 "TMPDIR to a directory with room",
			 export->file->path, sqlite3_errstr(export->failure));
}

static bool take(struct sink *sink, const struct event *event, struct error *error)
{
	struct sqlite_export *export = container_of(sink, struct sqlite_export, sink);

	if (!event_is(event, IS_TRACED) || results_list(export->results, event))
		write_event(export, event);
	return check_failure(export, error);
}

static bool finish(struct sink *sink, struct error *error)
{
	struct sqlite_export *export = container_of(sink, struct sqlite_export, sink);

	write_run(export);
	for_each_feature(feature)
		for (const struct sql_definition *sql = feature->sql; sql && sql->position; sql++)
			if (sql->section)
				write_section(export, sql->section);
	if (!export->failure)
		check(export, scratch_database_copy(export->database, export->file->stream));
	return check_failure(export, error) && output_file_finish(export->file, error);
}

static void destroy(struct sink *sink)
{
	struct sqlite_export *export = container_of(sink, struct sqlite_export, sink);

	for (size_t i = 0; i < ARRAY_SIZE(export->inserts); i++)
		sqlite3_finalize(export->inserts[i]);
	sqlite3_close(export->database);
	map_deinit(&export->written);
	fields_deinit(&export->fields);
	free(export);
}

static struct sink *create_sqlite_export(const struct export_request *request)
{
	struct sqlite_export *export = NEW(struct sqlite_export);

	*export = (struct sqlite_export){
		{take, NULL, finish, destroy},
		request->file,
		request->results,
		.fields = {&request->results->catalog, &request->results->run}};
	check(export, scratch_database_open(&export->database));
	return &export->sink;
}

const struct output_format sqlite_format = {
	"sqlite", {".sqlite"}, .create_sink = create_sqlite_export, .holds_events = true};
