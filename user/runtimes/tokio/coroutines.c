/*
 * A tokio task begins with its state, and a pointer to its vtable. Three functions change that
 * state. Where link-time optimization has inlined them, a run is a call of the vtable's poll.
 */
#include "base/text.h"
#include "runtimes/tokio/pauses.h"

#define MAX_CREATION_INSNS 600 /* between the use of a vtable, and the allocation of the task */
#define MAX_CHECK_INSNS 12     /* from there to the check of its result */

enum {
	HOOK_CREATED,
	HOOK_WOKEN,
	HOOK_RUNNING,
	HOOK_IDLE,
	HOOK_COMPLETE,
	HOOK_SHUTDOWN,
	HOOK_PANIC,
	HOOK_POLL,
	HOOK_POLLED,
	HOOK_COMPLETING,
	HOOK_BOXED,
	HOOK_SPAWNING,
	HOOKS
};
enum { TASK, STATE, VTABLE, FUTURE, ID_OFFSET, CELL };
/* A location's key is a kind's vtable, a spawn site's address, or a vtable with a flag. */
#define SPAWNED_IN_MANY (1ULL << 61)
#define OF_BOXES (1ULL << 60)

// clang-format off
#define TASK_IN(base) {{VALUE_OF(base)}, {WORD_AT(base, 0)}, {WORD_AT(base, HEADER_VTABLE)}}
// clang-format on

/* After "tokio::runtime::task::". */
static const char *const hook_names[HOOKS] = {
	[HOOK_WOKEN] = "waker::wake_by_val,waker::wake_by_ref",
	[HOOK_RUNNING] = "state::State::transition_to_running",
	[HOOK_IDLE] = "state::State::transition_to_idle",
	[HOOK_COMPLETE] = "state::State::transition_to_complete",
	[HOOK_SHUTDOWN] = "raw::shutdown",
	[HOOK_POLL] = "raw::poll",
	[HOOK_COMPLETING] = "harness::Harness::complete",
	[HOOK_BOXED] = "core::Cell::new",
};

static void find_functions(const struct binary *binary, struct map found[HOOKS])
{
	static const char prefix[] = "tokio::runtime::task::";

	vec_for_each(symbol, &binary->symbols.sorted) {
		if (ends_with(symbol->name, "__rust_panic_cleanup"))
			map_put(&found[HOOK_PANIC], symbol->address, true);
		if (!strstr(symbol->name, "5tokio7runtime4task"))
			continue;

		auto_free char *name = rust_path_at(binary, symbol->address);

		for (size_t i = 0; starts_with(name, prefix) && i < HOOKS; i++)
			if (hook_names[i] && is_listed(hook_names[i], name + strlen(prefix)))
				map_put(&found[i], symbol->address, true);
	}
}

/* After `mov $128, %esi; call alloc`, the `test` of the new address. NULL if this is not that. */
static const struct insn *check_of_allocation(const struct function_body *body,
					      const struct insn *insn)
{
	const struct insn *last = vec_last(&body->parts.items->insns);
	struct data_flow flow = insn->traits.written == 1U << ARGUMENT_2 ? data_flow_of(body, insn)
									 : (struct data_flow){0};
	size_t calls = 0;

	if (flow.constant < CELL_ALIGNMENT || flow.constant & (flow.constant - 1) || !flow.is_copy)
		return NULL;
	for (const struct insn *next = insn + 1;
	     next < last && next - insn <= MAX_CHECK_INSNS && falls_through(next); next++) {
		calls += next->plain.flow == FLOW_CALL;
		if (calls == 1 && next[1].plain.flow == FLOW_BRANCH &&
		    data_flow_of(body, next).tested != REGISTER_COUNT)
			return next;
	}
	return NULL;
}

static bool plan_creation(struct hook_planning *planning, const struct task_kind *kind,
			  u64 reference)
{
	auto_body struct function_body body = {0};
	const struct insn *use = insn_ending_at(&body, planning->binary, reference), *check = NULL;

	if (!use || data_flow_of(&body, use).constant != kind->vtable)
		return false;
	for (const struct insn *insn = use;
	     !check && insn < vec_last(&body.parts.items->insns) && insn - use < MAX_CREATION_INSNS;
	     insn++)
		check = check_of_allocation(&body, insn);
	if (check)
		plan_hook_at(planning, &body, check, kind->vtable,
			     &(struct hook){HOOK_CREATED,
					    0,
					    {{VALUE_OF(data_flow_of(&body, check).tested)}}});
	return check;
}

