#include "base/json.h"
#include "base/units.h"
#include "format/summary_formats.h"

#define SUMMARY_VERSION 1

static void text_or_null(struct json *json, const char *key, const char *text)
{
	json_string_member(json, key, *text ? text : NULL);
}

static void write_reasons(struct json *json, const char *key, const u64 ends[STACK_END_LIMIT])
{
	json_string(json, key);
	json_begin_object(json);
	for (enum stack_end end = 0; end < STACK_END_LIMIT; end++)
		if (end != STACK_COMPLETE && end != STACK_END_UNKNOWN && ends[end])
			json_uint_member(json, stack_end_name(end)->key, ends[end]);
	json_end_object(json);
}

static void write_waits(struct json *json, const struct results *results)
{
	for (enum wait_kind kind = 0; kind < WAIT_KIND_LIMIT; kind++) {
		auto_free char *key = xasprintf("%s_ns", wait_kind_name(kind)->key);

		json_known_member(json, key, results->waits.by_kind[kind].total.amount,
				  results->run.has_waits);
	}
	if (results->run.has_waits)
		write_reasons(json, "incomplete_waits_ns", results->quality.wait_ends);
}

static void write_estimated(struct json *json, const struct results *results)
{
	json_string(json, "estimated");
	json_begin_array(json);
	if (results->quality.largest_scaled_wait) {
		json_string(json, "blocks");
		json_string(json, "off_cpu");
	}
	json_end_array(json);
}

static void write_quality(struct json *json, const struct results *results)
{
	const struct quality *quality = &results->quality;

	json_known_member(json, "unwound_in_bpf", quality->unwound_in_bpf,
			  !quality->stack_ends[STACK_END_UNKNOWN]);
	json_uint_member(json, "late_events", quality->late);
	json_uint_member(json, "damaged_batches", results->run.damaged_batches);

	write_reasons(json, "incomplete_stacks", quality->stack_ends);

	json_string(json, "lost");
	json_begin_object(json);
	for (enum loss_cause cause = 0; cause < LOSS_CAUSE_LIMIT; cause++)
		if (quality->lost[cause])
			json_uint_member(json, loss_cause_name(cause)->key, quality->lost[cause]);
	json_end_object(json);

	json_string(json, "notes");
	json_begin_array(json);
	vec_for_each(note, &quality->notes)
		json_string(json, catalog_string(&results->catalog, *note));
	json_end_array(json);
}

static void write_run(struct json *json, const struct results *results)
{
	const struct run *run = &results->run;
	const u64 *ends = results->quality.stack_ends;

	json_string(json, "run");
	json_begin_object(json);
	json_string_member(json, "start_time",
			   run->start_time ? format_utc(run->start_time).text : NULL);
	json_known_member(json, "duration_ns", run_duration(run),
			  run->end_time && !run->lacks_duration);
	json_known_member(json, "frequency_hz", run->frequency_hz, run->frequency_hz);
	json_uint_member(json, "samples", results->cpu.total.count);
	json_known_member(json, "complete_stacks", ends[STACK_COMPLETE], !ends[STACK_END_UNKNOWN]);
	json_uint_member(json, "lost_events", results_lost(results));
	json_bool_member(json, "truncated", run->truncated);
	write_estimated(json, results);
	json_known_member(json, "cpu_ns", results->cpu.total.amount,
			  results_know_cpu_time(results));
	json_known_member(json, "idle_ns", results->idle_ns, run->is_whole_host);
	write_waits(json, results);
	json_string_member(json, "type", results_type_name(results)->key);
	text_or_null(json, "target", catalog_string(&results->catalog, run->target));
	text_or_null(json, "host", catalog_string(&results->catalog, run->host));
	text_or_null(json, "kernel", catalog_string(&results->catalog, run->kernel));
	text_or_null(json, "event", catalog_string(&results->catalog, run->sampler));
	write_quality(json, results);
	json_end_object(json);
}

static void write_stack(struct json *json, const struct call_tree *tree, u32 node)
{
	u32 path[MAX_STACK_DEPTH];
	size_t depth = call_tree_path(tree, node, path);

	json_begin_array(json);
	for (size_t i = 0; i < depth; i++)
		json_string(json, call_node_function(tree, path[i])->name);
	json_end_array(json);
}

static void write_labels(struct json *json, const struct label_groups *groups, size_t index)
{
	const struct label_group *group = &groups->list.items[index];

	json_begin_object(json);
	for (size_t i = group->first_pair; i < group->first_pair + group->pair_count; i++)
		json_string_member(json, groups->pairs.items[i].key, groups->pairs.items[i].value);
	json_end_object(json);
}

static void write_row(struct json *json, const struct summary *summary, const struct table *table,
		      const union cell *cell)
{
	json_begin_object(json);
	for (const struct column *column = table->columns; column->key; column++, cell++) {
		if (column->type == COLUMN_TEXT) {
			json_string_member(json, column->key, cell->text);
		} else if (column->type == COLUMN_STACK) {
			json_string(json, column->key);
			write_stack(json, &summary->tree, cell->number);
		} else if (column->type == COLUMN_LABELS) {
			json_string(json, column->key);
			write_labels(json, &summary->groups, cell->number);
		} else if (column->type == COLUMN_SHARE) {
			json_string(json, column->key);
			json_double(json, (double)cell->number / (double)table->whole);
		} else {
			json_known_member(json, column->key, cell->number,
					  cell->number != UNKNOWN_NUMBER);
		}
	}
	json_end_object(json);
}

static void write_section(struct json *json, const struct summary *summary,
			  const struct section *section)
{
	struct table table;

	summary_table(summary, section, &table);
	json_string(json, section->name);
	json_begin_array(json);
	for (size_t row = 0; row < min_u64(table_rows(&table), summary->options->top ?: SIZE_MAX);
	     row++)
		write_row(json, summary, &table, table_row(&table, row));
	json_end_array(json);
	table_deinit(&table);
}

void print_summary_json(FILE *out, const struct summary *summary, size_t width)
{
	struct json json;

	json_init(&json, out, true);
	json_begin_object(&json);
	json_uint_member(&json, "version", SUMMARY_VERSION);
	/* Always there: a script should not get figures without what was lost from them. */
	write_run(&json, summary->results);
	for (const struct section *section = summary_sections; section->name; section++)
		if (summary_shows(summary, section, false))
			write_section(&json, summary, section);
	json_end_object(&json);
	json_deinit(&json);
}
