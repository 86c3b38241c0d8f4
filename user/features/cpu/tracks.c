#include "features/cpu/tracks.h"

#define MAX_SLICE_DEPTH 250	      /* older Perfettos drop slices from 255 deep */
#define SHORTEST_SAMPLE 1000	      /* ns. Viewers reorder slices that have no length. */
#define IDLE_TIME (2 * NS_PER_SECOND) /* longer than any sampling period */
#define COUNTER_WINDOW (100 * NS_PER_MS)

enum level_kind { LEVEL_FRAME, LEVEL_LABELS, LEVEL_OMITTED };

/* One row of a sample's slices. */
struct level {
	enum level_kind kind;
	u32 id; /* of the frame or the label set */
};

/* The labels, then the frames from the outermost. A stack that is too deep loses its middle. */
static size_t list_levels(const struct catalog *catalog, const struct event *sample,
			  struct level levels[MAX_SLICE_DEPTH])
{
	u32 frames[MAX_STACK_DEPTH];
	size_t depth = catalog_stack_frames(catalog, sample->stack, frames), count = 0;

	if (!depth)
		frames[depth++] = 0;
	if (sample->labels)
		levels[count++] = (struct level){LEVEL_LABELS, sample->labels};
	for (size_t i = 0; i < depth; i++) {
		if (count == MAX_SLICE_DEPTH / 2 && depth - i > MAX_SLICE_DEPTH - count) {
			levels[count++] = (struct level){LEVEL_OMITTED};
			i = depth - (MAX_SLICE_DEPTH - count);
		}
		levels[count++] = (struct level){LEVEL_FRAME, frames[i]};
	}
	return count;
}

/* A slice goes on while its function does, whatever the address. */
static u64 identity_of(const struct catalog *catalog, struct level level)
{
	if (level.kind != LEVEL_FRAME)
		return pair_key(level.id, UINT32_MAX - level.kind);

	const struct frame *frame = catalog_frame(catalog, level.id);

	return pair_key(frame->name, frame->module);
}

static void begin_frame(struct trace_samples *samples, const struct flame_chart *chart, u32 id)
{
	const struct catalog *catalog = samples->catalog;
	const struct frame *frame = catalog_frame(catalog, id);
	u32 module = catalog_module(catalog, frame->module)->name;
	struct json *json = &samples->writer->json;

	trace_begin_event(samples->writer, "B", chart->place, chart->end,
			  frame_name(catalog, frame));
	json_string_member(json, "cat", frame->flags & FRAME_KERNEL ? "cpu,kernel" : "cpu");
	trace_begin_arguments(samples->writer);
	if (module)
		json_string_member(json, "module", catalog_string(catalog, module));
	if (frame->file)
		json_string_member(json, "file", catalog_string(catalog, frame->file));
	if (frame->flags & FRAME_INLINED)
		json_bool_member(json, "inlined", true);
	trace_end_event(samples->writer);
}

static void begin_level(struct trace_samples *samples, const struct flame_chart *chart,
			struct level level)
{
	if (level.kind == LEVEL_FRAME) {
		begin_frame(samples, chart, level.id);
		return;
	}

	auto_buffer struct buffer name = {0};
	size_t count;
	const struct label_pair *pairs = catalog_labels(samples->catalog, level.id, &count);

	for (size_t i = 0; i < count; i++) {
		buffer_text(&name, i ? ", " : "");
		buffer_text(&name, catalog_string(samples->catalog, pairs[i].key));
		buffer_text(&name, "=");
		buffer_text(&name, catalog_string(samples->catalog, pairs[i].value));
	}
	trace_begin_event(samples->writer, "B", chart->place, chart->end,
			  count ? buffer_string(&name) : "[frames left out]");
	json_string_member(&samples->writer->json, "cat", count ? "labels" : "cpu");
	trace_begin_arguments(samples->writer);
	trace_end_event(samples->writer);
}

static void end_slices(struct trace_samples *samples, struct flame_chart *chart, size_t kept)
{
	for (; chart->slices.count > kept; chart->slices.count--) {
		trace_begin_event(samples->writer, "E", chart->place, chart->end, NULL);
		trace_begin_arguments(samples->writer);
		json_uint_member(&samples->writer->json, "samples",
				 chart->samples - vec_last(&chart->slices)->samples_before);
		trace_end_event(samples->writer);
	}
}

