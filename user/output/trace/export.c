/*
 * The tracks as a Chrome trace, written as events come. Each item has a line, and only whole lines
 * are written out, so a file that is still growing lacks nothing but its closing brackets.
 */
#include "analysis/lower_bounds.h"
#include "analysis/track.h"
#include "base/units.h"
#include <stdio_ext.h>

#include "output/format.h"
#include "output/json/fields.h"

#define MAX_PENDING_SIZE MIB
#define MAX_EXACT_TIME UINT64_C(1000000000000000) /* ns. A double holds 15 digits. */
#define MAX_LISTED_FRAMES 64
#define FIRST_SPARE_ID 10000000 /* above any that Linux gives out */

struct chrome_trace {
	struct sink sink;
	struct export_request request;
	struct tracks tracks;
	VEC(u32) ids; /* by track: its PID or TID in the trace */
	struct map used_ids;
	u32 spare_ids;
	struct json json; /* it writes to `pending` */
	char *pending;
	size_t pending_size;
	u64 lines, unflushed;
	bool is_published;
};

/*
 * A viewer distinguishes tasks by their IDs alone, and takes 0 for the idle task. So a task keeps
 * its own ID only if no other has had it: one from another merged file, or one that ended earlier.
 */
static u32 claim_id(struct chrome_trace *trace, const struct track *track)
{
	u32 id = track->task_id;

	if (track->kind == TRACK_OF_THREAD &&
	    id == trace->tracks.list.items[track->process].task_id)
		return trace->ids.items[track->process];
	while (!id || id > INT32_MAX || map_get(&trace->used_ids, id))
		id = FIRST_SPARE_ID + trace->spare_ids++;
	map_put(&trace->used_ids, id, true);
	return id;
}

/* In microseconds. printf's floats would take a quarter of the whole export's time. */
static void write_time(struct json *json, const char *key, u64 ns)
{
	char digits[32];
	size_t size = sprintf(digits, "%" PRIu64 ".%03u", ns / NS_PER_US, (u32)(ns % NS_PER_US));

	while (digits[size - 1] == '0')
		size--;
	json_string(json, key);
	if (ns < MAX_EXACT_TIME)
		yajl_gen_number(json->generator, digits, size - (digits[size - 1] == '.'));
	else
		json_double(json, (double)ns / NS_PER_US);
}

static void begin_line(struct chrome_trace *trace, const char *phase, u32 track, u64 time)
{
	struct json *json = &trace->json;

	if (trace->lines++)
		fputc(',', json->out);
	json_begin_object(json, NULL);
	json_string_member(json, "ph", phase);
	json_uint_member(json, "pid", trace->ids.items[trace->tracks.list.items[track].process]);
	json_uint_member(json, "tid", trace->ids.items[track]);
	write_time(json, "ts", time);
}

/* Only its names, from the innermost. */
static void write_stack(struct json *json, const struct catalog *catalog, struct field field)
{
	u32 stack = field.number;

	json_begin_array(json, field.key);
	for (size_t i = 0; stack && i < MAX_LISTED_FRAMES; i++) {
		json_string(json, frame_name(catalog, innermost_frame_of(catalog, stack)));
		stack = catalog_stack(catalog, stack).caller;
	}
	json_end_array(json);
}

static void end_line(struct chrome_trace *trace, const struct field *arguments, size_t count)
{
	const struct catalog *catalog = &trace->request.results->catalog;
	struct json *json = &trace->json;

	json_begin_object(json, "args");
	for (size_t i = 0; i < count; i++)
		if (arguments[i].type == FIELD_STACK)
			write_stack(json, catalog, arguments[i]);
		else if (arguments[i].type)
			json_field(json, catalog, arguments[i]);
	json_end_object(json);
	json_end_object(json);
	json_end_line(json);
}

static void write_name(struct tracks *tracks, u32 index, const char *name)
{
	struct chrome_trace *trace = container_of(tracks, struct chrome_trace, tracks);
	const struct track *track = &tracks->list.items[index];

	if (index == trace->ids.count)
		vec_push(&trace->ids, claim_id(trace, track));

	bool has_other_id = track->task_id && track->task_id != trace->ids.items[index];
	auto_free char *with_id = xasprintf("%s (%u)", name, track->task_id);
	struct field shown = text_field("name", has_other_id ? with_id : name);

	begin_line(trace, "M", index, 0);
	json_string_member(&trace->json, "name",
			   track->kind == TRACK_OF_PROCESS ? "process_name" : "thread_name");
	end_line(trace, &shown, 1);
}

static void write_item(struct tracks *tracks, const struct track_item *item)
{
	static const struct {
		const char *phase, *key, *value;
	} syntax[] = {
		[ITEM_SLICE] = {"X"},
		[ITEM_SLICE_BEGIN] = {"B"},
		[ITEM_SLICE_END] = {"E"},
		[ITEM_INSTANT] = {"i", "s", "t"},
		[ITEM_PROCESS_INSTANT] = {"i", "s", "p"},
		[ITEM_COUNTER] = {"C"},
		[ITEM_FLOW_BEGIN] = {"s"},
		[ITEM_FLOW_END] = {"f", "bp", "e"},
	};
	struct chrome_trace *trace = container_of(tracks, struct chrome_trace, tracks);
	struct json *json = &trace->json;

	begin_line(trace, syntax[item->kind].phase, item->track, item->time);
	if (item->name)
		json_string_member(json, "name", item->name);
	if (item->category)
		json_string_member(json, "cat", item->category);
	if (item->flow)
		json_string_member(json, "id", item->flow);
	/* An instant of the whole run has the global scope. */
	if (syntax[item->kind].key)
		json_string_member(json, syntax[item->kind].key,
				   item->track ? syntax[item->kind].value : "g");
	if (item->kind == ITEM_SLICE)
		write_time(json, "dur", item->duration);
	end_line(trace, tracks->arguments.list, tracks->arguments.count);
}

