/* What a program marks with profbpf.h. */
#include "pipeline/traced_process.h"

#define MAX_ZONE_TEXT 4096
#define MAX_FRAME_SIZE MIB

static u32 name_at(const struct traced_process *process, const struct probe_hit *hit,
		   const char *unnamed)
{
	return mark_name(&process->probes->names, &hit->values[READING_TEXT], unnamed);
}

static u32 stack_at(const struct traced_process *process, const struct probe_hit *hit, u32 name)
{
	struct live_probes *probes = process->probes;

	return mark_stack(&probes->names,
			  &live_process_of(probes->tasks, &hit->record->header)->space, hit, name);
}

void begin_zone(struct traced_process *process, const struct probe_hit *hit)
{
	u32 name = name_at(process, hit, "zone");
	u64 sp = hit->values[READING_ZONE_SP].value;
	bool is_on_stack = (u64)llabs((i64)(hit->at.level - sp)) < MAX_FRAME_SIZE;
	struct open_call *zone = open_calls_enter(
		&process->zones,
		&(struct call_entry){hit->at, .function = hit->site->subject, name, .is_sure = true,
				     .coroutine_sp = is_on_stack ? 0 : sp});

	zone->stack = stack_at(process, hit, name);
	note_beginning(process->probes, zone, hit);
	if (process->probes->request->counters & COUNTER_PC)
		notes_of(zone)->callee_pc = function_address_in(
			&live_process_of(process->probes->tasks, &hit->record->header)->space, hit);
	open_calls_trim(&process->zones, zone);
}

static void annotate_zone(struct traced_process *process, const struct probe_hit *hit)
{
	struct open_call *zone = open_calls_innermost(&process->zones, hit->at.tid);

	/* After a loss, the innermost zone may be one that we have not seen. */
	if (!zone || zone->entry.at.drops != hit->at.drops)
		return;
	if (hit->site->mark == MARK_ZONE_NAME) {
		open_calls_rename(&process->zones, zone, name_at(process, hit, "zone"));
		zone->stack = renamed_stack(&process->probes->names, zone->stack, zone->entry.name);
		return;
	}

	struct call_notes *notes = notes_of(zone);

	if (hit->site->mark == MARK_ZONE_VALUE) {
		notes->has_value = true;
		notes->value = (i64)hit->values[0].value;
	} else if (notes->text.size < MAX_ZONE_TEXT) {
		buffer_text(&notes->text, notes->has_text ? "\n" : "");
		append_read_text(&notes->text, &hit->values[READING_TEXT]);
		buffer_text(&notes->text, notes->text.size < MAX_ZONE_TEXT ? "" : "…");
		notes->has_text = true;
	}
}

static struct frame_series *series_of(struct traced_process *process, u32 name)
{
	struct frame_series *series = map_get_pointer(&process->frame_series, name);

	if (!series) {
		series = NEW(struct frame_series);
		map_put_pointer(&process->frame_series, name, series);
	}
	return series;
}

static void deliver_frame(struct traced_process *process, const struct open_frame *frame, u32 flags,
			  u64 time)
{
	deliver_traced(process->probes,
		       &(struct event){.time = time,
				       .value = time - min_u64(time, frame->at.time),
				       .kind = EVENT_FRAME,
				       .flags = flags,
				       .pid = process->pid,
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

static void mark_frame(struct traced_process *process, struct frame_series *series,
		       struct open_frame now)
{
	struct open_frame ended = now;

	ended.at.time = series->last_mark.at.time ?: now.at.time;
	deliver_frame(process, &ended,
		      outcome_flags(&series->last_mark, now.at.drops, CALL_RETURNED), now.at.time);
	series->last_mark = now;
}

/* The thread's own, or else for an end the oldest, as another thread may have started it. */
static void end_region(struct traced_process *process, struct frame_series *series,
		       const struct probe_hit *hit)
{
	bool is_end = hit->site->mark == MARK_FRAME_END;
	struct open_frame *region = is_end && series->regions.count ? series->regions.items : NULL;

	vec_for_each(open, &series->regions)
		region = open->at.tid == hit->at.tid ? open : region;
	if (!region)
		return;
	deliver_frame(process, region,
		      FRAME_IS_REGION | outcome_flags(region, hit->at.drops,
						      is_end ? CALL_RETURNED : CALL_UNTIMED),
		      hit->at.time);
	memmove(region, region + 1, (vec_last(&series->regions) - region) * sizeof(*region));
	series->regions.count--;
}

static void take_frame(struct traced_process *process, const struct probe_hit *hit)
{
	u32 name = name_at(process, hit, "frame");
	struct frame_series *series = series_of(process, name);

	if (hit->site->mark != MARK_FRAME)
		end_region(process, series, hit);
	if (hit->site->mark == MARK_FRAME_END)
		return;

	struct open_frame now = {hit->at, stack_at(process, hit, name),
				 labels_at(process->probes, hit)};

	if (hit->site->mark == MARK_FRAME)
		mark_frame(process, series, now);
	else
		vec_push(&series->regions, now);
}

void end_frames(struct traced_process *process, enum call_outcome outcome, u64 time)
{
	map_for_each(slot, &process->frame_series) {
		struct frame_series *series = map_slot_pointer(slot);

		vec_for_each(region, &series->regions)
			deliver_frame(
				process, region,
				FRAME_IS_REGION |
					outcome_flags(region, process->probes->drops, outcome),
				time);
		vec_deinit(&series->regions);
		free(series);
	}
	map_deinit(&process->frame_series);
}

static void take_message_or_plot(struct traced_process *process, const struct probe_hit *hit)
{
	struct live_probes *probes = process->probes;
	auto_buffer struct buffer text = {0};
	struct event event = {.time = hit->at.time,
			      .pid = process->pid,
			      .tid = hit->at.tid,
			      .labels = labels_at(probes, hit)};
	struct details details = {0};

	if (hit->site->mark == MARK_PLOT) {
		event.kind = EVENT_PLOT;
		event.stack = stack_at(process, hit, name_at(process, hit, "plot"));
		event.value = hit->values[READING_NUMBER].value;
	} else {
		event.kind = EVENT_MESSAGE;
		event.stack = stack_at(process, hit,
				       catalog_add_string(probes->names.namer->catalog, "message"));
		append_read_text(&text, &hit->values[READING_TEXT]);
		set_text_detail(&details, DETAIL_TEXT, buffer_bytes(&text));
	}
	deliver_traced(probes, &event, &details);
}

static void name_thread(struct traced_process *process, const struct probe_hit *hit)
{
	struct live_task *task =
		&live_thread_of(process->probes->tasks, &hit->record->header)->task;
	u32 name = name_at(process, hit, "");

	task->is_announced &= task->given_name == name;
	task->given_name = name;
}

void take_mark(struct traced_process *process, const struct probe_hit *hit)
{
	switch (hit->site->mark) {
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
