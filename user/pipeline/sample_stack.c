#include "pipeline/sample_stack.h"

/*
 * BPF hears of a new mapping a moment late, and until then unwinds it by the old one's table. The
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
		if (end != STACK_COMPLETE && sample->end == STACK_RING_FULL)
			end = STACK_RING_FULL;
	} else if (end == STACK_END_UNKNOWN) {
		end = STACK_RING_FULL;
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

static u32 push_mark(struct namer *namer, u32 caller, const char *mark)
{
	struct catalog *catalog = namer->catalog;
	struct frame frame = {.name = catalog_add_string(catalog, mark)};

	return catalog_add_stack(catalog, caller, catalog_add_frame(catalog, frame));
}

struct named_stack name_stack(struct namer *namer, struct kernel_stack kernel,
			      const struct address_space *space, const struct user_stack *user,
			      enum stack_end end)
{
	u32 stack = 0;

	/* A mark keeps a partial stack from passing for a whole one, in every format. */
	if (end != STACK_COMPLETE && (end != STACK_NO_USER_STACK || !kernel.count))
		stack = push_mark(namer, stack, end == STACK_TOO_DEEP ? "[cut]" : "[incomplete]");
	for (size_t i = user->count; i--;)
		stack = namer_push_user(namer, stack, space, user->frames[i]);

	if (kernel.is_cut) {
		stack = push_mark(namer, stack, "[cut]");
		end = STACK_TOO_DEEP;
	}
	for (size_t i = kernel.count; i--;)
		stack = namer_push_kernel(namer, stack, kernel_stack_address(kernel, i));
	return (struct named_stack){stack, end};
}

struct named_stack name_lost_stack(struct namer *namer, enum stack_end why)
{
	return (struct named_stack){push_mark(namer, 0, "[incomplete]"), why};
}