static bool flush(struct sink *sink, u64 time, struct error *error)
{
	struct chrome_trace *trace = container_of(sink, struct chrome_trace, sink);

	if (fflush(trace->json.out) || ferror(trace->json.out))
		must_exist(NULL);
	fwrite(trace->pending, 1, trace->pending_size, trace->request.file->stream);
	fseek(trace->json.out, 0, SEEK_SET);
	return output_file_flush(trace->request.file, error);
}

static bool flush_if_due(struct chrome_trace *trace, u64 more_events, struct error *error)
{
	size_t limit = trace->request.options->flush_events;

	if (!more_events)
		return true;
	trace->unflushed += more_events;
	if ((!limit || trace->unflushed < limit) &&
	    (size_t)ftell(trace->json.out) < MAX_PENDING_SIZE)
		return true;
	trace->unflushed = 0;
	return flush(&trace->sink, 0, error);
}

static bool take(struct sink *sink, const struct event *event, struct error *error)
{
	struct chrome_trace *trace = container_of(sink, struct chrome_trace, sink);
	u64 before = trace->lines;
	/* One that only lengthens slices counts too, or a steady loop would never show. */
	bool counts = !event_is(event, STARTS_OBJECT | ENDS_OBJECT);

	tracks_take(&trace->tracks, event);
	/* Few events may follow, and whoever reads the growing file must know of the gap. */
	if (event->kind == EVENT_LOSS)
		trace->unflushed = trace->request.options->flush_events;
	return flush_if_due(trace, max_u64(trace->lines - before, counts), error);
}

static bool tick(struct sink *sink, u64 time, struct error *error)
{
	struct chrome_trace *trace = container_of(sink, struct chrome_trace, sink);
	u64 before = trace->lines;

	if (!trace->is_published) {
		trace->is_published = true;
		if (!output_file_publish(trace->request.file, error))
			return false;
	}
	tracks_sweep(&trace->tracks, track_time(&trace->tracks, time));
	return flush_if_due(trace, trace->lines - before, error);
}

static void describe_run(struct json *json, const struct results *results)
{
	const struct run *run = &results->run;
	auto_vec name_list lower_bounds = list_lower_bounds(results);

	json_string_member(json, "version", "profbpf " PROFBPF_VERSION);
	if (run->target)
		json_string_member(json, "target", catalog_string(&results->catalog, run->target));
	if (run->start_time)
		json_string_member(json, "start_time", format_utc(run->start_time).text);
	if (run->start_monotonic)
		json_uint_member(json, "start_monotonic_ns", run->start_monotonic);
	if (run->frequency_hz)
		json_uint_member(json, "frequency_hz", run->frequency_hz);
	json_uint_member(json, "samples", results->samples.total.count);
	json_uint_member(json, "lost_events", results_lost(results));
	json_uint_member(json, "damaged_batches", run->damaged_batches);
	json_bool_member(json, "truncated", run->truncated);
	json_begin_array(json, "lower_bounds");
	vec_for_each(name, &lower_bounds)
		json_string(json, *name);
	json_end_array(json);
}

static bool finish(struct sink *sink, struct error *error)
{
	struct chrome_trace *trace = container_of(sink, struct chrome_trace, sink);

	tracks_finish(&trace->tracks);
	fputs("],\"otherData\":", trace->json.out);
	json_begin_object(&trace->json, NULL);
	describe_run(&trace->json, trace->request.results);
	json_end_object(&trace->json);
	fputs("}\n", trace->json.out);
	return flush(sink, 0, error) && output_file_finish(trace->request.file, error);
}

static void destroy(struct sink *sink)
{
	struct chrome_trace *trace = container_of(sink, struct chrome_trace, sink);

	tracks_deinit(&trace->tracks);
	vec_deinit(&trace->ids);
	map_deinit(&trace->used_ids);
	fclose(trace->json.out);
	json_deinit(&trace->json);
	free(trace->pending);
	free(trace);
}

static struct sink *create_chrome_trace(const struct export_request *request)
{
	struct chrome_trace *trace = NEW(struct chrome_trace);

	*trace = (struct chrome_trace){{take, tick, finish, destroy, flush},
				       *request,
				       {request->results, write_name, write_item}};
	tracks_init(&trace->tracks);
	vec_push(&trace->ids, 0);
	json_init(&trace->json, must_exist(open_memstream(&trace->pending, &trace->pending_size)),
		  false);
	__fsetlocking(trace->json.out, FSETLOCKING_BYCALLER);
	fputs("{\"traceEvents\":[\n", trace->json.out);
	return &trace->sink;
}

const struct output_format trace_format = {
	"trace", {".json"}, "a Chrome trace", create_chrome_trace, .holds_events = true};
