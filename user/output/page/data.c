#include "output/page/data.h"

#include <resolv.h>

#include "analysis/lower_bounds.h"
#include "base/json.h"
#include "base/text.h"

#define MAX_PANEL_ROWS 20

/* Distinct rows of numbers, packed as varints in the order of their IDs. */
struct packed_table {
	struct interner ids;
	struct buffer rows;
};

struct page_task {
	u32 owner; /* a thread's process */
	u32 id;
	u32 name;
};

/*
 * Only what some sample refers to is numbered and written: a page that was filtered to one process
 * gives away nothing about the others.
 */
struct page_data {
	const struct results *results;
	struct json json;
	struct buffer text;
	bool shows_units, is_coarse;
	struct interner strings;
	struct interner process_keys, thread_keys;
	VEC(struct page_task) processes, threads;
	struct packed_table functions, locations, label_sets, contexts;
	struct map location_of_frame, context_ids; /* to the ID + 1 */
	struct map stack_ids;			   /* by (caller, location); 0 is the root */
	u32 *page_stacks;			   /* by the catalog's; 0 until it is known */
	struct buffer stacks;
};

static u32 add_row(struct packed_table *table, const u32 *row, size_t width)
{
	size_t known = table->ids.entries.count;
	u32 id = interner_add(&table->ids, row, width * sizeof(*row));

	for (size_t i = 0; id == known && i < width; i++)
		buffer_varint(&table->rows, row[i]);
	return id;
}

static void packed_table_deinit(struct packed_table *table)
{
	interner_deinit(&table->ids);
	buffer_deinit(&table->rows);
}

static u32 text_id(struct page_data *data, const char *text)
{
	return interner_add(&data->strings, text, strlen(text));
}

static u32 string_id(struct page_data *data, u32 string)
{
	return text_id(data, catalog_string(&data->results->catalog, string));
}

static u32 location_id(struct page_data *data, u32 frame_id)
{
	u64 found = map_get(&data->location_of_frame, frame_id);

	if (found)
		return found - 1;

	const struct catalog *catalog = &data->results->catalog;
	const struct frame *frame = catalog_frame(catalog, frame_id);
	const u32 function[] = {string_id(data, frame->name),
				string_id(data, catalog_module(catalog, frame->module)->name),
				!!(frame->flags & FRAME_KERNEL)};
	const u32 location[] = {add_row(&data->functions, function, ARRAY_SIZE(function)),
				string_id(data, frame->file), frame->line,
				!!(frame->flags & FRAME_INLINED)};
	u32 id = add_row(&data->locations, location, ARRAY_SIZE(location));

	map_put(&data->location_of_frame, frame_id, id + 1);
	return id;
}

static u32 stack_id(struct page_data *data, u32 stack)
{
	if (data->page_stacks[stack])
		return data->page_stacks[stack];

	struct stack top = catalog_stack(&data->results->catalog, stack);
	u32 caller = top.caller ? stack_id(data, top.caller) : 0;
	u32 location = location_id(data, top.frame);
	u32 id = map_get(&data->stack_ids, pair_key(caller, location));

	if (!id) {
		id = data->stack_ids.count + 1;
		map_put(&data->stack_ids, pair_key(caller, location), id);
		buffer_varint(&data->stacks, id - caller);
		buffer_varint(&data->stacks, location);
	}
	data->page_stacks[stack] = id;
	return id;
}

/* As in the summary, a task that changed its name is listed once, under the last. */
static u32 thread_id(struct page_data *data, u32 index)
{
	const struct task_thread *thread = &data->results->tasks.threads.items[index];
	const struct task_process *process = tasks_process_of(&data->results->tasks, index);
	const u64 key[] = {process->pid, process->start_time, thread->tid};
	u32 owner = interner_add(&data->process_keys, key, 2 * sizeof(*key));
	u32 id = interner_add(&data->thread_keys, key, sizeof(key));

	if (owner == data->processes.count)
		vec_push(&data->processes, {.id = process->pid});
	if (id == data->threads.count)
		vec_push(&data->threads, {.owner = owner, .id = thread->tid});
	if (process->name)
		data->processes.items[owner].name = process->name;
	if (thread->name)
		data->threads.items[id].name = thread->name;
	return id;
}

