#include "pipeline/sample_stack.h"

#include "model/language.h"

/* A sample that has not come after this long was lost. */
#define MAX_WAIT (2 * NS_PER_SECOND)

static u64 key_of(const struct record_header *record)
{
	return record->time << 16 | record->cpu;
}

static void destroy_copy(struct stack_copy *copy)
{
	if (copy)
		vec_deinit(&copy->pages);
	free(copy);
}

void stack_copies_deinit(struct stack_copies *copies)
{
	map_destroy(&copies->open, destroy_copy);
	destroy_copy(copies->spare);
}

static void sweep_copies(struct stack_copies *copies, u64 now)
{
	struct map kept = {0};

	map_for_each(slot, &copies->open) {
		struct stack_copy *copy = map_slot_pointer(slot);

		if (copy->handover.header.time + MAX_WAIT < now)
			destroy_copy(copy);
		else
			map_put_pointer(&kept, slot->key, copy);
	}
	map_deinit(&copies->open);
	copies->open = kept;
	copies->swept_at = now;
}

void stack_copies_add(struct stack_copies *copies, const struct record_header *record)
{
	if (record->time > copies->swept_at + MAX_WAIT)
		sweep_copies(copies, record->time);

	struct stack_copy *copy = map_get_pointer(&copies->open, key_of(record));

	if (record->kind == RECORD_STACK_PAGE) {
		if (copy)
			vec_push(&copy->pages, *(const struct stack_page_record *)record);
		return;
	}
	if (!copy) {
		copy = copies->spare ?: NEW(struct stack_copy);
		copies->spare = NULL;
		map_put_pointer(&copies->open, key_of(record), copy);
	}
	copy->handover = *(const struct handover_record *)record;
	copy->pages.count = 0;
}

const struct stack_copy *stack_copies_take(struct stack_copies *copies,
					   const struct record_header *sample)
{
	struct stack_copy *copy = map_get_pointer(&copies->open, key_of(sample));

	if (!copy)
		return NULL;
	map_remove(&copies->open, key_of(sample));
	destroy_copy(copies->spare);
	return copies->spare = copy;
}

/*
 * BPF learns of a new mapping a moment late, and until then unwinds it by the old one's table. The
 * frame in it is right, but those after it may be anything.
 */
static bool cut_at_replaced_code(struct user_stack *stack, const struct address_space *space,
				 u64 since, size_t frames_to_spare)
{
	for (size_t i = 0; i < stack->count; i++) {
		if (address_space_replaced_since(space, stack->frames[i], since)) {
			stack->count = i + frames_to_spare;
			return true;
		}
	}
	return false;
}

enum stack_end find_user_stack(const struct sample_record *sample,
			       const struct address_space *space, const struct stack_copy *copy,
			       struct user_stack *stack)
{
	enum stack_end end = sample->end;

	stack->count = sample->user_frames;
	memcpy(stack->frames, sample->frames + sample->kernel_frames, stack->count * sizeof(u64));
	if (cut_at_replaced_code(stack, space, sample->mappings_as_of, 1)) {
		end = STACK_CODE_REPLACED;
	} else if (copy) {
		end = finish_stack(space, copy, stack);
		if (end != STACK_COMPLETE && stack_was_dropped(sample->end))
			end = sample->end;
	} else if (end == STACK_END_UNKNOWN) {
		end = STACK_FELL_BEHIND;
	}
	/* A sample that came late is seeing the process as it was afterwards. */
	if (cut_at_replaced_code(stack, space, sample->header.time, 0))
		end = STACK_CODE_REPLACED;
	/* Of a traced call, only the callers are wanted. */
	if (stack->count && sample->state & SAMPLE_IN_CALLEE)
		memmove(stack->frames, stack->frames + 1, --stack->count * sizeof(u64));
	else if (stack->count && sample->state & SAMPLE_AFTER_CALL)
		stack->frames[0]--;
	return end;
}

static u32 push_native(struct stack_naming *naming, struct jit_files **jit_files,
		       const struct found_stack *found, u32 caller, size_t index)
{
	const struct record_header *event = &found->sample->header;
	u64 address = found->native.user.frames[index], in_file;
	const struct mapping *mapping = address_space_find(found->native.space, address);
	bool is_generated = mapping_is_trampolines(mapping) ||
			    (mapping && !mapping_file_address(mapping, address, &in_file) &&
			     rule_without_table(mapping) == GUESSED_RULE);

	if (!is_generated)
		return namer_push_user(naming->namer, caller, found->native.space, address);
	if (!*jit_files)
		*jit_files = jit_files_create(event->pid, &naming->jit_budget);
	return jit_files_push(*jit_files, naming->namer, caller, &found->native, index,
			      event->time);
}

