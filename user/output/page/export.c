/* The HTML report: one file that holds the page, its data and its scripts. */
#include "analysis/label_groups.h"
#include "base/embed.h"
#include "output/format.h"
#include "output/page/data.h"

#define PAGE "user/output/page"
/* Timelines may take a tenth of the memory cap, at 100 bytes for a stack in a bucket. */
#define MEMORY_FOR_CELL 1000
#define COUNTING_INTERVAL 256 /* events */

EMBED(page_head, PAGE, "head.html");
EMBED(page_style, PAGE, "page.css");
EMBED(page_body, PAGE, "body.html");
/* They share one scope. Only main.js runs anything when it is loaded. */
EMBED(page_script, PAGE,
      "text.js,data.js,selection.js,tree.js,flame.js,timeline.js,panels.js,sections.js,"
      "table.js,run.js,state.js,main.js");

struct html_report {
	struct sink sink;
	struct export_request request;
	struct timeline timelines[MAX_WEIGHT_TYPES];
	struct stack_grouper grouper;
	u64 latest; /* sample's time, from the start of the run */
	u64 events;
	u64 least_span; /* that the buckets must cover, to keep within the memory cap; or 0 */
};

static size_t count_cells(const struct html_report *report)
{
	size_t cells = 0;

	for (size_t type = 0; weight_types[type]; type++)
		for (size_t i = 0; i < TIMELINE_BUCKETS; i++)
			cells += report->timelines[type].buckets[i].entries.count;
	return cells;
}

/* A stack takes room in each bucket that it is in, so fewer and wider buckets take less. */
static void keep_within_cap(struct html_report *report)
{
	const struct results *results = report->request.results;
	size_t allowed = results->max_memory / MEMORY_FOR_CELL + results_entry_count(results);

	while (count_cells(report) > allowed &&
	       report->least_span / TIMELINE_BUCKETS <= report->latest / 2 &&
	       report->least_span < UINT64_MAX / 4) {
		report->least_span = 2 * max_u64(report->least_span, report->latest ?: 1);
		for (size_t type = 0; weight_types[type]; type++)
			timeline_reach(&report->timelines[type], report->least_span);
	}
}

static bool take(struct sink *sink, const struct event *event, struct error *error)
{
	struct html_report *report = container_of(sink, struct html_report, sink);
	struct results *results = report->request.results;
	u64 time = event->time - min_u64(event->time, results->run.start_time);
	const struct feature *feature = event_type_of(event)->feature;

	if (results->max_memory && !(++report->events % COUNTING_INTERVAL))
		keep_within_cap(report);
	if (event_is(event, IS_THREAD_TIME))
		report->latest = max_u64(report->latest, time);
	for (size_t i = 0; feature && weight_types[i]; i++) {
		const struct weight_type *type = weight_types[i];
		struct profile_entry entry;

		if ((type->feature != feature && type->other_feature != feature) || !type->weigh)
			continue;
		/* One without a profile of its own would take room even where it is of no use. */
		if ((!type->profile && type->missing(results)) ||
		    !type->weigh(results, event, &entry))
			continue;
		stack_grouper_move(&report->grouper, &entry);
		report->latest = max_u64(report->latest, time);
		/* What is alive is shown at the time of its start. */
		if (event_is(event, ENDS_OBJECT))
			timeline_subtract(&report->timelines[i], time - min_u64(time, event->age),
					  entry);
		else
			timeline_add(&report->timelines[i], time, event_span(event), entry);
	}
	return true;
}

static u64 timeline_span(const struct html_report *report)
{
	const struct run *run = &report->request.results->run;

	if (run->lacks_timeline || !report->latest)
		return 0;
	return max_u64(add_saturating(report->latest, 1),
		       run->end_time - min_u64(run->end_time, run->start_time));
}

/* Only "<" can end a script element early, and in JSON it occurs only within strings. */
static ssize_t write_without_tags(void *out, const char *json, size_t size)
{
	const char *end = json + size;

	for (const char *tag; (tag = memchr(json, '<', end - json)); json = tag + 1) {
		fwrite(json, 1, tag - json, out);
		fputs("\\u003c", out);
	}
	fwrite(json, 1, end - json, out);
	return (ssize_t)size;
}

static void write_data(FILE *out, struct html_report *report)
{
	auto_fclose FILE *escaped = must_exist(
		fopencookie(out, "w", (cookie_io_functions_t){.write = write_without_tags}));
	u64 span = timeline_span(report);

	for (size_t type = 0; weight_types[type]; type++)
		timeline_reach(&report->timelines[type], span);
	write_page_data(escaped, report->request.results, report->timelines, span,
			report->least_span > span);
}

static bool finish(struct sink *sink, struct error *error)
{
	struct html_report *report = container_of(sink, struct html_report, sink);
	FILE *out = report->request.file->stream;

	fprintf(out, "%s<style>\n%s</style>\n%s", page_head, page_style, page_body);
	fputs("<script id=\"data\" type=\"application/json\">", out);
	write_data(out, report);
	fprintf(out, "</script>\n<script>\n\"use strict\";\n%s</script>\n</html>\n", page_script);
	return output_file_finish(report->request.file, error);
}

static void destroy(struct sink *sink)
{
	struct html_report *report = container_of(sink, struct html_report, sink);

	for (size_t type = 0; weight_types[type]; type++)
		timeline_deinit(&report->timelines[type]);
	stack_grouper_deinit(&report->grouper);
	free(report);
}

static struct sink *create_html_report(const struct export_request *request)
{
	struct html_report *report = NEW(struct html_report);

	report->sink = (struct sink){.take = take, .finish = finish, .destroy = destroy};
	report->request = *request;
	report->grouper = (struct stack_grouper){request->results, {request->options->group_by}};
	return &report->sink;
}

const struct output_format html_format = {
	"html", {".html", ".htm"}, "a page with flame graphs", create_html_report};
