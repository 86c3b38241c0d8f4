#include "pipeline/sample_stack.h"

#include "base/text.h"

#define PYTHON_BYTECODE_HANDLER "_TAIL_CALL_"
#define EXPLAINING_INTERVAL NS_PER_SECOND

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

static void explain_gaps(struct stack_naming *naming, struct process_naming *process,
			 const struct found_stack *found, bool is_unnamed, bool ends_stack)
{
	u64 time = found->sample->header.time;

	if (time < process->explains_at)
		return;
	process->explains_at = time + EXPLAINING_INTERVAL;

	char *of_names =
		!is_unnamed ? NULL
		: naming->jit_room.has_run_out
			? xstrdup("some generated code has no names, as they would take too "
				  "much memory; raise --max-memory")
			: explain_unnamed_code(process->jit_files, found->space);
	const char *of_stacks = ends_stack ? explain_missing_frame_pointers(found->space) : NULL;

	if (of_names)
		namer_note(naming->namer, of_names);
	if (of_stacks && jit_files_exist(process->jit_files))
		namer_note(naming->namer, xstrdup(of_stacks));
}

static bool is_trampoline(const struct mapping *mapping)
{
	return mapping && mapping->binary && mapping->binary->source->is_trampolines;
}

static bool is_generated(const struct mapping *mapping, u64 address)
{
	return is_trampoline(mapping) ||
	       (mapping && !mapping_file_address(mapping, address, &address) &&
		rule_without_table(mapping) == GUESSED_RULE);
}

static u32 push_native(struct stack_naming *naming, struct process_naming *process,
		       const struct found_stack *found, u32 caller, size_t index)
{
	const struct record_header *event = &found->sample->header;
	u64 address = found->user.frames[index];
	const struct mapping *mapping = address_space_find(found->space, address);
	struct namer *namer = naming->namer;

	if (!is_generated(mapping, address))
		return namer_push_user(namer, caller, found->space, address);
	if (!process->jit_files)
		process->jit_files = jit_files_create(event->pid, &naming->jit_room);

	struct jit_code *code =
		jit_files_find(process->jit_files, found->space, address, event->time);
	bool ends_stack = index + 1 == found->user.count && found->end == STACK_NO_UNWIND_DATA;

	if (!code || ends_stack)
		explain_gaps(naming, process, found, !code, ends_stack);
	return code ? catalog_add_stack(namer->catalog, caller, jit_frame_of(namer, code))
		    : namer_push_user(namer, caller, found->space, address);
}

static u32 push_python(struct catalog *catalog, u32 caller, const struct python_stack *python,
		       size_t from, size_t to)
{
	while (to-- > from)
		if (python->frames[to])
			caller = catalog_add_stack(catalog, caller, python->frames[to]);
	return caller;
}

/*
 * What only serves a Python function counts as that function: its trampoline, the handlers of its
 * bytecodes in a tail-calling build, and the interpreter's helpers that have no names.
 */
static bool serves_python(const struct catalog *catalog, u32 caller,
			  const struct found_stack *found, size_t index,
			  const struct python_stack *python)
{
	const struct mapping *mapping = address_space_find(found->space, found->user.frames[index]);
	u64 address;

	if (is_trampoline(mapping))
		return python->count;
	if (!mapping || mapping->binary != python->interpreter ||
	    !mapping_file_address(mapping, found->user.frames[index], &address))
		return false;

	const struct symbol *symbol = symbols_covering(&mapping->binary->symbols, address);

	return symbol ? starts_with(symbol->name, PYTHON_BYTECODE_HANDLER)
		      : innermost_frame_of(catalog, caller)->kind == FRAME_PYTHON;
}

struct named_stack name_stack(struct stack_naming *naming, struct process_naming *process,
			      const struct found_stack *found)
{
	struct namer *namer = naming->namer;
	struct kernel_stack kernel = found->kernel;
	enum stack_end end = found->end;
	bool has_python = found->sample->runtime_words;
	struct python_stack python;
	u32 stack = 0;

	if (has_python)
		end = place_python_frames(&naming->python, namer, found->sample, found->space,
					  &found->user, end, &python);
	/* A mark keeps a partial stack from passing for a whole one, in every format. */
	if (end != STACK_COMPLETE && (end != STACK_NO_USER_STACK || !kernel.count))
		stack = catalog_add_mark(namer->catalog, stack,
					 end == STACK_TOO_DEEP ? "[cut]" : "[incomplete]");
	if (has_python)
		stack = push_python(namer->catalog, stack, &python, python.ends[found->user.count],
				    python.count);
	for (size_t i = found->user.count; i--;) {
		if (has_python && python.is_evaluator[i])
			stack = push_python(namer->catalog, stack, &python, python.ends[i],
					    python.ends[i + 1]);
		else if (!has_python || !serves_python(namer->catalog, stack, found, i, &python))
			stack = push_native(naming, process, found, stack, i);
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
