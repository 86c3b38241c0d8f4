/* What a program marks with profbpf.h. */
#include <xxhash.h>

#include "base/text.h"
#include "features/calls/events.h"
#include "features/calls/hooks.h"
#include "features/zones/zones.h"

#define MAX_ZONE_TEXT 4096
#define MAX_FRAME_SIZE MIB
#define MAX_MARK_NAMES 4096 /* a program can make them up as it goes */

struct zones_decoder {
	struct decoder_state base;
	struct tracer *tracer;
	size_t zone_type;
	struct map names;   /* by the hash of their bytes, as strings */
	struct map by_site; /* a mark's stack of one frame, but for its name */
	struct map by_name; /* by (that, name) */
};

struct open_frame {
	struct probe_moment at;
	u32 stack, labels;
};

/* The frames of one name. */
struct frame_series {
	struct open_frame last_mark;
	VEC(struct open_frame) regions; /* at most one for each thread, oldest first */
};

struct marked_process {
	struct decoder_process base;
	struct spans *zones;
	struct map frame_series; /* by name */
};

static const struct span_type zone_type = {EVENT_ZONE, DETAIL_TEXT,
					   .end_function = "profbpf_zone_end_"};

static bool init(void *state)
{
	struct zones_decoder *decoder = state;

	if (!run_has(decoder->base.pipeline->run, &zones_feature))
		return false;
	decoder->tracer = pipeline_state_of(decoder->base.pipeline, &calls_feature);
	decoder->zone_type = tracer_add_span_type(decoder->tracer, &zone_type);
	return true;
}

static void deinit(void *state)
{
	struct zones_decoder *decoder = state;

	map_deinit(&decoder->names);
	map_deinit(&decoder->by_site);
	map_deinit(&decoder->by_name);
}

static void init_process(void *state)
{
	struct marked_process *process = state;
	const struct zones_decoder *decoder = process->base.state;

	process->zones = tracer_spans_of(decoder->tracer, process->base.pid, decoder->zone_type);
}

/* With a mark if it is cut, or could not be read. */
static void append_read_text(struct buffer *out, const struct read_value *text)
{
	if (text->text.data)
		buffer_append(out, text->text.data,
			      text->is_cut ? text_whole_characters(text->text) : text->text.size);
	else if (text->value || !text->is_known)
		buffer_text(out, "[unreadable]");
	buffer_text(out, text->is_cut ? "…" : "");
}

/* A string. `unnamed` stands for NULL. */
static u32 name_at(const struct marked_process *process, const struct probe_hit *hit,
		   const char *unnamed)
{
	struct zones_decoder *decoder = process->base.state;
	const struct read_value *text = &hit->values[ARG_TEXT];
	struct catalog *catalog = decoder->base.pipeline->catalog;

	if (!text->text.size)
		return catalog_add_string(catalog, text->value && !text->text.data ? "[unreadable]"
										   : unnamed);

	u64 hash = XXH3_64bits_withSeed(text->text.data, text->text.size, hash_seed);
	u32 name = map_get(&decoder->names, hash);

	if (name)
		return name;
	if (decoder->names.count == MAX_MARK_NAMES) {
		namer_note(
			&decoder->base.pipeline->namer,
			xasprintf("the program gave more than %u names to zones, frames, plots and "
				  "threads, so later ones are \"[other]\"; put what varies in "
				  "PROFBPF_ZONE_TEXT",
				  MAX_MARK_NAMES));
		return catalog_add_string(catalog, "[other]");
	}

	auto_buffer struct buffer whole = {0};

	append_read_text(&whole, text);
	name = catalog_add_text(catalog, buffer_string(&whole), whole.size);
	map_put(&decoder->names, hash, name);
	return name;
}

static u32 renamed_stack(struct zones_decoder *decoder, u32 stack, u32 name)
{
	struct catalog *catalog = decoder->base.pipeline->catalog;
	u32 renamed = map_get(&decoder->by_name, pair_key(stack, name));

	if (!renamed) {
		struct frame frame = *innermost_frame_of(catalog, stack);

		frame.name = name;
		renamed = stack_of_frame(catalog, frame);
		map_put(&decoder->by_name, pair_key(stack, name), renamed);
	}
	return renamed;
}

