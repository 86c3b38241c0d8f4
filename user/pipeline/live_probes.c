#include "pipeline/live_probes.h"

#include "features/calls/counters.h"
#include "features/calls/statement.h"
#include "pipeline/traced_process.h"
#include "planner/mark_plan.h"

#define SUMMING_TIME (250 * NS_PER_MS)

struct hook_hit hook_hit_of(const struct probe_hit *hit)
{
	return (struct hook_hit){
		&hit->plan->plan,    hit->site,	    hit->values,
		hit->plan->file_key, hit->at.time,  hit->at.level,
		hit->at.tid,	     hit->at.drops, .user_task = hit->record->user_task};
}

bool ends_program(const struct record_header *record)
{
	return record->kind == RECORD_EXEC || record->kind == RECORD_PROCESS_EXIT ||
	       (record->kind == RECORD_FORK && record->pid == record->tid);
}

struct call_notes *notes_of(struct open_call *call)
{
	if (!call->notes)
		call->notes = NEW(struct call_notes);
	return call->notes;
}

u32 own_labels_at(struct live_probes *probes, const struct probe_hit *hit)
{
	const struct record_header *header = &hit->record->header;

	if (!hit->record->labels)
		return 0;
	return live_labels_by_id(probes->labels, live_process_of(probes->tasks, header),
				 &live_thread_of(probes->tasks, header)->labels.of_probes,
				 hit->record->labels);
}

u32 labels_at(struct live_probes *probes, const struct probe_hit *hit)
{
	u32 own = own_labels_at(probes, hit);

	return probes->request->has_coroutines
		       ? attributed_labels(probes, hit->record->header.pid, hit->at.tid, own)
		       : own;
}

void note_beginning(struct live_probes *probes, struct open_call *call, const struct probe_hit *hit)
{
	call->labels = labels_at(probes, hit);
	if (hit->counters) {
		notes_of(call)->counters = *hit->counters;
		notes_of(call)->has_counters = true;
	}
}

void deliver_traced(struct live_probes *probes, struct event *event, struct details *details)
{
	bool is_call = event->kind == EVENT_CALL || event->kind == EVENT_ZONE;

	if (is_call && event_has_duration(event) &&
	    event->value < probes->request->slower_than_ns) {
		call_sums_add(&probes->sums, event, details);
		return;
	}
	if (probes->request->counters & COUNTER_EVENT)
		set_detail(details, DETAIL_SEQUENCE, (i64)++probes->sequence);
	event->payload = encode_details(details, &probes->payload);
	probes->deliver(probes->context, event);
}

/* BPF takes one stack where calls end, though several probes may fire there. */
static void add_callers(struct live_probes *probes, const struct open_call *call,
			struct event *event)
{
	struct catalog *catalog = probes->names.namer->catalog;
	const struct probe_stack *taken =
		&live_thread_of(probes->tasks, &probes->exit->record->header)->probe_stack;

	if (taken->time < call->entry.at.time || taken->level != call->entry.at.level)
		return;

	u32 callers = taken->named.stack;

	if (!strcmp(frame_name(catalog, innermost_frame_of(catalog, callers)), "profbpf_zone_end_"))
		callers = catalog_stack(catalog, callers).caller;
	event->stack =
		catalog_add_stack(catalog, callers, catalog_stack(catalog, call->stack).frame);
	event->flags |= taken->named.flags;
}