/* What is in the binary. */
struct tokio {
	struct map found[HOOKS]; /* sets of functions */
	u32 box_offset;		 /* 0 if no task is a boxed future */
	i32 layouts;		 /* see plan_layouts() */
};

static bool has_state_functions(const struct tokio *tokio)
{
	return tokio->found[HOOK_RUNNING].count && tokio->found[HOOK_IDLE].count &&
	       tokio->found[HOOK_COMPLETE].count;
}

static struct hook task_hook(const struct tokio *tokio, int number, u32 flags)
{
	struct hook hook = {number, flags, TASK_IN(ARGUMENT_1)};
	bool has_output = number == HOOK_COMPLETE || number == HOOK_COMPLETING;

	if (tokio->box_offset || has_output)
		hook.args[FUTURE] = (struct fetch_arg){WORD_AT(ARGUMENT_1, (i32)tokio->box_offset)};
	if (has_output) {
		hook.args[ID_OFFSET].value =
			(struct operand)WORD_AT(RESULT(VTABLE), VTABLE_ID_OFFSET);
		hook.args[CELL] = (struct fetch_arg){VALUE_OF(ARGUMENT_1), .form = READ_BYTES};
	}
	if (number == HOOK_IDLE)
		add_chain_args(&hook, register_plus(ARGUMENT_1, 0), tokio->layouts);
	return hook;
}

static void plan_hooks(struct hook_planning *planning, const struct tokio *tokio, int number,
		       u32 flags)
{
	struct hook hook = task_hook(tokio, number, flags);

	hook.may_repeat = true;
	map_for_each(slot, &tokio->found[number])
		plan_entry_hook(planning, slot->key, &hook);
}

static void plan_polls(struct hook_planning *planning, const struct tokio *tokio)
{
	struct span_hooks hooks = {task_hook(tokio, HOOK_POLL, 0),
				   {HOOK_POLLED,
				    SITE_TAKES_LABELS,
				    {{VALUE_OF(REGISTER_CARRIED)}, {WORD_AT(REGISTER_CARRIED, 0)}}},
				   .follows_tail_calls = true};

	add_chain_args(&hooks.end, register_plus(REGISTER_CARRIED, 0), tokio->layouts);
	map_for_each(slot, &tokio->found[HOOK_POLL])
		plan_call_span(planning, slot->key, &hooks);
	plan_hooks(planning, tokio, HOOK_SHUTDOWN, 0);
	plan_hooks(planning, tokio, HOOK_COMPLETING, SITE_TAKES_LABELS);
}

static void plan_spawn_sites(struct hook_planning *planning, const struct task_kind *kind)
{
	plan_add_location(planning->plan, kind->vtable | SPAWNED_IN_MANY,
			  (struct source_frame){""});
	vec_for_each(site, &kind->sites) {
		auto_body struct function_body body = {0};
		const struct insn *insn = insn_ending_at(&body, planning->binary, site->insn_end);

		if (!insn || plan_location(planning->plan, site->insn_end))
			continue;
		plan_add_location(planning->plan, site->insn_end,
				  (struct source_frame){site->name, site->file, site->line});
		plan_hook_at(planning, &body, insn, site->insn_end, &(struct hook){HOOK_SPAWNING});
	}
}

static void add_boxed_future_locations(struct plan *plan, struct binary *binary)
{
	SCOPED(pointers) pointers = pointers_of(binary->elf);
	auto_vec address_list vtables = {0};

	find_future_vtables(binary, &pointers, &vtables);
	vec_for_each(vtable, &vtables)
		add_boxed_future_location(plan, binary, *vtable,
					  pointer_at(&pointers, *vtable + FUTURE_POLL));
}

