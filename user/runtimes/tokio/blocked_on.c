/*
 * The future that is given to block_on is in no list. It shows by a return address into the loop
 * that drives it, on its thread's stack. Such a word may be left over from an earlier call, so the
 * return address above it must be of a call to that loop's function.
 */
#include "base/text.h"
#include "runtimes/tokio/block_on_code.h"
#include "runtimes/tokio/reader.h"

#define MAX_SLOTS 4096
#define MAX_RETURN_SITES 65536
#define MAX_FRAMES_TO_FUTURE 24 /* nothing is inlined in a debug build */

enum activity { NOT_IN_LOOP, POLLS_FUTURE, PARKS_ITS_THREAD, IN_SCHEDULER };

/* What a return address says about its frame. */
struct call_site {
	u64 function, callee; /* the last is 0 if it is not known */
	u32 rule;
	enum activity activity;
	bool is_of_tokio, is_of_scheduler;
	bool has_sought_future;
	struct pinned_future future;
};

struct stack_frame {
	struct call_site *site;
	u64 pc; /* in the file */
	u64 bases[BASE_CFA + 1];
};

static enum activity activity_at(const struct pointers *pointers, const struct function_body *body,
				 const struct insn *call, const struct call_site *site)
{
	enum role own = role_at(body->binary, body->entry),
		  called = role_at(body->binary, site->callee);
	bool is_polled = own == DRIVES, parks = false, is_scheduler = false;
	bool may_idle = called == PARKS_THREAD || called == PARKS_SCHEDULER ||
			called == RUNS_TASK || polls_task(pointers, body, call);

	if (site->is_of_tokio ? own != DRIVES && own != MAY_POLL : !may_idle)
		return NOT_IN_LOOP;
	vec_for_each(part, &body->parts) {
		vec_for_each(insn, &part->insns) {
			enum role used = role_used_by(pointers, body, insn);

			parks |= used == PARKS_THREAD;
			is_scheduler |= used == PARKS_SCHEDULER;
			is_polled = is_polled ||
				    fills_budget(pointers, body, insn, vec_last(&part->insns));
		}
	}
	if (called == PARKS_THREAD)
		return is_polled ? PARKS_ITS_THREAD : NOT_IN_LOOP;
	if (is_scheduler && may_idle)
		return IN_SCHEDULER;
	/* The scheduler of one thread has a second loop, for while another thread has its core. */
	if (!is_scheduler && (called == DRIVES || called == MAY_POLL))
		return NOT_IN_LOOP;
	/* A function of the program's that has the loop inlined may be doing anything else. */
	return site->is_of_tokio && (is_scheduler || (parks && is_polled)) ? POLLS_FUTURE
									   : NOT_IN_LOOP;
}

static void describe_site(struct task_reading *reading, u64 pc, struct call_site *site)
{
	auto_body struct function_body body = {0};
	const struct insn *call = insn_ending_at(&body, reading->binary, pc);

	if (!call || call->plain.flow != FLOW_CALL)
		return;

	auto_free char *name = rust_path_at(reading->binary, body.entry);

	*site = (struct call_site){
		body.entry, callee_at(pointers_in(reading), &body, call),
		rule_at(reading->binary, pc - 1), .is_of_tokio = starts_with(name, "tokio::"),
		.is_of_scheduler = starts_with(name, "tokio::runtime::scheduler::")};
	site->activity = activity_at(pointers_in(reading), &body, call, site);
}

/* NULL unless the word is a return address in the file. */
static struct call_site *site_of(struct task_reading *reading, u64 word)
{
	struct tokio_file *file = reading->file;
	struct address_range code = reading->binary->table.code;
	u64 pc = word - reading->bias;

	if (pc <= code.start || pc > code.end)
		return NULL;

	struct call_site *site = map_get_pointer(&file->returns, pc);

	if (!site && file->returns.count < MAX_RETURN_SITES) {
		site = map_get_or_new(&file->returns, pc, struct call_site);
		describe_site(reading, pc, site);
	}
	return site && site->function ? site : NULL;
}

/* The frame that the return address in that slot leads into. */
static bool read_frame(struct task_reading *reading, u64 slot, struct stack_frame *frame)
{
	u64 word = page_cache_word(reading->memory, slot), sp = slot + sizeof(u64);
	/* In code that keeps frame pointers, the callee saves that first. */
	u64 bp = page_cache_word(reading->memory, slot - sizeof(u64));
	struct call_site *site = site_of(reading, word);
	enum rule_kind kind = site ? rule_kind(site->rule) : RULE_NONE;
	u64 cfa = (kind == RULE_BP ? bp : sp) + (site ? rule_offset(site->rule) : 0);

	*frame = (struct stack_frame){
		site, word - reading->bias, {[BASE_SP] = sp, [BASE_BP] = bp, [BASE_CFA] = cfa}};
	return (kind == RULE_SP || kind == RULE_BP) && cfa > sp;
}