/* Every process has a unit, so it is worth a label only where they differ. */
static bool has_several_units(const struct results *results)
{
	const struct task_process *first = results->tasks.processes.items;

	vec_for_each(process, &results->tasks.processes)
		if (place_value(&results->catalog, process->place, PLACE_UNIT) !=
		    place_value(&results->catalog, first->place, PLACE_UNIT))
			return true;
	return false;
}

/* A row is the number of pairs, and then each key and value. The process's place is among them. */
static u32 label_set_id(struct page_data *data, const struct profile_entry *entry)
{
	const struct catalog *catalog = &data->results->catalog;
	u32 place = tasks_process_of(&data->results->tasks, entry->thread)->place;
	u32 row[1 + 2 * (MAX_LABELS + PLACE_KEY_LIMIT)];
	size_t count, width = 1;
	const struct label_pair *pairs = catalog_labels(catalog, entry->labels, &count);

	for (size_t i = 0; i < count; i++) {
		row[width++] = string_id(data, pairs[i].key);
		row[width++] = string_id(data, pairs[i].value);
	}
	for (enum place_key key = 0; key < (data->shows_units ? PLACE_CGROUP : PLACE_UNIT); key++) {
		if (!place_value(catalog, place, key))
			continue;
		row[width++] = text_id(data, task_key_names[KEY_PLACE + key]);
		row[width++] = string_id(data, place_value(catalog, place, key));
	}
	row[0] = width / 2;
	return add_row(&data->label_sets, row, width);
}

static u32 context_id(struct page_data *data, const struct profile_entry *entry)
{
	u64 found = map_get(&data->context_ids, pair_key(entry->thread, entry->labels));

	if (found)
		return found - 1;

	const u32 row[] = {thread_id(data, entry->thread), label_set_id(data, entry)};
	u32 id = add_row(&data->contexts, row, ARRAY_SIZE(row));

	map_put(&data->context_ids, pair_key(entry->thread, entry->labels), id + 1);
	return id;
}

/* `key` is NULL for an item of an array. */
static void write_packed(struct page_data *data, const char *key, const struct buffer *packed)
{
	size_t room = packed->size / 3 * 4 + 5;
	auto_free char *text = xmalloc(room);

	b64_ntop(packed->data, packed->size, text, room);
	if (key)
		json_string(&data->json, key);
	json_string(&data->json, text);
}

static void write_text(struct page_data *data, const char *text)
{
	data->text.size = 0;
	text_append_printable(&data->text, text);
	json_string(&data->json, buffer_string(&data->text));
}

static void write_text_member(struct page_data *data, const char *key, u32 string)
{
	json_string(&data->json, key);
	write_text(data, catalog_string(&data->results->catalog, string));
}

static void write_profile(struct page_data *data, const struct timeline *timeline,
			  bool scales_counts)
{
	double scale = run_scale(&data->results->run), count_scale = scales_counts ? scale : 1;
	auto_buffer struct buffer cells = {0};

	for (size_t bucket = 0; bucket < TIMELINE_BUCKETS; bucket++) {
		vec_for_each(entry, &timeline->buckets[bucket].entries) {
			if (!entry->weight.count && !entry->weight.amount)
				continue;
			buffer_varint(&cells, bucket);
			buffer_varint(&cells, context_id(data, entry));
			buffer_varint(&cells, stack_id(data, entry->stack));
			buffer_varint(&cells, scaled_amount(entry->weight.count, count_scale));
			buffer_varint(&cells, scaled_amount(entry->weight.amount, scale));
		}
	}
	write_packed(data, NULL, &cells);
}

static void write_tasks(struct page_data *data, const char *key, const struct page_task *tasks,
			size_t count)
{
	auto_buffer struct buffer rows = {0};

	for (size_t i = 0; i < count; i++) {
		buffer_varint(&rows, tasks[i].owner);
		buffer_varint(&rows, tasks[i].id);
		buffer_varint(&rows, string_id(data, tasks[i].name));
	}
	write_packed(data, key, &rows);
}

static void write_tables(struct page_data *data)
{
	write_tasks(data, "processes", data->processes.items, data->processes.count);
	write_tasks(data, "threads", data->threads.items, data->threads.count);
	write_packed(data, "labelSets", &data->label_sets.rows);
	write_packed(data, "contexts", &data->contexts.rows);
	write_packed(data, "functions", &data->functions.rows);
	write_packed(data, "locations", &data->locations.rows);
	write_packed(data, "stacks", &data->stacks);
	json_begin_array(&data->json, "strings");
	vec_for_each(string, &data->strings.entries)
		write_text(data, string->data);
	json_end_array(&data->json);
}

