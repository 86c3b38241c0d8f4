/* The shapes that take assembly. */
#pragma once

#include <string.h>

/* Rules that only hand-written code has: the CFA is in r12, or behind a pointer on the stack. */
void cfa_in_register(void), cfa_on_stack(void);
__asm__(".text\n"
	".type changes_register, @function; changes_register: .cfi_startproc\n"
	"push %r12; .cfi_adjust_cfa_offset 8; .cfi_offset r12, -16\n"
	"xor %r12d, %r12d; call leaf\n"
	"pop %r12; .cfi_adjust_cfa_offset -8; ret\n"
	".cfi_endproc; .size changes_register, . - changes_register\n"

	".type cfa_in_register, @function; cfa_in_register: .cfi_startproc\n"
	"push %r12; .cfi_adjust_cfa_offset 8; .cfi_offset r12, -16\n"
	"mov %rsp, %r12; .cfi_def_cfa_register r12\n"
	"and $-64, %rsp; call changes_register\n"
	"mov %r12, %rsp; pop %r12; .cfi_def_cfa rsp, 8; ret\n"
	".cfi_endproc; .size cfa_in_register, . - cfa_in_register\n"

	".type cfa_on_stack, @function; cfa_on_stack: .cfi_startproc\n"
	"mov %rsp, %rax; sub $64, %rsp; and $-64, %rsp; mov %rax, 16(%rsp)\n"
	".cfi_escape 0x0f, 5, 0x77, 16, 0x06, 0x23, 8\n"
	"call leaf\n"
	"mov 16(%rsp), %rsp; .cfi_def_cfa rsp, 8; ret\n"
	".cfi_endproc; .size cfa_on_stack, . - cfa_on_stack\n");

/* No unwind data, no frame pointer, and a stack pointer that no reading of the code can follow. */
void hopeless(void);
__asm__(".text\n"
	".type hopeless, @function; hopeless:\n"
	"push %rbx; mov %rsp, %rbx; not %rbx; and $-64, %rsp; call leaf\n"
	"not %rbx; mov %rbx, %rsp; pop %rbx; ret\n"
	".size hopeless, . - hopeless\n");

/* That of pthread_testcancel. Returns the slot through which it jumps. */
static inline char *find_stub(char **stub)
{
	int distance;

	__asm__("lea pthread_testcancel@PLT(%%rip), %0" : "=r"(*stub));

	char *jump = memmem(*stub, 16, "\xff\x25", 2);

	memcpy(&distance, jump + 2, sizeof(distance));
	return jump + 6 + distance;
}