static void add_notes(struct live_probes *probes, const struct open_call *call,
		      const struct event *event, struct details *details)
{
	const struct probe_hit *exit =
		call_outcome_of(event) == CALL_RETURNED ? probes->exit : NULL;
	struct call_notes *notes = call->notes;
	u64 heap_bytes;

	if (exit && probes->request->counters & COUNTER_MEMORY &&
	    live_heap_in_use(probes, event->pid, &heap_bytes))
		set_detail(details, DETAIL_HEAP, (i64)heap_bytes);
	if (exit && exit->counters && notes->has_counters)
		add_counter_details(details, probes->request->counters,
				    (struct counted_call){&notes->counters, exit->counters,
							  event->value,
							  exit->at.tid == call->entry.at.tid});
	if (exit && notes->has_text && event->kind == EVENT_CALL)
		write_results(&notes->text, call->entry.function, exit);
	if (notes->has_text)
		set_text_detail(details, event->kind == EVENT_CALL ? DETAIL_STATEMENT : DETAIL_TEXT,
				buffer_bytes(&notes->text));
	if (notes->has_value)
		set_detail(details, DETAIL_VALUE, notes->value);
	set_amount(details, DETAIL_CALLEE_PC, notes->callee_pc);
	if (notes->caller) {
		const char *caller = catalog_string(probes->names.namer->catalog, notes->caller);

		set_amount(details, DETAIL_CALLER_PC, call->entry.return_address);
		set_text_detail(details, DETAIL_CALLER, bytes_of(caller, strlen(caller)));
	}
}

static void deliver_ended(struct traced_process *process, const struct open_call *call,
			  enum event_kind kind, enum call_outcome outcome, u64 time)
{
	struct live_probes *probes = process->probes;
	struct call_notes *notes = call->notes;
	struct event event = {.time = time,
			      .value = time - call->entry.at.time,
			      .kind = kind,
			      .flags = outcome << CALL_OUTCOME_SHIFT,
			      .pid = process->pid,
			      .tid = call->entry.at.tid,
			      .stack = call->stack,
			      .labels = call->labels};
	struct details details;

	details.present = 0;
	set_amount(&details, DETAIL_CHILDREN_NS, call->children_ns);
	set_amount(&details, DETAIL_RECURSIVE_NS, call->recursive_ns);
	set_amount(&details, DETAIL_LANE, call->lane);
	if (outcome == CALL_RETURNED && event.value >= probes->request->slower_than_ns)
		add_callers(probes, call, &event);
	if (notes)
		add_notes(probes, call, &event, &details);
	deliver_traced(probes, &event, &details);
	if (notes)
		buffer_deinit(&notes->text);
	free(notes);
}

static void deliver_call(void *context, const struct open_call *call, enum call_outcome outcome,
			 u64 time)
{
	deliver_ended(context, call, EVENT_CALL, outcome, time);
}

static void deliver_zone(void *context, const struct open_call *zone, enum call_outcome outcome,
			 u64 time)
{
	deliver_ended(context, zone, EVENT_ZONE, outcome, time);
}

static struct traced_process *traced_process_of(struct live_probes *probes, u32 pid)
{
	struct traced_process *process = map_get_pointer(&probes->processes, pid);

	if (!process) {
		process = NEW(struct traced_process);
		*process =
			(struct traced_process){probes,
						pid,
						{deliver_call, process, .levels_are_ordered = true},
						{deliver_zone, process}};
		map_put_pointer(&probes->processes, pid, process);
	}
	return process;
}

/* 0 if the address is in no file. */
static u64 address_in_file(const struct address_space *space, u64 address, u64 *file_key)
{
	const struct mapping *mapping = address_space_find(space, address);

	if (!mapping || !mapping_file_address(mapping, address, &address))
		return 0;
	*file_key = mapping->binary->source->key;
	return address;
}

static bool has_landing(struct live_probes *probes, const struct address_space *space,
			const struct probe_hit *hit)
{
	struct landing_key key = {hit->record->header.pid};

	key.return_address = address_in_file(space, hit->record->return_address, &key.file_key);
	return site_store_landing_time(probes->store, key) <= hit->at.time;
}

static void note_addresses(struct live_probes *probes, const struct address_space *space,
			   struct open_call *call, const struct probe_hit *hit)
{
	struct namer *namer = probes->names.namer;
	u32 stack = namer_push_user(namer, 0, space, call->entry.return_address - 1);

	notes_of(call)->callee_pc = function_address_in(space, hit);
	notes_of(call)->caller = innermost_frame_of(namer->catalog, stack)->name;
}

