#include "collect/private_stack.h"

#include <bpf/bpf.h>

#include "base/alloc.h"

#define LARGE_FRAME 128 /* one of under 64 bytes is never private */

bool x86_64_code_has_private_stack(struct bytes code)
{
	/* add %gs:this_cpu_off, %r9 */
	static const u8 finds_stack[] = {0x65, 0x4c, 0x03, 0x0c, 0x25};

	return memmem(code.data, code.size, finds_stack, sizeof(finds_stack));
}

bool arm64_code_has_private_stack(struct bytes code)
{
	/* mrs x10, tpidr_el1 or tpidr_el2; add x27, x27, x10 */
	static const u32 finds_stack[][2] = {{0xd538d08a, 0x8b0a037b}, {0xd53cd04a, 0x8b0a037b}};

	for (size_t i = 0; i < ARRAY_SIZE(finds_stack); i++)
		if (memmem(code.data, code.size, finds_stack[i], sizeof(finds_stack[i])))
			return true;
	return false;
}

enum stack_kind find_stack_kind(int program)
{
	struct bpf_prog_info info = {0};
	u32 size = sizeof(info);

	if (bpf_obj_get_info_by_fd(program, &info, &size) || !info.jited_prog_len)
		return STACK_HIDDEN;

	size_t length = info.jited_prog_len;
	auto_free u8 *image = xcalloc(length, 1);

	info = (struct bpf_prog_info){.jited_prog_len = length,
				      .jited_prog_insns = (uintptr_t)image};
	if (bpf_obj_get_info_by_fd(program, &info, &size) || !info.jited_prog_insns)
		return STACK_HIDDEN;
#ifdef MACHINE_ARM64
	bool is_private = arm64_code_has_private_stack((struct bytes){image, length});
#else
	bool is_private = x86_64_code_has_private_stack((struct bytes){image, length});
#endif
	return is_private ? STACK_OF_CPU : STACK_OF_THREAD;
}

enum stack_kind find_usual_probe_stack(void)
{
	const struct bpf_insn uses_stack[] = {
		{.code = BPF_ST | BPF_MEM | BPF_DW, .dst_reg = BPF_REG_10, .off = -LARGE_FRAME},
		{.code = BPF_ALU64 | BPF_MOV | BPF_K},
		{.code = BPF_JMP | BPF_EXIT},
	};
	auto_close int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual BSD/GPL",
					       uses_stack, ARRAY_SIZE(uses_stack), NULL);

	return find_stack_kind(program);
}
