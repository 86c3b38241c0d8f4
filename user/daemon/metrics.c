#include "daemon/metrics.h"

#include <assert.h>

#include "base/text.h"
#include "os/clock.h"

#define MAX_VALUE_LENGTH 120
#define OTHER "[other]"
#define OTHER_CONTAINER "container=\"" OTHER "\",pod=\"\",namespace=\"\""

_Static_assert(LOSS_CAUSE_LIMIT <= MAX_LOSS_CAUSES, "the stats have room for each");

static bool is_counter(const char *name)
{
	return ends_with(name, "_total");
}

static bool has_metric(const struct metric *metrics, size_t index)
{
	return index < MAX_SERIES_SUMS && metrics[index].name;
}

static void add_label(struct buffer *labels, const char *name, const char *value)
{
	auto_buffer struct buffer printable = {0};

	text_append_printable(&printable, value ?: "");
	text_shorten(buffer_string(&printable), MAX_VALUE_LENGTH);
	buffer_format(labels, "%s%s=\"", labels->size ? "," : "", name);
	for (const char *at = (const char *)printable.data; *at; at++) {
		buffer_text(labels, strchr("\"\\", *at) ? "\\" : "");
		buffer_append(labels, at, 1);
	}
	buffer_text(labels, "\"");
}

static void add_time(struct series_table *table, const char *labels, const char *overflow, u64 ns,
		     u64 now)
{
	struct series *series = series_for(table, labels, overflow, now);

	if (series)
		series->sums[0] += ns;
}

static void add_containers(struct series_table *table, const struct results *results, u64 now)
{
	const struct catalog *catalog = &results->catalog;
	auto_map struct map by_place = {0};

	vec_for_each(entry, &results->samples.entries) {
		u32 place = tasks_process_of(&results->tasks, entry->thread)->place;

		if (entry->weight.amount && place_value(catalog, place, PLACE_CONTAINER))
			map_put(&by_place, place, map_get(&by_place, place) + entry->weight.amount);
	}
	map_for_each(slot, &by_place) {
		auto_buffer struct buffer labels = {0};

		add_label(&labels, "container", place_text(catalog, slot->key, PLACE_CONTAINER));
		add_label(&labels, "pod", place_text(catalog, slot->key, PLACE_POD));
		add_label(&labels, "namespace", place_text(catalog, slot->key, PLACE_NAMESPACE));
		add_time(table, buffer_string(&labels), OTHER_CONTAINER, slot->value, now);
	}
}

static void add_labels(struct series_table *table, const struct label_groups *groups,
		       const char *keys, u64 now)
{
	auto_buffer struct buffer few = {0}, many = {0};

	label_groups_sort_keys(groups, &few, &many);
	/* In a slow window IDs would look like a key with few values, and then fill the table. */
	vec_for_each(group, &groups->list) {
		for (size_t i = 0; i < group->pair_count && group_time(group); i++) {
			const struct group_pair *pair = &groups->pairs.items[group->first_pair + i];
			auto_buffer struct buffer labels = {0}, overflow = {0};

			if (!is_listed(keys ?: buffer_string(&few), pair->key) ||
			    (!keys && is_listed("trace_id,span_id", pair->key)))
				continue;
			add_label(&labels, "key", pair->key);
			add_label(&labels, "value", pair->value);
			add_label(&overflow, "key", pair->key);
			add_label(&overflow, "value", OTHER);
			add_time(table, buffer_string(&labels), buffer_string(&overflow),
				 group_time(group), now);
		}
	}
}

static void add_row(struct series_table *all, const struct metric *metrics,
		    const struct table *table, size_t row, u64 now)
{
	auto_buffer struct buffer labels = {0};
	u64 line = table_cell(table, row, "line").number;
	auto_free char *location = xasprintf(
		"%s:%" PRIu64, path_basename(table_cell(table, row, "file").text ?: ""), line);

	add_label(&labels, "name", table_cell(table, row, "name").text);
	add_label(&labels, "location", line == UNKNOWN_NUMBER ? "" : location);
	add_label(&labels, "runtime", table_cell(table, row, "runtime").text);

	struct series *series = series_for(all, buffer_string(&labels), NULL, now);

	for (size_t i = 0; series && has_metric(metrics, i); i++) {
		u64 figure = table_cell(table, row, metrics[i].column).number;
		u64 *sum = &series->sums[i];

		series->unknown = (series->unknown & ~(1U << i)) | (figure == UNKNOWN_NUMBER) << i;
		if (figure != UNKNOWN_NUMBER)
			*sum = is_counter(metrics[i].name) ? *sum + figure : max_u64(*sum, figure);
	}
}