static void enter(struct traced_process *process, const struct probe_hit *hit)
{
	struct live_probes *probes = process->probes;
	const struct address_space *space =
		&live_process_of(probes->tasks, &hit->record->header)->space;
	const struct subject *subject = hit->site->subject;
	u32 stack = function_stack(&probes->names, space, hit);
	struct call_entry entry = {hit->at,
				   hit->record->return_address,
				   subject,
				   innermost_frame_of(probes->names.namer->catalog, stack)->name,
				   !subject->needs_landings || has_landing(probes, space, hit),
				   subject->is_part,
				   subject->is_reentered,
				   subject->has_tail_calls,
				   subject->resolver};
	struct open_call *call = open_calls_enter(&process->calls, &entry);

	if (!call)
		return;
	call->stack = stack;
	note_beginning(probes, call, hit);
	if (probes->request->counters & COUNTER_PC)
		note_addresses(probes, space, call, hit);
	if (probes->request->counters & COUNTER_STATEMENT) {
		notes_of(call)->has_text = true;
		write_call(&notes_of(call)->text, subject, hit);
	}
	open_calls_trim(&process->calls, call);
}

/* Other code, and other calls, can lead to a landing too. */
static bool ends_its_call(struct traced_process *process, const struct probe_hit *hit)
{
	const struct open_call *call = open_calls_at(&process->calls, &hit->at);
	const struct address_space *space =
		&live_process_of(process->probes->tasks, &hit->record->header)->space;
	u64 file_key = 0;

	return call &&
	       address_in_file(space, call->entry.return_address, &file_key) ==
		       hit->site->return_address &&
	       file_key == hit->plan->file_key;
}

static void leave(struct traced_process *process, const struct probe_hit *hit)
{
	struct live_probes *probes = process->probes;
	const struct planned_site *site = hit->site;
	struct probe_stack *taken =
		&live_thread_of(probes->tasks, &hit->record->header)->probe_stack;
	bool is_zone = site->probe.role == PROBE_ZONE_END,
	     is_landing = site->probe.role == PROBE_LANDING;

	if (taken->time == hit->at.time)
		taken->level = hit->at.level;
	if (is_landing && !ends_its_call(process, hit))
		return;
	probes->exit = hit;
	open_calls_exit(is_zone ? &process->zones : &process->calls,
			&(struct call_exit){hit->at, hit->record->entered_at,
					    is_landing || site->is_foreign ? NULL : site->subject,
					    is_zone || site->is_exclusive});
	probes->exit = NULL;
}

static void take_catch(struct traced_process *process, const struct probe_hit *hit)
{
	const struct open_call *call = open_calls_at(&process->calls, &hit->at);
	const struct subject *callee = call ? call->entry.function : NULL;

	/* The function that tells of it may be traced itself. */
	if (!callee || callee->address != hit->site->subject->address)
		open_calls_unwind(&process->calls, &hit->at);
}

static void jump(struct traced_process *process, const struct probe_hit *hit)
{
	struct call_moment target = hit->at;

	if (!hit->values[0].is_known)
		return;
	target.level = jump_target_level(hit->values[0].value, hit->values[1].value);
	open_calls_unwind(&process->zones, &target);
	open_calls_unwind(&process->calls, &target);
}

void live_probes_take(struct live_probes *probes, const struct probe_record *record)
{
	struct probe_hit hit;

	probe_hit_init(&hit, record, probes->store, probes->request->counters);
	probes->tasks->binaries.now = hit.at.time;
	if (hit.site->probe.flags & SITE_IS_OF_HEAP) {
		live_heap_take(probes, &hit);
		return;
	}

	struct traced_process *process = traced_process_of(probes, record->header.pid);

	switch (hit.site->probe.role) {
	case PROBE_ENTER:
		enter(process, &hit);
		break;
	case PROBE_ZONE_BEGIN:
		begin_zone(process, &hit);
		break;
	case PROBE_MARK:
		take_mark(process, &hit);
		break;
	case PROBE_HOOK:
	case PROBE_SPAN_BEGIN:
	case PROBE_SPAN_END:
		take_hook(process, &hit);
		break;
	case PROBE_CATCH:
		take_catch(process, &hit);
		break;
	case PROBE_JUMP:
		jump(process, &hit);
		break;
	case PROBE_SWITCH:
		open_calls_switch(&process->calls, &hit.at, hit.values[0].value);
		open_calls_switch(&process->zones, &hit.at, hit.values[0].value);
		break;
	default:
		leave(process, &hit);
	}
}