static u32 stack_at(const struct marked_process *process, const struct probe_hit *hit, u32 name)
{
	struct zones_decoder *decoder = process->base.state;
	struct catalog *catalog = decoder->base.pipeline->catalog;
	struct bytes file = hit->values[ARG_FILE].text;
	u32 stack = map_get(&decoder->by_site, hit->record->site);

	/* Only a site's first hits carry the file. */
	if (!stack || file.size) {
		struct frame frame = frame_of_site(&decoder->base.pipeline->namer, hit);

		frame.file = catalog_add_text(catalog, (const char *)file.data ?: "", file.size);
		frame.line = hit->values[ARG_LINE].value;
		stack = stack_of_frame(catalog, frame);
		map_put(&decoder->by_site, hit->record->site, stack);
	}
	return renamed_stack(decoder, stack, name);
}

static void begin_zone(struct marked_process *process, const struct probe_hit *hit)
{
	u32 name = name_at(process, hit, "zone");
	u64 sp = hit->values[ARG_ZONE_SP].value;
	bool is_on_stack = (u64)llabs((i64)(hit->at.cfa - sp)) < MAX_FRAME_SIZE;
	struct open_call *zone = open_calls_enter(
		&process->zones->open,
		&(struct call_entry){hit->at, .function = hit->site->target, name,
				     .is_end_probed = true, .coroutine_sp = is_on_stack ? 0 : sp});

	zone->stack = stack_at(process, hit, name);
	tracer_begin(process->zones->tracer, zone, hit);
	if (process->zones->tracer->counters & COUNTER_PC)
		extras_of(zone)->callee_pc = function_address_of(hit);
	open_calls_trim(&process->zones->open, zone);
}

static void annotate_zone(struct marked_process *process, const struct probe_hit *hit)
{
	struct open_call *zone = open_calls_innermost(&process->zones->open, hit->at.tid);

	/* After a loss, the innermost zone may be one that we have not seen. */
	if (!zone || zone->entry.at.drops != hit->at.drops)
		return;
	if (hit->site->hook == MARK_ZONE_NAME) {
		open_calls_rename(&process->zones->open, zone, name_at(process, hit, "zone"));
		zone->stack = renamed_stack(process->base.state, zone->stack, zone->entry.name);
		return;
	}

	struct call_extras *extras = extras_of(zone);

	if (hit->site->hook == MARK_ZONE_VALUE) {
		extras->has_value = true;
		extras->value = (i64)hit->values[0].value;
	} else if (extras->text.size < MAX_ZONE_TEXT) {
		buffer_text(&extras->text, extras->has_text ? "\n" : "");
		append_read_text(&extras->text, &hit->values[ARG_TEXT]);
		buffer_text(&extras->text, extras->text.size < MAX_ZONE_TEXT ? "" : "…");
		extras->has_text = true;
	}
}

static void emit_frame(struct marked_process *process, const struct open_frame *frame, u32 flags,
		       u64 time)
{
	tracer_emit(process->zones->tracer,
		    &(struct event){.time = time,
				    .value = time - min_u64(time, frame->at.time),
				    .kind = EVENT_FRAME,
				    .flags = flags,
				    .pid = process->base.pid,
				    .tid = frame->at.tid,
				    .stack = frame->stack,
				    .labels = frame->labels},
		    &(struct details){0});
}

static u32 outcome_flags(const struct open_frame *frame, u32 drops, enum call_outcome outcome)
{
	return (frame->at.time && frame->at.drops == drops ? outcome : CALL_UNTIMED)
	       << CALL_OUTCOME_SHIFT;
}

static void mark_frame(struct marked_process *process, struct frame_series *series,
		       struct open_frame now)
{
	struct open_frame ended = now;

	ended.at.time = series->last_mark.at.time ?: now.at.time;
	emit_frame(process, &ended, outcome_flags(&series->last_mark, now.at.drops, CALL_RETURNED),
		   now.at.time);
	series->last_mark = now;
}