static void plan_boxes(struct hook_planning *planning, struct tokio *tokio,
		       const struct task_kind *kind)
{
	if (!tokio->box_offset)
		add_boxed_future_locations(planning->plan, planning->binary);
	tokio->box_offset = tokio->box_offset ?: kind->box_offset;
	if (kind->box_offset == tokio->box_offset)
		plan_add_location(planning->plan, kind->vtable | OF_BOXES,
				  (struct source_frame){""});
}

static void plan_tasks(struct hook_planning *planning, struct tokio *tokio)
{
	const struct map *found = tokio->found;
	task_kind_list kinds = {0};
	bool sees_creations = false, has_all_names = true;

	find_task_kinds(planning->binary, &found[HOOK_POLL], &kinds);
	vec_for_each(kind, &kinds) {
		if (kind->is_ignored)
			continue;
		has_all_names &= kind->is_named || kind->is_dynamic;
		plan_add_location(planning->plan, kind->vtable,
				  (struct source_frame){kind->name, kind->file, kind->line});
		if (sole_spawner(kind))
			plan_add_location(planning->plan, kind->vtable | OF_SPAWNER, kind->spawner);
		if (has_several_spawn_sites(kind))
			plan_spawn_sites(planning, kind);
		if (kind->box_offset)
			plan_boxes(planning, tokio, kind);
		vec_for_each(reference, &kind->users.references)
			sees_creations |= plan_creation(planning, kind, *reference);
	}
	tokio->layouts = plan_layouts(planning, &kinds, has_state_functions(tokio));
	task_kinds_deinit(&kinds);
	/* Unoptimized code makes the task far from where it takes the vtable. */
	map_for_each(slot, &found[HOOK_BOXED])
		if (!sees_creations)
			plan_return_hook(planning, slot->key,
					 &(struct hook){HOOK_BOXED, 0, TASK_IN(RESULT_REGISTER)});
	if (!has_all_names)
		plan_note(planning->plan,
			  "its tasks are known only by where they are spawned; for their names, "
			  "build with debug = true in Cargo's profile, or with "
			  "RUSTFLAGS=-Csymbol-mangling-version=v0");
	else if (tokio->layouts < 0)
		plan_note(planning->plan, NOTE_WITHOUT_TYPES);
}

static bool explain_stripped(struct hook_planning *planning)
{
	const struct elf_file *file = planning->binary->elf;

	if (!file->is_program || elf_file_section(file, ".symtab") ||
	    !elf_file_has_text(file, PATH_IN_PANICS))
		return false;
	note_unseen(planning, "its tokio tasks are not followed, as it is stripped; build with "
			      "strip = false in Cargo's profile, or give --debug-dir");
	return true;
}

static bool plan_tokio(struct hook_planning *planning)
{
	static const struct hook panics = {HOOK_PANIC, 0, {{VALUE_OF(RESULT_REGISTER)}}};
	struct tokio tokio = {0};
	struct map *found = tokio.found;

	find_functions(planning->binary, found);

	bool is_used = found[HOOK_POLL].count;

	if (is_used && load_for_hooks(planning)) {
		plan_tasks(planning, &tokio);
		if (!planning->omits_wakes)
			plan_hooks(planning, &tokio, HOOK_WOKEN, 0);
		map_for_each(slot, &found[HOOK_PANIC])
			plan_return_hook(planning, slot->key, &panics);
		if (has_state_functions(&tokio)) {
			plan_hooks(planning, &tokio, HOOK_RUNNING, SITE_BEGINS_RUN);
			plan_hooks(planning, &tokio, HOOK_IDLE, SITE_ENDS_RUN | SITE_TAKES_LABELS);
			plan_hooks(planning, &tokio, HOOK_COMPLETE, SITE_TAKES_LABELS);
		} else {
			plan_polls(planning, &tokio);
		}
		finish_chain_args(planning->plan);
	}
	for (int number = 0; number < HOOKS; number++)
		map_deinit(&found[number]);
	return is_used || explain_stripped(planning);
}

/* 0 for a kind of task that is ignored. */
static u32 location_of(struct hooked_process *process, const struct probe_hit *hit)
{
	u64 vtable = hit->values[VTABLE].value, known = map_get(&process->frames, vtable);

	if (!known) {
		known = (u64)planned_location(process, hit, vtable - load_bias(hit)) + 1;
		map_put(&process->frames, vtable, known);
	}
	return known - 1;
}