static void end_process(struct traced_process *process, enum call_outcome outcome, u64 time)
{
	open_calls_end_all(&process->zones, outcome, time, process->probes->drops);
	open_calls_end_all(&process->calls, outcome, time, process->probes->drops);
	end_frames(process, outcome, time);
	hooked_process_end(&process->coroutines, time, process->probes->drops);
	account_for_coroutines(process->probes, process, time);
	free(process);
}

void live_probes_follow(struct live_probes *probes, const struct record_header *record)
{
	struct traced_process *process = map_get_pointer(&probes->processes, record->pid);

	live_heap_follow(probes, record);
	if (process && record->kind == RECORD_THREAD_EXIT) {
		hooked_process_end_thread(&process->coroutines, record->tid, record->time,
					  probes->drops);
		open_calls_end_thread(&process->zones, record->tid, record->time, probes->drops);
		open_calls_end_thread(&process->calls, record->tid, record->time, probes->drops);
	} else if (process && ends_program(record)) {
		map_remove(&probes->processes, record->pid);
		end_process(process, record->kind == RECORD_FORK ? CALL_UNTIMED : CALL_UNFINISHED,
			    record->time);
		live_probes_flush(probes, record->time, true);
	}
}

static void deliver_taken_off(struct live_probes *probes, u32 stack, u64 time)
{
	probes->deliver(probes->context,
			&(struct event){.time = time, .kind = EVENT_TAKEN_OFF, .stack = stack});
}

void live_probes_take_off(struct live_probes *probes, const struct taken_off_record *record)
{
	u32 site = record->entry_site;

	vec_push(&probes->taken_off,
		 stack_of_entry(&probes->names, site_store_plan_of(probes->store, site), site));
	deliver_taken_off(probes, *vec_last(&probes->taken_off), record->header.time);
}

void live_probes_recall_taken_off(struct live_probes *probes, u64 time)
{
	probes->recalled_at = time;
	vec_for_each(stack, &probes->taken_off)
		deliver_taken_off(probes, *stack, time);
}

void live_probes_flush(struct live_probes *probes, u64 time, bool is_due)
{
	count_coroutines(probes, time);
	if (time >= probes->recalled_at + NS_PER_SECOND)
		live_probes_recall_taken_off(probes, time);
	if (!is_due && time < probes->summed_since + SUMMING_TIME)
		return;
	probes->summed_since = time;
	call_sums_flush(&probes->sums, time, probes->deliver, probes->context);
}

void live_probes_end(struct live_probes *probes, enum call_outcome outcome, u64 time)
{
	map_for_each(slot, &probes->processes)
		end_process(map_slot_pointer(slot), outcome, time);
	map_deinit(&probes->processes);
	live_probes_flush(probes, time, true);
}

static void discard(void *context, struct event *event)
{
}

void live_probes_deinit(struct live_probes *probes)
{
	probes->deliver = discard;
	live_probes_end(probes, CALL_UNTIMED, 0);
	live_heap_deinit(&probes->heap);
	lineages_deinit(&probes->lineages);
	map_deinit(&probes->marked.files);
	map_deinit(&probes->marked.locations);
	vec_deinit(&probes->taken_off);
	map_deinit(&probes->coroutine_labels);
	source_names_deinit(&probes->names);
	buffer_deinit(&probes->payload);
}