static u64 return_slot_of(const struct stack_frame *frame)
{
	return frame->bases[BASE_CFA] - sizeof(u64);
}

static bool read_loop_frame(struct task_reading *reading, u64 slot, struct stack_frame *frame)
{
	bool has_cfa = read_frame(reading, slot, frame);

	if (!frame->site || !frame->site->activity)
		return false;

	const struct call_site *caller =
		has_cfa ? site_of(reading, page_cache_word(reading->memory, return_slot_of(frame)))
			: NULL;

	if (caller && caller->callee == frame->site->function)
		return true;
	/* A function that only aligns its stack has a frame pointer that its callees need not save.
	 */
	if (rule_kind(frame->site->rule) != RULE_SP && !caller)
		frame->bases[BASE_BP] = frame->bases[BASE_CFA] = 0;
	/* These two make other calls before they return, which overwrite the word. */
	return !frame->site->is_of_tokio || frame->site->activity == PARKS_ITS_THREAD;
}

void find_loop_slots(struct task_reading *reading, u32 tid, u64 address, const u64 *words,
		     size_t count)
{
	struct tokio_process *process = reading->process;
	struct stack_frame frame;

	for (size_t i = 0; i < count; i++) {
		const struct call_site *site = site_of(reading, words[i]);
		u64 slot = address + i * sizeof(u64);

		process->has_scheduler |= site && site->is_of_scheduler;
		if (site && site->activity && process->slots.count < MAX_SLOTS &&
		    !vec_find(known, &process->slots, known->address == slot) &&
		    read_loop_frame(reading, slot, &frame))
			vec_push(&process->slots, {slot, tid});
	}
}

void list_blocked_on(struct task_reading *reading, address_list *ids)
{
	struct tokio_process *process = reading->process;
	struct stack_frame frame;
	u32 tid = 0, depth = 0;

	vec_sort(&process->slots, compare_leading_u64);
	for (size_t i = process->slots.count; i--;) {
		struct loop_slot *slot = &process->slots.items[i];

		slot->id = 0;
		if (!read_loop_frame(reading, slot->address, &frame))
			continue;
		depth = slot->tid == tid ? depth + 1 : 0;
		tid = slot->tid;
		slot->id = blocked_on_id(tid, depth);
		vec_push(ids, slot->id);
	}
}

static struct pinned_future future_of(struct task_reading *reading, const struct stack_frame *frame)
{
	struct tokio_file *file = reading->file;
	struct call_site *site = frame->site;

	if (!site->has_sought_future)
		site->future =
			find_driven_future(&file->layouts, reading->binary, pointers_in(reading),
					   frame->pc, site->activity == PARKS_ITS_THREAD);
	site->has_sought_future = true;
	return site->future;
}

/* The scheduler of one thread has its loop some frames below the function that takes the future. */
static void read_future(struct task_reading *reading, struct stack_frame frame,
			struct task_view *view)
{
	struct pinned_future future = future_of(reading, &frame);
	bool is_further_out = frame.site->activity == IN_SCHEDULER;

	for (int i = 0;
	     i < MAX_FRAMES_TO_FUTURE && is_further_out && !future.base &&
	     read_frame(reading, return_slot_of(&frame), &frame) && !frame.site->activity;
	     i++)
		future = future_of(reading, &frame);
	if (!future.step || !frame.bases[future.base])
		return;

	u64 address = frame.bases[future.base] + future.offset;

	read_blocked_on_future(
		reading, future.step,
		future.is_pointer ? page_cache_word(reading->memory, address) : address, view);
}

u32 location_of_loop(struct task_reading *reading, u64 address)
{
	struct tokio_file *file = reading->file;

	if (!plan_location(&file->places, address))
		add_blocked_on_location(&file->places, reading->binary, address);
	return frame_for(reading, plan_location(&file->places, address));
}

void read_blocked_on(struct task_reading *reading, u64 id, struct task_view *view)
{
	const struct tokio_process *process = reading->process;
	const struct tokio_file *file = reading->file;
	const struct loop_slot *slot = vec_find(each, &process->slots, each->id == id);
	struct stack_frame frame;

	view->state = TASK_ABSENT;
	if (!slot || !read_loop_frame(reading, slot->address, &frame))
		return;
	view->location = location_of_loop(reading, frame.pc - 1);
	/* A poll that makes no call leaves the last return address in its place. */
	if (frame.site->activity == POLLS_FUTURE || (frame.site->activity == PARKS_ITS_THREAD &&
						     is_thread_running(reading->pid, slot->tid))) {
		view->state = TASK_RUNNING;
		return;
	}
	view->state = TASK_PARKED;
	if (file->has_types)
		read_future(reading, frame, view);
	view->chain = view->chain ?: chain_of_location(reading->namer->catalog, view->location);
}