static const struct unwinder_state *unwinder_of(struct stack_naming *naming, u64 kind)
{
	struct unwinder_state *known = &naming->unwinders[kind];

	if (known->unwinder)
		return known;
	for_each_unwinder(each)
		if (each->kind == kind)
			*known = (struct unwinder_state){each, xcalloc(1, each->state_size)};
	naming->namer->unwinder_states[kind] = known->state;
	return known;
}

void stack_naming_deinit(struct stack_naming *naming)
{
	for_each_unwinder(unwinder) {
		void *state = naming->unwinders[unwinder->kind].state;

		if (state && unwinder->deinit)
			unwinder->deinit(state);
		free(state);
	}
}

void stack_naming_restart(struct stack_naming *naming)
{
	for_each_unwinder(unwinder)
		if (naming->unwinders[unwinder->kind].state && unwinder->restart)
			unwinder->restart(naming->unwinders[unwinder->kind].state);
}

void stack_naming_take(struct stack_naming *naming, const struct runtime_code_record *record,
		       u64 now)
{
	const struct unwinder_state *owner = unwinder_of(naming, record->kind);

	owner->unwinder->take_record(owner->state, record, now);
}

static u32 push_placed(struct catalog *catalog, u32 caller, const struct placed_frames *placed,
		       size_t from, size_t to)
{
	while (to-- > from)
		if (placed->frames[to])
			caller = catalog_add_stack(catalog, caller, placed->frames[to]);
	return caller;
}

/* Returns whether the native frame has given way. */
static bool replace_native(struct catalog *catalog, u32 *stack, const struct placed_frames *placed,
			   size_t index)
{
	if (placed->roles[index] != NATIVE_REPLACED)
		return placed->roles[index] == NATIVE_HELPER &&
		       frame_language(innermost_frame_of(catalog, *stack));
	*stack = push_placed(catalog, *stack, placed, placed->ends[index], placed->ends[index + 1]);
	return true;
}

struct named_stack name_stack(struct stack_naming *naming, struct jit_files **jit_files,
			      const struct found_stack *found)
{
	struct namer *namer = naming->namer;
	struct kernel_stack kernel = found->kernel;
	const struct native_stack *native = &found->native;
	enum stack_end end = native->end;
	struct placed_frames placed[MAX_PROCESS_RUNTIMES];
	size_t lists = 0;
	u32 stack = 0;

	for_each_frame_list(list, found->sample) {
		const struct unwinder_state *owner = unwinder_of(naming, list->kind);
		enum stack_end own_end = owner->unwinder->place_frames(owner->state, namer, list,
								       native, &placed[lists++]);

		end = end == STACK_COMPLETE ? own_end : end;
	}
	/* A mark keeps a partial stack from passing for a whole one, in every format. */
	if (end != STACK_COMPLETE && (end != STACK_NO_USER_STACK || !kernel.count))
		stack = catalog_add_mark(namer->catalog, stack,
					 end == STACK_TOO_DEEP ? "[cut]" : "[incomplete]");
	for (size_t i = 0; i < lists; i++)
		stack = push_placed(namer->catalog, stack, &placed[i],
				    placed[i].ends[native->user.count], placed[i].count);
	for (size_t i = native->user.count; i--;) {
		size_t asked = 0;

		while (asked < lists && !replace_native(namer->catalog, &stack, &placed[asked], i))
			asked++;
		if (asked == lists)
			stack = push_native(naming, jit_files, found, stack, i);
	}
	if (kernel.is_cut) {
		stack = catalog_add_mark(namer->catalog, stack, "[cut]");
		end = STACK_TOO_DEEP;
	}
	for (size_t i = kernel.count; i--;)
		stack = namer_push_kernel(namer, stack, kernel_stack_address(kernel, i));
	return (struct named_stack){stack, end};
}

struct named_stack name_lost_stack(struct namer *namer, enum stack_end why)
{
	return (struct named_stack){catalog_add_mark(namer->catalog, 0, "[incomplete]"), why};
}