/* The thread's own, or else for an end the oldest, as another thread may have started it. */
static void end_region(struct marked_process *process, struct frame_series *series,
		       const struct probe_hit *hit)
{
	bool is_end = hit->site->hook == MARK_FRAME_END;
	struct open_frame *region = is_end && series->regions.count ? series->regions.items : NULL;

	vec_for_each(open, &series->regions)
		region = open->at.tid == hit->at.tid ? open : region;
	if (!region)
		return;
	emit_frame(process, region,
		   FRAME_IS_REGION | outcome_flags(region, hit->at.drops,
						   is_end ? CALL_RETURNED : CALL_UNTIMED),
		   hit->at.time);
	memmove(region, region + 1, (vec_last(&series->regions) - region) * sizeof(*region));
	series->regions.count--;
}

static void take_frame(struct marked_process *process, const struct probe_hit *hit)
{
	u32 name = name_at(process, hit, "frame");
	struct frame_series *series =
		map_get_or_new(&process->frame_series, name, struct frame_series);

	if (hit->site->hook != MARK_FRAME)
		end_region(process, series, hit);
	if (hit->site->hook == MARK_FRAME_END)
		return;

	struct open_frame now = {hit->at, stack_at(process, hit, name),
				 pipeline_labels_of_hit(process->base.pipeline, hit)};

	if (hit->site->hook == MARK_FRAME)
		mark_frame(process, series, now);
	else
		vec_push(&series->regions, now);
}

/* The tracer ends its zones. */
static void end_process(void *state, enum end_cause cause, u64 time)
{
	struct marked_process *process = state;
	enum call_outcome outcome = outcome_of_end(cause);
	u32 drops = process->base.pipeline->probe_drops;

	map_for_each_pointer(struct frame_series, series, &process->frame_series) {
		vec_for_each(region, &series->regions)
			emit_frame(process, region,
				   FRAME_IS_REGION | outcome_flags(region, drops, outcome), time);
		vec_deinit(&series->regions);
	}
	map_destroy(&process->frame_series, free);
}

static void take_message_or_plot(struct marked_process *process, const struct probe_hit *hit)
{
	struct pipeline *pipeline = process->base.pipeline;
	auto_buffer struct buffer text = {0};
	struct event event = {.time = hit->at.time,
			      .pid = process->base.pid,
			      .tid = hit->at.tid,
			      .labels = pipeline_labels_of_hit(pipeline, hit)};
	struct details details = {0};

	if (hit->site->hook == MARK_PLOT) {
		event.kind = EVENT_PLOT;
		event.stack = stack_at(process, hit, name_at(process, hit, "plot"));
		event.value = hit->values[ARG_NUMBER].value;
	} else {
		event.kind = EVENT_MESSAGE;
		event.stack =
			stack_at(process, hit, catalog_add_string(pipeline->catalog, "message"));
		append_read_text(&text, &hit->values[ARG_TEXT]);
		set_text_detail(&details, DETAIL_TEXT, buffer_bytes(&text));
	}
	tracer_emit(process->zones->tracer, &event, &details);
}

static void name_thread(struct marked_process *process, const struct probe_hit *hit)
{
	struct live_task *task =
		&live_thread_of(&process->base.pipeline->tasks, &hit->record->header)->task;
	u32 name = name_at(process, hit, "");

	task->is_announced &= task->given_name == name;
	task->given_name = name;
}

static void take_hit(void *state, struct probe_hit *hit)
{
	struct marked_process *process = state;

	switch (hit->site->hook) {
	case MARK_ZONE_BEGIN:
		begin_zone(process, hit);
		break;
	case MARK_ZONE_END:
		tracer_claim_stack(process->zones->tracer, hit);
		tracer_end(process->zones, hit, hit->site->target, true);
		break;
	case MARK_ZONE_TEXT:
	case MARK_ZONE_VALUE:
	case MARK_ZONE_NAME:
		annotate_zone(process, hit);
		break;
	case MARK_FRAME:
	case MARK_FRAME_START:
	case MARK_FRAME_END:
		take_frame(process, hit);
		break;
	case MARK_MESSAGE:
	case MARK_PLOT:
		take_message_or_plot(process, hit);
		break;
	case MARK_THREAD_NAME:
		name_thread(process, hit);
	}
}

const struct decoder zones_decoder = {
	.size = sizeof(struct zones_decoder),
	.init = init,
	.deinit = deinit,
	.probes = &(const struct probe_decoder){sizeof(struct marked_process), init_process,
						take_hit, .end_process = end_process},
};