static void add_section(struct series_table *all, const struct summary *summary,
			const struct summarizer *summarizer, u64 now)
{
	const struct metric *metrics = summarizer->metrics;
	struct table table;

	for (size_t row = 0; row < all->count; row++)
		for (size_t i = 0; has_metric(metrics, i); i++)
			if (!is_counter(metrics[i].name))
				all->rows[row].sums[i] = 0;
	summary_table(summary, summarizer->sections, &table);
	for (size_t row = 0; row < table_rows(&table); row++)
		add_row(all, metrics, &table, row, now);
	table_deinit(&table);
}

void metrics_add_window(struct daemon_stats *stats, const struct results *results,
			const char *label_keys)
{
	struct summary summary = {results, &(struct view_options){0}};
	u64 now = monotonic_now(), duration = run_duration(&results->run);
	size_t next = FIRST_FEATURE_TABLE;

	stats->windows++;
	stats->window_ended_at = results->run.end_time;
	stats->samples += results->samples.total.count;
	stats->complete_stacks += results->quality.stack_ends[STACK_COMPLETE];
	stats->cpu_ns += results->samples.total.amount;
	stats->sampled_ns += duration - min_u64(duration, results->run.unsampled_ns);
	stats->probe_cost_ns += results->probe_costs.cost_ns;
	for (enum loss_cause cause = 0; cause < LOSS_CAUSE_LIMIT; cause++)
		stats->lost[cause] += results->quality.lost[cause];

	label_groups_init(&summary.groups, results, NULL);
	stats_begin_change(stats);
	add_containers(&stats->tables.list[TABLE_OF_CONTAINERS], results, now);
	add_labels(&stats->tables.list[TABLE_OF_LABELS], &summary.groups, label_keys, now);
	for_each_summarizer(feature, summarizer) {
		if (!summarizer->metrics)
			continue;
		assert(next < MAX_SERIES_TABLES);
		add_section(&stats->tables.list[next++], &summary, summarizer, now);
	}
	stats_end_change(stats);
	label_groups_deinit(&summary.groups);
}

static void print_heading(FILE *out, const char *name, const char *help)
{
	fprintf(out, "# HELP profbpf_%s %s\n# TYPE profbpf_%s %s\n", name, help, name,
		is_counter(name) ? "counter" : "gauge");
}

static void print_value(FILE *out, const char *name, const char *labels, u64 value)
{
	fprintf(out, "profbpf_%s%s%s%s ", name, *labels ? "{" : "", labels, *labels ? "}" : "");
	if (strstr(name, "_seconds"))
		fprintf(out, "%" PRIu64 ".%09" PRIu64 "\n", value / NS_PER_SECOND,
			value % NS_PER_SECOND);
	else
		fprintf(out, "%" PRIu64 "\n", value);
}

static void print_single(FILE *out, const char *name, const char *help, u64 value)
{
	print_heading(out, name, help);
	print_value(out, name, "", value);
}

static void print_table(FILE *out, const char *name, const char *help,
			const struct series_table *table, size_t sum, size_t top)
{
	if (table->count)
		print_heading(out, name, help);
	for (size_t row = 0; row < min_u64(table->count, top); row++)
		if (!(table->rows[row].unknown >> sum & 1))
			print_value(out, name, table->rows[row].labels, table->rows[row].sums[sum]);
}

static int compare_first_sums(const void *left, const void *right)
{
	const struct series *a = left, *b = right;

	return COMPARE(b->sums[0], a->sums[0]) ?: strcmp(a->labels, b->labels);
}

