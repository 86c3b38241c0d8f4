/*
 * A flame chart on each thread's track, and a counter of the cores that each process uses.
 *
 * A sample covers the CPU time that led up to it, and the calls that it shares with the sample
 * before it go on as one slice. A track's time only moves forward, so its slices always nest.
 */
#include "analysis/track.h"
#include "features/cpu/events.h"

#define MAX_SLICE_DEPTH 250	      /* older Perfettos drop slices from 255 deep */
#define SHORTEST_SAMPLE 1000	      /* ns. Viewers reorder slices that have no length. */
#define IDLE_TIME (2 * NS_PER_SECOND) /* longer than any sampling period */
#define COUNTER_WINDOW (100 * NS_PER_MS)

struct open_slice {
	u64 identity;
	u64 samples_before;
};

struct flame_chart {
	u32 track;
	u64 end; /* of the last sample's slices */
	u64 samples;
	VEC(struct open_slice) slices;
};

struct core_counter {
	u32 track;
	u64 window;
	u64 cpu_ns; /* in that window */
};

struct cpu_tracks {
	VEC(struct flame_chart) charts;	   /* by track */
	VEC(struct core_counter) counters; /* the same */
	VEC(u32) open_charts;
	u64 swept_at;
};

/* One row of a sample's slices. */
struct row {
	enum { FRAME_ROW, LABELS_ROW, OMITTED_ROW } kind;
	u32 id; /* of the frame or the label set */
};

/* The labels, then the frames from the outermost. A stack that is too deep loses its middle. */
static size_t list_rows(const struct catalog *catalog, const struct event *sample,
			struct row rows[MAX_SLICE_DEPTH])
{
	u32 frames[MAX_STACK_DEPTH];
	size_t depth = catalog_stack_frames(catalog, sample->stack, frames), count = 0;

	if (!depth)
		frames[depth++] = 0;
	if (sample->labels)
		rows[count++] = (struct row){LABELS_ROW, sample->labels};
	for (size_t i = 0; i < depth; i++) {
		if (count == MAX_SLICE_DEPTH / 2 && depth - i > MAX_SLICE_DEPTH - count) {
			rows[count++] = (struct row){OMITTED_ROW};
			i = depth - (MAX_SLICE_DEPTH - count);
		}
		rows[count++] = (struct row){FRAME_ROW, frames[i]};
	}
	return count;
}

/* A slice goes on while its function does, whatever the address. */
static u64 identity_of(const struct catalog *catalog, struct row row)
{
	if (row.kind != FRAME_ROW)
		return pair_key(row.id, UINT32_MAX - row.kind);

	const struct frame *frame = catalog_frame(catalog, row.id);

	return pair_key(frame->name, frame->module);
}

static void begin_slice(struct tracks *tracks, const struct flame_chart *chart, const char *name,
			const char *category)
{
	tracks_add(tracks,
		   (struct track_item){ITEM_SLICE_BEGIN, chart->track, chart->end, name, category});
}

static void begin_frame(struct tracks *tracks, const struct flame_chart *chart, u32 id)
{
	const struct catalog *catalog = &tracks->results->catalog;
	const struct frame *frame = catalog_frame(catalog, id);
	struct fields *arguments = &tracks->arguments;

	ADD_FIELDS(arguments,
		   string_field(arguments, "module", catalog_module(catalog, frame->module)->name),
		   string_field(arguments, "file", frame->file),
		   field_if(frame->flags & FRAME_INLINED, flag_field("inlined", true)));
	begin_slice(tracks, chart, frame_name(catalog, frame),
		    frame->flags & FRAME_KERNEL ? "cpu,kernel" : "cpu");
}

static void begin_labels(struct tracks *tracks, const struct flame_chart *chart, u32 set)
{
	auto_buffer struct buffer name = {0};

	describe_label_set(&name, &tracks->results->catalog, set);
	begin_slice(tracks, chart, buffer_string(&name), "labels");
}

static void end_slices(struct tracks *tracks, struct flame_chart *chart, size_t kept)
{
	for (; chart->slices.count > kept; chart->slices.count--) {
		u64 samples = chart->samples - vec_last(&chart->slices)->samples_before;

		ADD_FIELDS(&tracks->arguments, number_field("samples", samples));
		tracks_add(tracks, (struct track_item){ITEM_SLICE_END, chart->track, chart->end});
	}
}