/* Of a new task. `vtable` is the file's own address. */
static void locate_spawn(struct hooked_process *process, const struct probe_hit *hit, u64 vtable,
			 struct transition *creation)
{
	struct tokio_thread *thread = tokio_thread_of(process, hit);
	u32 site =
		plan_location(&hit->plan->plan, vtable | SPAWNED_IN_MANY) ? thread->spawned_at : 0;

	thread->spawned_at = 0;
	creation->location = site ?: planned_location(process, hit, vtable);
	creation->spawner = planned_location(process, hit, vtable | OF_SPAWNER);
}

/*
 * A task keeps the place where it was spawned. What is in a box shows only once the task is filled
 * in, and then gives it its name.
 */
static void locate_task(struct hooked_process *process, const struct probe_hit *hit,
			struct transition *change)
{
	const struct catalog *catalog = process->namer->catalog;
	bool is_nameless = *frame_name(catalog, catalog_frame(catalog, change->location)) == '[';
	u32 known = is_nameless ? known_location(process, hit, change->id) : 0;

	change->location = known ?: change->location;

	const struct frame *spawn = catalog_frame(catalog, change->location);

	if (*frame_name(catalog, spawn) != '[' || hit->site->probe.arg_count <= FUTURE)
		return;

	const struct plan *plan = &hit->plan->plan;
	u64 bias = load_bias(hit);
	const struct source_frame *future =
		plan_location(plan, (hit->values[FUTURE].value - bias) | OF_FUTURE);

	if (!future || !plan_location(plan, (hit->values[VTABLE].value - bias) | OF_BOXES))
		return;

	struct source_frame at = {future->name, catalog_string(catalog, spawn->file), spawn->line};

	change->flags |= RELOCATES;
	change->location = location_named(process, at.line ? at : *future);
}

/*
 * A task may have caught the panic itself, and may even return it. If tokio has, the output that
 * follows the task's ID is a JoinError: that ID again, before or after the payload's two words.
 */
static bool has_failed(struct hooked_process *process, const struct probe_hit *hit)
{
	u64 payload = tokio_thread_of(process, hit)->caught_panic,
	    words[MAX_PROBE_TEXT / sizeof(u64)] = {0};

	/* A future that is aligned as widely as its cell has its output beyond what was read. */
	if (hit->site->probe.arg_count <= CELL || !hit->values[CELL].text.size ||
	    hit->values[ID_OFFSET].value >= CELL_ALIGNMENT) {
		process->unseen = "a panic was caught in the last run of a tokio task whose output "
				  "cannot be read; it may have failed, and is not counted so";
		return false;
	}

	size_t id = hit->values[ID_OFFSET].value / sizeof(u64);
	struct bytes cell = hit->values[CELL].text;

	memcpy(words, cell.data, min_u64(cell.size, sizeof(words)));
	for (size_t i = 2; i + 2 < ARRAY_SIZE(words); i++)
		if (i >= id + 2 && words[i] == payload &&
		    (words[i - 1] == words[id] || words[i + 2] == words[id]))
			return true;
	return false;
}

static enum transition_kind finish_of(struct hooked_process *process, const struct probe_hit *hit,
				      bool is_cancelled)
{
	if (is_cancelled)
		return TRANSITION_CANCELLED;
	return tokio_thread_of(process, hit)->has_raised && has_failed(process, hit)
		       ? TRANSITION_FAILED
		       : TRANSITION_COMPLETED;
}

static void catch_panic(struct tokio_thread *thread, u64 payload)
{
	thread->has_raised = true;
	thread->caught_panic = payload;
	thread->unwound_count = 0;
}

/* A finished task may be freed by now, with an allocator's pointer where its state was. */
static void end_poll(struct hooked_process *process, const struct probe_hit *hit)
{
	u64 state = hit->values[STATE].value;
	struct open_span span;

	if (!end_span(process, hit, &span) || !span.id)
		return;

	bool goes_on = !hit->values[STATE].is_known ||
		       (state && state <= UINT32_MAX && !(state & STATE_COMPLETE));
	bool is_cancelled = span.outcome == TRANSITION_CANCELLED;

	if (goes_on)
		emit_pause(process, hit, (struct transition){TRANSITION_PAUSED, .id = span.id});
	else
		emit_change(process, hit, finish_of(process, hit, is_cancelled), span.id);
}