static void write_type(struct json *json, const struct results *results,
		       const struct weight_type *type)
{
	if (!type->is_time && type->missing(results))
		return;
	json_begin_object(json, NULL);
	json_string_member(json, "key", type->key);
	json_string_member(json, "title", type->title);
	json_string_member(json, "unit", type->unit);
	json_uint_member(json, "profile", weight_type_index(type->counts_of ?: type));
	json_string_member(json, "measure", type->counts_of ? "count" : "amount");
	json_end_object(json);
}

/* What the page can weigh stacks by. It starts with the first. */
static void write_types(struct json *json, const struct results *results)
{
	json_begin_array(json, "types");
	write_type(json, results, results_weight(results));
	for (size_t i = 0; weight_types[i]; i++)
		if (weight_types[i] != results_weight(results))
			write_type(json, results, weight_types[i]);
	write_type(json, results,
		   &(struct weight_type){"samples", "Samples", .unit = "count", .is_time = true,
					 .counts_of = weight_types[0]});
	json_end_array(json);
}

static void write_reason(struct json *json, u64 count, const struct code_name *name)
{
	if (!count)
		return;
	json_begin_object(json, NULL);
	json_uint_member(json, "count", count);
	json_string_member(json, "meaning", name->meaning);
	json_end_object(json);
}

static void write_quality(struct page_data *data)
{
	const struct quality *quality = &data->results->quality;
	struct json *json = &data->json;

	json_uint_member(json, "completeStacks", quality->stack_ends[STACK_COMPLETE]);
	json_uint_member(json, "unjudgedStacks", quality->stack_ends[STACK_END_UNKNOWN]);
	json_uint_member(json, "late", quality->late);
	json_begin_array(json, "incomplete");
	for (enum stack_end end = 0; end < STACK_END_LIMIT; end++)
		if (end != STACK_COMPLETE)
			write_reason(json, quality->stack_ends[end], stack_end_name(end));
	json_end_array(json);
	json_begin_array(json, "lost");
	for (enum loss_cause cause = 0; cause < LOSS_CAUSE_LIMIT; cause++)
		write_reason(json, quality->lost[cause], loss_cause_name(cause));
	json_end_array(json);
	json_begin_array(json, "notes");
	vec_for_each(note, &quality->notes)
		write_text(data, catalog_string(&data->results->catalog, *note));
	if (data->is_coarse)
		write_text(data,
			   "the timeline has wider steps than usual, to stay within --max-memory");
	json_end_array(json);
}

static void write_run(struct page_data *data)
{
	const struct run *run = &data->results->run;
	auto_free char *scaling = describe_idle_intervals(run);
	struct json *json = &data->json;
	struct remarks remarks;
	struct facts facts;

	remarks_init(&remarks, data->results);
	facts_init(&facts, data->results);
	json_begin_object(json, "run");
	json_string_member(json, "version", PROFBPF_VERSION);
	write_text_member(data, "target", run->target);
	write_text_member(data, "host", run->host);
	write_text_member(data, "kernel", run->kernel);
	write_text_member(data, "sampler", run->sampler);
	json_string_member(json, "start", run->start_time ? format_utc(run->start_time).text : "");
	json_uint_member(json, "duration", run_duration(run));
	json_uint_member(json, "frequency", run->frequency_hz);
	json_uint_member(json, "samples", data->results->samples.total.count);
	json_uint_member(json, "cpu", data->results->samples.total.amount);
	json_uint_member(json, "idle", find_fact(&facts, "idle_ns").number);
	json_string_member(json, "figures", buffer_string(&remarks.page_figures));
	json_string_member(json, "totalWarnings", buffer_string(&remarks.page_total_warnings));
	json_string_member(json, "stackWarnings", buffer_string(&remarks.page_stack_warnings));
	json_string_member(json, "remarks", buffer_string(&remarks.page_notes));
	json_string_member(json, "scaling", scaling ?: "");
	json_bool_member(json, "isImported", run->lacks_timeline);
	json_bool_member(json, "truncated", run->truncated);
	json_uint_member(json, "damagedBatches", run->damaged_batches);
	write_quality(data);
	json_end_object(json);
	facts_deinit(&facts);
	remarks_deinit(&remarks);
}