static void print_targets(FILE *out, const struct daemon_stats *stats, size_t top)
{
	auto_free struct series_tables *tables = stats_copy_tables(stats);
	struct series_table *table = &tables->list[FIRST_FEATURE_TABLE];

	print_single(out, "cpu_seconds_total", "CPU time of all targets, estimated from samples.",
		     stats->cpu_ns);
	print_table(out, "container_cpu_seconds_total", "CPU time by container.",
		    &tables->list[TABLE_OF_CONTAINERS], 0, MAX_SERIES);
	print_table(out, "label_cpu_seconds_total", "CPU time by the programs' own labels.",
		    &tables->list[TABLE_OF_LABELS], 0, MAX_SERIES);
	for_each_summarizer(feature, summarizer) {
		if (!summarizer->metrics)
			continue;
		sort_items(table->rows, table->count, sizeof(struct series), compare_first_sums);
		for (size_t i = 0; has_metric(summarizer->metrics, i); i++)
			print_table(out, summarizer->metrics[i].name, summarizer->metrics[i].help,
				    table, i, top);
		table++;
	}
}

static void print_own(FILE *out, const struct daemon_stats *stats)
{
	u64 cpu_ns = 0, memory = 0;

	for (enum daemon_role role = 0; role < ROLE_COUNT; role++) {
		cpu_ns += stats->own_cpu_ns[role];
		memory += stats->own_memory[role];
	}
	print_single(out, "own_cpu_seconds_total", "CPU time of the daemon's processes.", cpu_ns);
	print_single(out, "own_resident_bytes",
		     "Their resident memory, in which shared pages count for each.", memory);
	print_single(out, "probe_cost_seconds_total", "What probes have cost the targets.",
		     stats->probe_cost_ns);
	print_heading(out, "lost_events_total", "Events that were lost.");
	for (enum loss_cause cause = LOSS_RING_FULL; cause < LOSS_CAUSE_LIMIT; cause++) {
		auto_buffer struct buffer labels = {0};

		if (!loss_cause_name(cause)->key)
			continue;
		add_label(&labels, "cause", loss_cause_name(cause)->key);
		print_value(out, "lost_events_total", buffer_string(&labels), stats->lost[cause]);
	}
}

void print_metrics(FILE *out, const struct daemon_stats *stats, size_t top, bool pushes)
{
	print_targets(out, stats, top);
	print_own(out, stats);
	print_single(out, "sampling", "1 while it runs, and 0 while it is paused or failing.",
		     stats->phase == DAEMON_RUNNING);
	print_single(out, "windows_total", "Windows that have ended.", stats->windows);
	print_single(out, "sampled_seconds_total", "Time within windows.", stats->sampled_ns);
	print_single(out, "samples_total", "CPU samples.", stats->samples);
	print_single(out, "complete_stacks_total", "Those whose stack is complete.",
		     stats->complete_stacks);
	print_single(out, "restarts_total", "Times that the recorder ended unasked.",
		     stats->restarts);
	print_single(out, "write_failures_total", "Times that a recording could not be written.",
		     stats->write_failures);
	print_single(out, "stored_bytes", "The size of the recordings, when retention last looked.",
		     stats->stored_bytes);
	print_single(out, "exec_failures_total", "Windows for which --exec failed, or was skipped.",
		     stats->failed_commands + stats->skipped_commands);
	if (!pushes)
		return;
	print_single(out, "push_requests_total", "Requests that the backend took.",
		     stats->push_requests);
	print_single(out, "push_retries_total", "Requests that failed, and were sent again.",
		     stats->push_retries);
	print_single(out, "push_rejections_total",
		     "Requests that it refused for good, in whole or in part.",
		     stats->push_rejections);
	print_single(out, "push_repeats_total",
		     "Requests that were sent again, though it may have stored them.",
		     stats->push_repeats);
	print_single(out, "push_windows_total", "Windows with samples that arrived whole.",
		     stats->whole_windows);
	print_single(out, "push_lost_windows_total",
		     "Windows of which some or all will never arrive.", stats_lost_windows(stats));
	print_single(out, "pushed_until_timestamp_seconds",
		     "All before this has been pushed, or counted as lost.", stats->pushed_until);
}