static void change_slices(struct tracks *tracks, struct flame_chart *chart,
			  const struct event *sample)
{
	const struct catalog *catalog = &tracks->results->catalog;
	struct row rows[MAX_SLICE_DEPTH];
	size_t count = list_rows(catalog, sample, rows), shared = 0;

	while (shared < count && shared < chart->slices.count &&
	       chart->slices.items[shared].identity == identity_of(catalog, rows[shared]))
		shared++;
	end_slices(tracks, chart, shared);
	for (size_t i = shared; i < count; i++) {
		if (rows[i].kind == FRAME_ROW)
			begin_frame(tracks, chart, rows[i].id);
		else if (rows[i].kind == LABELS_ROW)
			begin_labels(tracks, chart, rows[i].id);
		else
			begin_slice(tracks, chart, "[frames left out]", "cpu");
		vec_push(&chart->slices, {identity_of(catalog, rows[i]), chart->samples});
	}
	add_to(&chart->samples, sample_count(sample));
}

static void draw_cores(struct tracks *tracks, const struct core_counter *counter)
{
	ADD_FIELDS(&tracks->arguments,
		   real_field("cores", (double)counter->cpu_ns / COUNTER_WINDOW));
	tracks_add(tracks, (struct track_item){ITEM_COUNTER, counter->track,
					       counter->window * COUNTER_WINDOW, "CPU"});
}

static void advance_counter(struct tracks *tracks, struct core_counter *counter, u64 window)
{
	if (window <= counter->window)
		return;
	if (counter->cpu_ns) {
		draw_cores(tracks, counter);
		counter->cpu_ns = 0;
		if (++counter->window < window)
			draw_cores(tracks, counter);
	}
	counter->window = window;
}

/* Profiles from other tools give all their samples one time. Those are laid end to end. */
static u64 untimed_length(const struct event *sample)
{
	return sample->value ?: min_u64(sample_count(sample), UINT32_MAX) * NS_PER_MS;
}

static void draw_sample(struct cpu_tracks *cpu, struct tracks *tracks, const struct event *sample)
{
	const struct run *run = &tracks->results->run;
	/* Where calls are traced, they have the thread's own track. */
	u32 track = run_has_traces(run) ? thread_side_track(tracks, sample, "samples")
					: thread_track(tracks, sample);
	u32 process = tracks->list.items[track].process;

	for (u32 next = cpu->charts.count; next <= track; next++)
		vec_push(&cpu->charts, {next});
	for (u32 next = cpu->counters.count; next <= process; next++)
		vec_push(&cpu->counters, {next});

	struct flame_chart *chart = &cpu->charts.items[track];
	struct core_counter *counter = &cpu->counters.items[process];
	u64 time = track_time(tracks, sample->time);
	u64 start = time - min_u64(time, sample->age ?: sample->value), end = time;

	if (!chart->slices.count)
		vec_push(&cpu->open_charts, track);
	if (is_imported_sum(run, sample)) {
		end = add_saturating(chart->end, untimed_length(sample));
	} else {
		/* Samples jitter, so a gap of less than half of one is no pause. */
		if (start > chart->end &&
		    (!chart->slices.count || start - chart->end > sample->value / 2)) {
			end_slices(tracks, chart, 0);
			chart->end = start;
		}
		advance_counter(tracks, counter, time / COUNTER_WINDOW);
		add_to(&counter->cpu_ns, sample->value);
	}
	change_slices(tracks, chart, sample);
	chart->end = max_u64(end, add_saturating(chart->end, SHORTEST_SAMPLE));
}

static void close_charts(struct cpu_tracks *cpu, struct tracks *tracks, u64 ended_by)
{
	vec_for_each(track, &cpu->open_charts) {
		struct flame_chart *chart = &cpu->charts.items[*track];

		if (chart->end <= ended_by) {
			end_slices(tracks, chart, 0);
			vec_deinit(&chart->slices);
		}
	}
	vec_keep_if(track, &cpu->open_charts, cpu->charts.items[*track].end > ended_by);
}

/* Ends the slices of the threads that have not run for a while. */
static void sweep(void *state, struct tracks *tracks, u64 time)
{
	struct cpu_tracks *cpu = state;

	if (time == END_OF_TRACKS) {
		close_charts(cpu, tracks, UINT64_MAX);
		vec_for_each(counter, &cpu->counters)
			advance_counter(tracks, counter, UINT64_MAX);
	} else if (time >= add_saturating(cpu->swept_at, IDLE_TIME)) {
		cpu->swept_at = time;
		close_charts(cpu, tracks, time - IDLE_TIME);
	}
}

static void take(void *state, struct tracks *tracks, const struct event *event)
{
	sweep(state, tracks, track_time(tracks, event->time));
	if (event->kind == EVENT_CPU_SAMPLE)
		draw_sample(state, tracks, event);
}

static void deinit(void *state)
{
	struct cpu_tracks *cpu = state;

	vec_for_each(chart, &cpu->charts)
		vec_deinit(&chart->slices);
	vec_deinit(&cpu->charts);
	vec_deinit(&cpu->counters);
	vec_deinit(&cpu->open_charts);
}

const struct track_type cpu_tracks = {sizeof(struct cpu_tracks), take, sweep, deinit};
