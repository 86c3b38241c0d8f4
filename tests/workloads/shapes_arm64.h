/* The shapes that take assembly; see shapes_x86_64.h. */
#pragma once

#include <stdint.h>

#define BEGIN(name) ".type " #name ", @function; " #name ":\n"
#define END(name) ".size " #name ", . - " #name "\n"
#define SAVE                                                                                       \
	".cfi_startproc; stp x19, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x19, -16; " \
	".cfi_offset x30, -8\n"
#define RESTORE                                                                                 \
	"ldp x19, x30, [sp], 16; .cfi_def_cfa sp, 0; .cfi_restore x19; .cfi_restore x30; ret; " \
	".cfi_endproc\n"

void cfa_in_register(void), cfa_on_stack(void), hopeless(void);
extern const int32_t calls_stub[] __attribute__((visibility("hidden")));
// clang-format off
__asm__(".text\n"
	BEGIN(changes_register) SAVE "mov x19, 0; bl leaf\n" RESTORE END(changes_register)

	BEGIN(cfa_in_register) SAVE "mov x19, sp; .cfi_def_cfa_register x19\n"
	"and sp, x19, -64; bl changes_register; mov sp, x19\n" RESTORE END(cfa_in_register)

	BEGIN(cfa_on_stack) SAVE "mov x0, sp; sub x1, x0, 64; and sp, x1, -64; str x0, [sp, 16]\n"
	".cfi_escape 0x0f, 5, 0x8f, 16, 0x06, 0x23, 16\n"
	"bl leaf; ldr x0, [sp, 16]; mov sp, x0\n" RESTORE END(cfa_on_stack)

	BEGIN(hopeless) "stp x19, x30, [sp, -16]!; mov x19, sp; and sp, x19, -64; bl leaf\n"
	"mov sp, x19; ldp x19, x30, [sp], 16; ret\n" END(hopeless)

	"calls_stub: b pthread_testcancel\n");
// clang-format on

/* A stub is an adrp and an ldr, after any landing pad. */
static inline char *find_stub(char **stub)
{
	const int32_t *code = calls_stub + ((int32_t)((uint32_t)*calls_stub << 6) >> 6);

	*stub = (char *)code;
	code += (*code & 0x1f) != 16;

	intptr_t pages = (int32_t)((uint32_t)*code << 8) >> 13 << 2 | (*code >> 29 & 3);

	return (char *)code - (intptr_t)code % 4096 + pages * 4096 + (code[1] >> 10 & 0xfff) * 8L;
}
