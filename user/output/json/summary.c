#include "analysis/blind_spots.h"
#include "analysis/lower_bounds.h"
#include "base/json.h"
#include "base/units.h"
#include "model/event_fields.h"
#include "output/json/fields.h"
#include "output/json/lower_bounds.h"
#include "output/summary_formats.h"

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
	static const char *const sampled[] = {"functions", "processes", "containers", "labels"};
	bool has_rested = results->run.rested_ns;

	json_string(json, "estimated");
	json_begin_array(json);
	for (size_t i = 0; has_rested && i < ARRAY_SIZE(sampled); i++)
		json_string(json, sampled[i]);
	if (results->quality.largest_scaled_wait || (has_rested && results->run.has_waits)) {
		json_string(json, "blocks");
		json_string(json, "off_cpu");
	}
	if (results->heap.methods >> 1 || results_miss_frees(results))
		json_string(json, "allocations");
	if (results->heap.methods >> 1 && results_know_heap(results))
		json_string(json, "leaks");
	if (calls_are_estimated(&results->calls) && results->run.has_coroutines)
		json_string(json, "coroutines");
	if (calls_are_estimated(&results->calls) && results->run.has_calls)
		json_string(json, "calls");
	if (calls_are_estimated(&results->calls) && results->run.has_zones) {
		json_string(json, "zones");
		json_string(json, "frames");
	}
	json_end_array(json);
}

static void write_probes(struct json *json, const struct results *results)
{
	const struct probe_costs *costs = &results->calls.costs;

	if (results->run.has_gaps || results->run.skipped_ns)
		json_uint_member(json, "skipped_ns", results->run.skipped_ns);
	if (results->quality.is_streamed)
		json_uint_member(json, "missed_by_stream", results->quality.missed_by_stream);
	if (!costs->target_ns)
		return;
	json_string(json, "probes");
	json_begin_object(json);
	json_uint_member(json, "hits", costs->hits);
	json_uint_member(json, "cost_ns", costs->cost_ns);
	json_string(json, "overhead");
	json_double(json, probe_overhead(costs));
	json_string(json, "slowdown");
	if (probe_slowdown(costs))
		json_double(json, probe_slowdown(costs));
	else
		json_null(json);
	json_bool_member(json, "slowdown_is_lower_bound", slowdown_is_lower_bound(costs));
	json_string(json, "taken_off");
	json_begin_array(json);
	vec_for_each(row, &results->calls.rows)
		if (row->is_taken_off)
			json_string(json, frame_name(&results->catalog,
						     catalog_frame(&results->catalog, row->frame)));
	json_end_array(json);
	json_uint_member(json, "on_ns", costs->on_ns);
	json_uint_member(json, "off_ns", costs->off_ns);
	json_end_object(json);
}

static void write_heap(struct json *json, const struct results *results)
{
	const struct heap *heap = &results->heap;
	struct heap_sums total = heap_total(heap, SPACE_HEAP);
	bool knows_heap = results_know_heap(results);

	json_string(json, "heap");
	json_begin_object(json);
	json_string(json, "methods");
	json_begin_array(json);
	for (enum heap_method method = 0; method < METHOD_LIMIT; method++)
		if (heap->methods >> method & 1)
			json_string(json, heap_method_name(method)->key);
	json_end_array(json);
	json_known_member(json, "allocs", total.allocated.count, results_count_blocks(results));
	json_uint_member(json, "bytes", total.allocated.amount);
	json_known_member(json, "frees", total.frees, knows_heap);
	json_known_member(json, "live_allocs", total.live.count, knows_heap);
	json_known_member(json, "live_bytes", total.live.amount, knows_heap);
	json_known_member(json, "unswept_bytes", heap_unswept_bytes(heap), knows_heap);
	json_known_member(json, "peak_bytes", heap->peak, knows_heap);
	json_known_member(json, "peak_time", heap->peak_time, knows_heap && heap->peak);
	json_known_member(json, "older_frees", heap->older_frees, knows_heap);
	json_bool_member(json, "leaks_unsure",
			 results_doubt_leaks(results) || heap_awaits_collection(heap));
	json_uint_member(json, "stacks", heap->stacks);
	json_uint_member(json, "complete_stacks", heap->stack_ends[STACK_COMPLETE]);
	write_reasons(json, "incomplete_stacks", heap->stack_ends);
	json_end_object(json);
}