/* It is about to wake whoever awaits it, who can end the program before the poll has returned. */
static void complete_in_poll(struct hooked_process *process, const struct probe_hit *hit)
{
	struct open_span *span = innermost_span(process, hit);

	if (!span || span->id != hit->values[TASK].value)
		return;
	emit_change(process, hit, finish_of(process, hit, span->outcome == TRANSITION_CANCELLED),
		    span->id);
	span->id = 0;
}

static void change_state(struct hooked_process *process, const struct probe_hit *hit)
{
	struct tokio_thread *thread = tokio_thread_of(process, hit);
	struct transition change = {.flags = PROVES_ALIVE,
				    .id = hit->values[TASK].value,
				    .location = location_of(process, hit)};
	u64 state = hit->values[STATE].value;
	int hook = hit->site->hook;
	bool starts = hook == HOOK_RUNNING || hook == HOOK_POLL;

	if (!change.location || state & STATE_COMPLETE ||
	    (state & STATE_RUNNING && (starts || hook == HOOK_SHUTDOWN)) ||
	    (state & STATE_NOTIFIED && hook == HOOK_WOKEN))
		return;
	if (hook == HOOK_BOXED)
		locate_spawn(process, hit, hit->values[VTABLE].value - load_bias(hit), &change);
	else
		locate_task(process, hit, &change);
	thread->has_raised &= !starts;
	change.flags |= starts					       ? DISOWNS_OUTER
			: hook == HOOK_BOXED || state & STATE_NOTIFIED ? IS_READY
								       : 0;
	change.kind =
		starts		     ? TRANSITION_RUNNING
		: hook == HOOK_WOKEN ? TRANSITION_WOKEN
		: hook == HOOK_IDLE  ? TRANSITION_PAUSED
		: hook == HOOK_BOXED
			? TRANSITION_CREATED
			: finish_of(process, hit, state & STATE_CANCELLED || hook == HOOK_SHUTDOWN);
	/* On another thread, it may have finished between the reading of its state and this hit. */
	if (hook == HOOK_WOKEN && state & STATE_RUNNING)
		change.flags &= ~PROVES_ALIVE;
	if (hook == HOOK_IDLE) {
		emit_pause(process, hit, change);
	} else if (hook == HOOK_POLL) {
		begin_span(process, hit, change);
		innermost_span(process, hit)->outcome =
			state & STATE_CANCELLED ? TRANSITION_CANCELLED : TRANSITION_COMPLETED;
	} else {
		emit_transition(process, hit, change);
	}
}

static void create_task(struct hooked_process *process, const struct probe_hit *hit)
{
	struct transition creation = {TRANSITION_CREATED, IS_READY, .id = hit->values[TASK].value};

	locate_spawn(process, hit, hit->site->target->address, &creation);
	emit_transition(process, hit, creation);
}

static void decode_tokio(struct hooked_process *process, const struct probe_hit *hit)
{
	if (hit->site->hook == HOOK_CREATED)
		create_task(process, hit);
	else if (hit->site->hook == HOOK_SPAWNING)
		tokio_thread_of(process, hit)->spawned_at =
			planned_location(process, hit, hit->site->target->address);
	else if (hit->site->hook == HOOK_PANIC)
		catch_panic(tokio_thread_of(process, hit), hit->values[0].value);
	else if (hit->site->hook == HOOK_COMPLETING)
		complete_in_poll(process, hit);
	else if (hit->site->hook == HOOK_POLLED)
		end_poll(process, hit);
	else
		change_state(process, hit);
}

const struct coroutine_hooks tokio_coroutines = {
	.name = "tokio",
	.plan = plan_tokio,
	.decode = decode_tokio,
	.reports_wakes = true,
	.reads_machine_code = true,
	.unfollowed = {"tokio's tasks", .symbols = {"5tokio7runtime4task"}, PATH_IN_PANICS},
	.next = &block_on_coroutines,
};
