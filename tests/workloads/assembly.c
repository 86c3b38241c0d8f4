/*
 * assembly IDIOM SECONDS: what hand-written x86-64 code does to its stack. Each function spoils rbp
 * and is called by one that needs it, by a pointer. Most have no unwind data.
 */
#include <string.h>

#include "workload.h"

#define BEGIN(name) ".p2align 4; .type " #name ", @function; " #name ":\n"
#define END(name) ".size " #name ", . - " #name "\n"
#define FUNCTION(name, code) \
	void name(long);     \
	__asm__(".text\n" BEGIN(name) code "\n" END(name))
#define DESCRIBED(name, code) FUNCTION(name, ".cfi_startproc\n" code "\n.cfi_endproc")

#define WORK "1: imul %rdx, %rdx; dec %rdi; jg 1b\n"
#define SAVE "push %rbp; mov $1, %ebp\n"
#define RETURN "pop %rbp; ret"

// clang-format off
#ifdef TOO_MUCH_CODE
__asm__(".text; .fill 33 << 20, 1, 0x90");
#endif
FUNCTION(helper, WORK "ret");
DESCRIBED(described_helper, WORK "ret");
FUNCTION(helper_with_frame, "sub $24, %rsp\n" WORK "add $24, %rsp; ret");
FUNCTION(helper_that_saves, "push %rbp; push %rbx; xor %ebx, %ebx\n" WORK "pop %rbx;" RETURN);

/* As OpenSSL's AES-GCM: the rule rests on a register that the ABI lets a callee change. */
DESCRIBED(scratch_register,
	"mov %rsp, %rax; .cfi_def_cfa_register rax; push %rbp; .cfi_offset rbp, -16\n"
	"mov $1, %ebp; and $-128, %rsp; call described_helper\n"
	"mov -8(%rax), %rbp; .cfi_restore rbp; mov %rax, %rsp; .cfi_def_cfa_register rsp; ret");

/* As OpenBLAS. */
FUNCTION(large_buffer,
	"sub $96, %rsp; mov %rbx, (%rsp); mov %rbp, 8(%rsp); mov $1, %ebp\n"
	"mov %rsp, %rbx; sub $40000, %rsp; and $-4096, %rsp; call helper\n"
	"mov %rbx, %rsp; mov (%rsp), %rbx; mov 8(%rsp), %rbp; add $96, %rsp; ret");

/* As x264, x265, dav1d and FFmpeg. */
FUNCTION(kept_in_register,
	SAVE "mov %rsp, %rcx; and $-32, %rsp; sub $64, %rsp; call helper_with_frame\n"
	"mov %rcx, %rsp;" RETURN);
FUNCTION(kept_in_slot,
	SAVE "mov %rsp, %r11; and $-32, %rsp; sub $96, %rsp; mov %r11, 64(%rsp)\n"
	"xor %r11d, %r11d; push %rsi; call helper; pop %rsi; mov 64(%rsp), %rsp;" RETURN);
FUNCTION(saved_by_callee,
	SAVE "push %rbx; mov %rsp, %rbx; and $-32, %rsp; call helper_that_saves\n"
	"mov %rbx, %rsp; pop %rbx;" RETURN);
FUNCTION(unaligned, SAVE "sub $12, %rsp; call helper; add $12, %rsp;" RETURN);

/* As libjpeg-turbo, and as libvpx. */
FUNCTION(behind_rbp,
	"push %rbp; mov %rsp, %rax; sub $4, %rsp; and $-16, %rsp; mov %rax, (%rsp)\n"
	"mov %rsp, %rbp; lea -288(%rbp), %rsp; xor %eax, %eax; call helper\n"
	"mov %rbp, %rsp; pop %rsp;" RETURN);
FUNCTION(pushed,
	SAVE "mov %rsp, %rax; and $-16, %rsp; lea -8(%rsp), %rsp; push %rax; sub $256, %rsp\n"
	"xor %eax, %eax; call helper; add $256, %rsp; pop %rsp;" RETURN);

