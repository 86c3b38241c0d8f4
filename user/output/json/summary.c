#include "base/json.h"
#include "model/event_fields.h"
#include "output/format.h"
#include "output/json/fields.h"
#include "output/plain_table.h"

#define SUMMARY_VERSION 1

static void write_run(struct json *json, const struct results *results)
{
	struct facts facts;

	facts_init(&facts, results);
	json_begin_object(json, "run");
	vec_for_each(fact, &facts.list)
		json_field(json, &results->catalog, *fact);
	json_end_object(json);
	facts_deinit(&facts);
}

static void write_stack(struct json *json, const struct summary *summary, enum column_type type,
			u32 stack)
{
	const char *names[MAX_STACK_DEPTH];
	size_t depth = summary_stack_names(summary, type, stack, names);

	json_begin_array(json, NULL);
	for (size_t i = 0; i < depth; i++)
		json_string(json, names[i]);
	json_end_array(json);
}

static void write_lines(struct json *json, const struct catalog *catalog, u32 stack)
{
	u32 frames[MAX_STACK_DEPTH];
	size_t depth = catalog_stack_frames(catalog, stack, frames);

	json_begin_array(json, NULL);
	for (size_t i = 0; i < depth; i++) {
		auto_free char *line = describe_line(catalog, catalog_frame(catalog, frames[i]));

		json_string(json, line);
	}
	json_end_array(json);
}

static void write_ids(struct json *json, const char *ids)
{
	json_begin_array(json, NULL);
	for (char *rest = (char *)ids; *rest;)
		json_uint(json, strtoull(rest, &rest, 10));
	json_end_array(json);
}

static void write_histogram(struct json *json, const struct histogram *histogram)
{
	struct octave octaves[MAX_OCTAVES];
	size_t count = histogram_octaves(histogram, octaves);

	json_begin_array(json, NULL);
	for (size_t i = 0; i < count; i++) {
		json_begin_object(json, NULL);
		json_uint_member(json, "from_ns", octaves[i].least);
		json_uint_member(json, "to_ns", octaves[i].limit);
		json_uint_member(json, "count", octaves[i].count);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_details(struct json *json, const struct results *results,
			  const struct event *event)
{
	struct fields fields = {&results->catalog, &results->run};

	event_fields_of(event->kind)->details(&fields, event);
	json_begin_object(json, NULL);
	for_each_field_of(field, &fields)
		if (field->type)
			json_field(json, fields.catalog, *field);
	json_end_object(json);
	fields_deinit(&fields);
}

static void write_labels(struct json *json, const struct label_groups *groups, size_t index)
{
	const struct label_group *group = &groups->list.items[index];

	json_begin_object(json, NULL);
	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a plain table has no such column
	for (size_t i = group->first_pair; i < group->first_pair + group->pair_count; i++)
		json_string_member(json, groups->pairs.items[i].key, groups->pairs.items[i].value);
	json_end_object(json);
}

static void write_cell(struct json *json, const struct summary *summary, const struct table *table,
		       enum column_type type, union cell cell)
{
	if (type == COLUMN_TEXT)
		json_string(json, cell.text);
	else if (type == COLUMN_SHARE || type == COLUMN_REAL)
		json_double(json, type == COLUMN_REAL ? cell.real
						      : (double)cell.number / (double)table->whole);
	else if (cell.number == UNKNOWN_NUMBER)
		json_null(json);
	else if (type == COLUMN_STACK || type == COLUMN_FRAMES)
		write_stack(json, summary, type, cell.number);
	else if (type == COLUMN_LINES)
		write_lines(json, &summary->results->catalog, cell.number);
	else if (type == COLUMN_IDS)
		write_ids(json, cell.text);
	else if (type == COLUMN_FLAG)
		json_bool(json, cell.number);
	else if (type == COLUMN_LABELS)
		write_labels(json, &summary->groups, cell.number);
	else if (type == COLUMN_LABEL_SET)
		json_labels(json, &summary->results->catalog, cell.number);
	else if (type == COLUMN_HISTOGRAM)
		write_histogram(json, cell.histogram);
	else if (type == COLUMN_DETAILS)
		write_details(json, summary->results, cell.event);
	else
		json_uint(json, cell.number);
}

static void write_table(struct json *json, const struct summary *summary, const char *name,
			const struct table *table, size_t rows)
{
	json_begin_array(json, name);
	for (size_t row = 0; row < min_u64(table_rows(table), rows); row++) {
		json_begin_object(json, NULL);
		for (size_t i = 0; i < table->width; i++) {
			json_string(json, table->columns[i].key);
			write_cell(json, summary, table, table->columns[i].type,
				   table_row(table, row)[i]);
		}
		json_end_object(json);
	}
	json_end_array(json);
}

static void begin_document(struct json *json, FILE *out)
{
	json_init(json, out, true);
	json_begin_object(json, NULL);
	json_uint_member(json, "version", SUMMARY_VERSION);
}

static void print_summary_json(FILE *out, const struct summary *summary, size_t width)
{
	struct json json;
	struct table table;

	begin_document(&json, out);
	/* Always there: a script should not get figures without what was lost from them. */
	write_run(&json, summary->results);
	for_each_section(section) {
		if (!summary_shows(summary, section, false))
			continue;
		summary_table(summary, section, &table);
		write_table(&json, summary, section->name, &table,
			    summary->options->top ?: SIZE_MAX);
		table_deinit(&table);
	}
	json_end_object(&json);
	json_deinit(&json);
}

void print_plain_table_json(FILE *out, const char *name, const struct table *table)
{
	struct json json;

	begin_document(&json, out);
	write_table(&json, &(struct summary){0}, name, table, SIZE_MAX);
	json_end_object(&json);
	json_deinit(&json);
}

const struct output_format json_format = {
	"json", {".json"}, .print_summary = print_summary_json, .print_diff = print_diff_json};