static void write_blind_spots(struct json *json, const struct results *results)
{
	blind_spot_list spots = find_blind_spots(results);

	vec_for_each(spot, &spots)
		json_uint_member(json, spot->key, spot->amount);
	vec_deinit(&spots);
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
	if (stacks_without_callers(results))
		json_uint_member(json, WITHOUT_CALLERS_KEY, stacks_without_callers(results));
	write_blind_spots(json, results);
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
	json_lower_bounds(json, results);
	if (run->rested_ns) {
		json_uint_member(json, "sampled_ns",
				 run_duration(run) - min_u64(run_duration(run), run->rested_ns));
		json_string(json, "scale");
		json_double(json, run_scale(run));
	}
	json_known_member(json, "cpu_ns", results->cpu.total.amount,
			  results_know_cpu_time(results));
	json_known_member(json, "idle_ns", results->idle_ns, run->is_whole_host);
	write_waits(json, results);
	json_string_member(json, "type", results_type_name(results)->key);
	text_or_null(json, "target", catalog_string(&results->catalog, run->target));
	json_known_member(json, "exit_status", run->exit_status, run->has_exit_status);
	text_or_null(json, "host", catalog_string(&results->catalog, run->host));
	text_or_null(json, "kernel", catalog_string(&results->catalog, run->kernel));
	text_or_null(json, "event", catalog_string(&results->catalog, run->sampler));
	if (run->alloc_modes)
		write_heap(json, results);
	write_probes(json, results);
	write_quality(json, results);
	json_end_object(json);
}

static void write_stack(struct json *json, const struct summary *summary, enum column_type type,
			u32 stack)
{
	const char *names[MAX_STACK_DEPTH];
	size_t depth = summary_stack_names(summary, type, stack, names);

	json_begin_array(json);
	for (size_t i = 0; i < depth; i++)
		json_string(json, names[i]);
	json_end_array(json);
}

static void write_histogram(struct json *json, const struct histogram *histogram)
{
	struct octave octaves[MAX_OCTAVES];
	size_t count = histogram_octaves(histogram, octaves);

	json_begin_array(json);
	for (size_t i = 0; i < count; i++) {
		json_begin_object(json);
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
	json_begin_object(json);
	for_each_field_of(field, &fields)
		if (field->type)
			json_field(json, fields.catalog, *field);
	json_end_object(json);
	fields_deinit(&fields);
}

static void write_labels(struct json *json, const struct label_groups *groups, size_t index)
{
	const struct label_group *group = &groups->list.items[index];

	json_begin_object(json);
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

static void write_rows(struct json *json, const struct summary *summary, const struct table *table,
		       size_t rows)
{
	json_begin_array(json);
	for (size_t row = 0; row < min_u64(table_rows(table), rows); row++) {
		json_begin_object(json);
		for (size_t i = 0; i < table->width; i++) {
			json_string(json, table->columns[i].key);
			write_cell(json, summary, table, table->columns[i].type,
				   table_row(table, row)[i]);
		}
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_section(struct json *json, const struct summary *summary,
			  const struct section *section)
{
	struct table table;

	summary_table(summary, section, &table);
	json_string(json, section->name);
	write_rows(json, summary, &table, summary->options->top ?: SIZE_MAX);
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

void print_plain_table_json(FILE *out, const char *name, const struct table *table)
{
	struct json json;

	json_init(&json, out, true);
	json_begin_object(&json);
	json_uint_member(&json, "version", SUMMARY_VERSION);
	json_string(&json, name);
	json_begin_array(&json);
	for (size_t row = 0; row < table_rows(table); row++) {
		json_begin_object(&json);
		for (size_t i = 0; i < table->width; i++)
			json_string_member(&json, table->columns[i].key,
					   table_row(table, row)[i].text);
		json_end_object(&json);
	}
	json_end_array(&json);
	json_end_object(&json);
	json_deinit(&json);
}
