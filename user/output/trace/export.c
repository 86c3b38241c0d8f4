/* A Chrome trace, written as events come. All kinds of event share one clock: the run's. */
#include "output/export.h"
#include "base/units.h"
#include "features/calls/tracks.h"
#include "features/cpu/tracks.h"
#include "features/heap/tracks.h"
#include "features/waits/tracks.h"
#include "output/json/lower_bounds.h"

struct chrome_trace {
	struct sink sink;
	struct export_request request;
	struct trace_writer writer;
	struct trace_tracks tracks;
	struct trace_samples samples;
	struct trace_waits waits;
	struct trace_calls calls;
	struct trace_heap heap;
	struct map written_notes; /* a recording repeats them in each segment */
	bool is_published;
	u64 unflushed;
};

static u64 time_in_trace(const struct chrome_trace *trace, u64 time)
{
	return time - min_u64(time, trace->request.results->run.start_time);
}

/* A mark across all tracks. */
static void write_mark(struct chrome_trace *trace, u64 time, const char *name, const char *text)
{
	trace_begin_event(&trace->writer, "i", (struct trace_place){0}, time, name);
	json_string_member(&trace->writer.json, "cat", "profbpf");
	json_string_member(&trace->writer.json, "s", "g");
	trace_begin_arguments(&trace->writer);
	json_string_member(&trace->writer.json, "text", text);
	trace_end_event(&trace->writer);
}

static void write_loss(struct chrome_trace *trace, u64 time, const struct event *loss)
{
	auto_free char *text = xasprintf("%s %s", format_count(loss->value).text,
					 loss_cause_name(loss_cause_of(loss))->meaning);

	write_mark(trace, time, "Lost", text);
}

static void write_note(struct chrome_trace *trace, u64 time, u32 text)
{
	if (map_get(&trace->written_notes, text))
		return;
	map_put(&trace->written_notes, text, true);
	write_mark(trace, time, "Note", catalog_string(&trace->request.results->catalog, text));
}

static bool flush_if_due(struct chrome_trace *trace, u64 more_events, struct error *error)
{
	size_t limit = trace->request.options->flush_events;

	trace->unflushed += more_events;
	if ((!limit || trace->unflushed < limit) && !trace_is_full(&trace->writer))
		return true;
	trace->unflushed = 0;
	return trace_flush(&trace->writer, error);
}

/* Where calls are traced, they have the thread's own track. */
static struct track track_of_sample(struct chrome_trace *trace, const struct event *sample)
{
	struct results *results = trace->request.results;
	struct track track = trace_track_of(&trace->tracks, &trace->writer, results, sample);

	if (!run_has_traces(&results->run))
		return track;
	return trace_side_track(&trace->tracks, &trace->writer, results, track, sample->tid,
				"samples");
}

static bool take(struct sink *sink, const struct event *event, struct error *error)
{
	struct chrome_trace *trace = container_of(sink, struct chrome_trace, sink);
	u64 time = time_in_trace(trace, event->time), before = trace->writer.events;

	trace_samples_sweep(&trace->samples, time);
	if (event->kind == EVENT_CPU_SAMPLE)
		trace_samples_add(&trace->samples, track_of_sample(trace, event), time, event);
	else if (event->kind == EVENT_COROUTINE && !results_slower_than(trace->request.results))
		trace_calls_add_birth(&trace->calls, time, event);
	else if (results_list(trace->request.results, event) && event->kind != EVENT_STALL)
		trace_calls_add(&trace->calls, time, event);
	else if (event->kind == EVENT_WAIT)
		trace_waits_add(&trace->waits, time, event);
	else if (event_is_of_memory(event))
		trace_heap_add(&trace->heap, time, event);
	else if (event->kind == EVENT_LOSS)
		write_loss(trace, time, event);
	else if (event->kind == EVENT_NOTE)
		write_note(trace, time, event->text);
	/* A sample that only lengthens slices counts too, or a steady loop would never show. */
	return flush_if_due(
		trace, max_u64(trace->writer.events - before, !event_is_of_block(event)), error);
}

static bool tick(struct sink *sink, u64 time, struct error *error)
{
	struct chrome_trace *trace = container_of(sink, struct chrome_trace, sink);
	u64 before = trace->writer.events;

	if (!trace->is_published) {
		trace->is_published = true;
		if (!output_file_publish(trace->request.file, error))
			return false;
	}
	trace_samples_sweep(&trace->samples, time_in_trace(trace, time));
	trace_heap_sweep(&trace->heap, time_in_trace(trace, time), false);
	return flush_if_due(trace, trace->writer.events - before, error);
}

static bool flush(struct sink *sink, u64 time, struct error *error)
{
	return trace_flush(&container_of(sink, struct chrome_trace, sink)->writer, error);
}

static void describe_run(struct json *json, const struct results *results)
{
	const struct run *run = &results->run;

	json_string_member(json, "version", "profbpf " PROFBPF_VERSION);
	if (run->target)
		json_string_member(json, "target", catalog_string(&results->catalog, run->target));
	if (run->start_time)
		json_string_member(json, "start_time", format_utc(run->start_time).text);
	if (run->start_monotonic)
		json_uint_member(json, "start_monotonic_ns", run->start_monotonic);
	if (run->frequency_hz)
		json_uint_member(json, "frequency_hz", run->frequency_hz);
	json_uint_member(json, "samples", results->cpu.total.count);
	json_uint_member(json, "lost_events", results_lost(results));
	json_uint_member(json, "damaged_batches", run->damaged_batches);
	json_bool_member(json, "truncated", run->truncated);
	json_lower_bounds(json, results);
}

static bool finish(struct sink *sink, struct error *error)
{
	struct chrome_trace *trace = container_of(sink, struct chrome_trace, sink);
	const struct results *results = trace->request.results;

	trace_samples_finish(&trace->samples);
	trace_heap_sweep(&trace->heap, 0, true);
	if (results->run.truncated)
		write_mark(trace, time_in_trace(trace, results->run.end_time), "Lost",
			   "all that came later, as the recording was cut short");
	trace_begin_description(&trace->writer);
	describe_run(&trace->writer.json, results);
	return trace_finish(&trace->writer, error);
}

static void destroy(struct sink *sink)
{
	struct chrome_trace *trace = container_of(sink, struct chrome_trace, sink);

	trace_writer_deinit(&trace->writer);
	trace_tracks_deinit(&trace->tracks);
	trace_samples_deinit(&trace->samples);
	trace_waits_deinit(&trace->waits);
	trace_calls_deinit(&trace->calls);
	trace_heap_deinit(&trace->heap);
	map_deinit(&trace->written_notes);
	free(trace);
}

struct sink *create_chrome_trace(const struct export_request *request)
{
	struct chrome_trace *trace = NEW(struct chrome_trace);

	*trace = (struct chrome_trace){
		.sink = {take, tick, finish, destroy, flush},
		.request = *request,
		.samples = {&trace->writer, &request->results->catalog, &request->results->run},
		.waits = {&trace->writer, &trace->tracks, request->results},
		.calls = {&trace->writer, &trace->tracks, request->results},
		.heap = {&trace->writer, &trace->tracks, request->results},
	};
	trace_writer_init(&trace->writer, request->file);
	return &trace->sink;
}