/* As libsodium: it keeps the size of its frame. */
FUNCTION(size_in_slot,
	"mov %rsp, %r11; and $31, %r11; add $96, %r11; sub %r11, %rsp; mov %r11, 8(%rsp)\n"
	"mov %rbp, 48(%rsp); mov $1, %ebp; xor %r11d, %r11d; call helper\n"
	"mov 8(%rsp), %r11; mov 48(%rsp), %rbp; add %r11, %rsp; ret");

/* As GMP: what looks like the address of a function is that of a label. */
FUNCTION(computed_jump,
	SAVE "lea 2f(%rip), %rax; push %rbx; jmp *%rax\n"
	".p2align 4; 2: xor %ebp, %ebp; call helper; pop %rbx;" RETURN);

/* As dav1d: cases in an aligned frame, and then a function that only chooses its variant. */
#define JUMP_TO(label) "lea " label "-1(%rip), %rax; inc %rax; jmp *%rax\n"
FUNCTION(aligned_cases,
	SAVE "push %r14; mov %rsp, %r14; and $-64, %rsp; sub $64, %rsp\n" JUMP_TO("2f")
	"2:" JUMP_TO("3f") "3: call helper; mov %r14, %rsp; pop %r14;" RETURN);
extern void dispatcher(long);
__asm__(".p2align 4; dispatcher:" JUMP_TO("2f") "nop; 2: call helper; ret");

/* As some of OpenSSL, and FFmpeg's inline assembly: the unwind data leaves something out. */
DESCRIBED(untold_push, "push $0; call described_helper; pop %rax; ret");
DESCRIBED(untold_alloca,
	"push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16; push $0; .cfi_def_cfa_offset 24\n"
	"mov %rsp, %rbp; mov $24, %eax; sub %rax, %rsp; movq $0, 16(%rsp); call described_helper\n"
	"lea 8(%rbp), %rsp; .cfi_def_cfa_offset 16; pop %rbp; .cfi_def_cfa_offset 8; ret");
// clang-format on

/* Each of these frames is found by rbp. */
FRAME static void caller(void (*idiom)(long), long rounds)
{
	char *sized_at_run_time = __builtin_alloca(rounds % 8 + 1);

	idiom(rounds);
	__asm__ volatile("" : : "r"(sized_at_run_time) : "memory");
}

FRAME static void outer(void (*idiom)(long), long rounds)
{
	char *sized_at_run_time = __builtin_alloca(rounds % 8 + 1);

	caller(idiom, rounds);
	__asm__ volatile("" : : "r"(sized_at_run_time) : "memory");
}

/* gcc's own unwind data is outdated in the epilogue of this. */
FRAME static void realigned(long rounds)
{
	_Alignas(64) char aligned[64];
	char *sized_at_run_time = __builtin_alloca(rounds % 8 + 1);

	helper(rounds);
	__asm__ volatile("" : : "r"(aligned), "r"(sized_at_run_time) : "memory");
}

#define IDIOM(function)             \
	{                           \
#function, function \
	}

static const struct {
	const char *name;
	void (*run)(long);
} idioms[] = {
	IDIOM(scratch_register), IDIOM(large_buffer),  IDIOM(kept_in_register), IDIOM(kept_in_slot),
	IDIOM(saved_by_callee),	 IDIOM(unaligned),     IDIOM(behind_rbp),	IDIOM(pushed),
	IDIOM(size_in_slot),	 IDIOM(computed_jump), IDIOM(aligned_cases),	IDIOM(dispatcher),
	IDIOM(untold_push),	 IDIOM(untold_alloca), IDIOM(realigned),
};

/* With the name "all", each has its turn. With no time, one round. */
int main(int argc, char **argv)
{
	double seconds = seconds_argument(argc, argv, 2);

	say_ready();
	do {
		for (size_t i = 0; i < sizeof(idioms) / sizeof(*idioms) && argc > 1; i++)
			if (!strcmp(argv[1], idioms[i].name) || !strcmp(argv[1], "all"))
				outer(idioms[i].run, seconds > 0 ? 100000 : 1);
	} while (cpu_seconds() < seconds);
	return 0;
}