static void write_cell(struct page_data *data, const struct panel *panel, const struct table *table,
		       size_t row, const char *key)
{
	enum column_type type = table->columns[table_column(table, key)].type;
	union cell cell = table_cell(table, row, key);
	auto_buffer struct buffer place = {0};

	if (!strcmp(key, "file")) {
		buffer_text(&place, path_basename(cell.text ?: ""));
		if (table_cell(table, row, "line").number != UNKNOWN_NUMBER)
			buffer_format(&place, ":%" PRIu64, table_cell(table, row, "line").number);
		write_text(data, buffer_string(&place));
	} else if (type == COLUMN_TEXT) {
		write_text(data, cell.text ?: panel->unknown);
	} else if (!strcmp(key, "time")) {
		json_uint(&data->json,
			  cell.number - min_u64(cell.number, data->results->run.start_time));
	} else {
		json_uint(&data->json, cell.number);
	}
}

static void write_panel(struct page_data *data, const struct panel *panel)
{
	const struct section *section = find_section(panel->section);
	bool is_curve = section->style == AS_CURVE;
	auto_free char *title =
		xasprintf("%s%s", panel->title ?: section->title,
			  section->title_suffix ? section->title_suffix(data->results).text : "");
	struct json *json = &data->json;
	struct table table;

	section_table(data->results, section, &table);
	json_begin_object(json, NULL);
	json_string_member(json, "id", panel->id);
	json_string_member(json, "title", title);
	json_bool_member(json, "isCurve", is_curve);
	json_bool_member(json, "isLowerBound", section_is_lower_bound(data->results, section));
	json_uint_member(json, "whole", table.whole);
	json_uint_member(json, "count", table_rows(&table));
	json_begin_array(json, "columns");
	for (const struct column *column = panel->columns; column->key; column++) {
		json_begin_object(json, NULL);
		json_string_member(json, "key", column->key);
		json_string_member(json, "heading", column->heading ?: "");
		json_begin_array(json, "cells");
		for (size_t row = 0; row < table_rows(&table) && (is_curve || row < MAX_PANEL_ROWS);
		     row++)
			write_cell(data, panel, &table, row, column->key);
		json_end_array(json);
		json_end_object(json);
	}
	json_end_array(json);
	json_end_object(json);
	table_deinit(&table);
}

static void page_data_deinit(struct page_data *data)
{
	json_deinit(&data->json);
	buffer_deinit(&data->text);
	interner_deinit(&data->strings);
	interner_deinit(&data->process_keys);
	interner_deinit(&data->thread_keys);
	vec_deinit(&data->processes);
	vec_deinit(&data->threads);
	packed_table_deinit(&data->functions);
	packed_table_deinit(&data->locations);
	packed_table_deinit(&data->label_sets);
	packed_table_deinit(&data->contexts);
	map_deinit(&data->location_of_frame);
	map_deinit(&data->context_ids);
	map_deinit(&data->stack_ids);
	free(data->page_stacks);
	buffer_deinit(&data->stacks);
}

void write_page_data(FILE *out, const struct results *results, const struct timeline *timelines,
		     u64 span, bool is_coarse)
{
	struct page_data data = {
		.results = results,
		.is_coarse = is_coarse,
		.shows_units = has_several_units(results),
		.page_stacks = xcalloc(results->catalog.stacks.count, sizeof(u32)),
	};

	json_init(&data.json, out, false);
	json_begin_object(&data.json, NULL);
	write_run(&data);
	json_uint_member(&data.json, "span", span);
	json_uint_member(&data.json, "bucketWidth", timeline_bucket_width(&timelines[0]));
	write_types(&data.json, results);
	json_begin_array(&data.json, "panels");
	for_each_summarizer(feature, summarizer)
		if (summarizer->panel)
			write_panel(&data, summarizer->panel);
	json_end_array(&data.json);
	json_begin_array(&data.json, "profiles");
	for (size_t i = 0; weight_types[i]; i++)
		write_profile(&data, &timelines[i], !weight_types[i]->is_time);
	json_end_array(&data.json);
	write_tables(&data);
	json_end_object(&data.json);
	page_data_deinit(&data);
}