static void change_slices(struct trace_samples *samples, struct flame_chart *chart,
			  const struct event *sample)
{
	struct level levels[MAX_SLICE_DEPTH];
	size_t count = list_levels(samples->catalog, sample, levels), shared = 0;

	while (shared < count && shared < chart->slices.count &&
	       chart->slices.items[shared].identity ==
		       identity_of(samples->catalog, levels[shared]))
		shared++;
	end_slices(samples, chart, shared);
	for (size_t i = shared; i < count; i++) {
		begin_level(samples, chart, levels[i]);
		vec_push(&chart->slices,
			 {identity_of(samples->catalog, levels[i]), chart->samples});
	}
	chart->samples = add_saturating(chart->samples, sample_count(sample));
}

static void write_cores(struct trace_writer *writer, const struct core_counter *counter)
{
	trace_begin_event(writer, "C", counter->place, counter->window * COUNTER_WINDOW, "CPU");
	trace_begin_arguments(writer);
	json_string(&writer->json, "cores");
	json_double(&writer->json, (double)counter->cpu_ns / COUNTER_WINDOW);
	trace_end_event(writer);
}

static void advance_counter(struct trace_writer *writer, struct core_counter *counter, u64 window)
{
	if (window <= counter->window)
		return;
	if (counter->cpu_ns) {
		write_cores(writer, counter);
		counter->cpu_ns = 0;
		if (++counter->window < window)
			write_cores(writer, counter);
	}
	counter->window = window;
}

/* Profiles from other tools give all their samples one time. Those are laid end to end. */
static u64 untimed_length(const struct event *sample)
{
	return sample->value ?: min_u64(sample_count(sample), UINT32_MAX) * NS_PER_MS;
}

void trace_samples_add(struct trace_samples *samples, struct track track, u64 time,
		       const struct event *sample)
{
	while (samples->charts.count <= track.thread)
		vec_push(&samples->charts, {0});
	while (samples->counters.count <= track.process)
		vec_push(&samples->counters, {0});

	struct flame_chart *chart = &samples->charts.items[track.thread];
	struct core_counter *counter = &samples->counters.items[track.process];
	u64 start = time - min_u64(time, sample->age ?: sample->value), end = time;

	chart->place = track.place;
	counter->place = (struct trace_place){track.place.pid, track.place.pid};
	if (!chart->slices.count)
		vec_push(&samples->open_charts, track.thread);
	if (samples->run->lacks_timeline && sample_stack_end(sample) == STACK_END_UNKNOWN) {
		end = add_saturating(chart->end, untimed_length(sample));
	} else {
		/* Samples jitter, so a gap of less than half of one is no pause. */
		if (start > chart->end &&
		    (!chart->slices.count || start - chart->end > sample->value / 2)) {
			end_slices(samples, chart, 0);
			chart->end = start;
		}
		advance_counter(samples->writer, counter, time / COUNTER_WINDOW);
		counter->cpu_ns = add_saturating(counter->cpu_ns, sample->value);
	}
	change_slices(samples, chart, sample);
	chart->end = max_u64(end, add_saturating(chart->end, SHORTEST_SAMPLE));
}

static void close_charts(struct trace_samples *samples, u64 ended_by)
{
	size_t kept = 0;

	vec_for_each(thread, &samples->open_charts) {
		struct flame_chart *chart = &samples->charts.items[*thread];

		if (chart->end > ended_by) {
			samples->open_charts.items[kept++] = *thread;
		} else {
			end_slices(samples, chart, 0);
			vec_deinit(&chart->slices);
		}
	}
	samples->open_charts.count = kept;
}

void trace_samples_sweep(struct trace_samples *samples, u64 time)
{
	if (time < add_saturating(samples->swept_at, IDLE_TIME))
		return;
	samples->swept_at = time;
	close_charts(samples, time - IDLE_TIME);
}

void trace_samples_finish(struct trace_samples *samples)
{
	close_charts(samples, UINT64_MAX);
	vec_for_each(counter, &samples->counters)
		advance_counter(samples->writer, counter, UINT64_MAX);
}

void trace_samples_deinit(struct trace_samples *samples)
{
	vec_for_each(chart, &samples->charts)
		vec_deinit(&chart->slices);
	vec_deinit(&samples->charts);
	vec_deinit(&samples->counters);
	vec_deinit(&samples->open_charts);
}
