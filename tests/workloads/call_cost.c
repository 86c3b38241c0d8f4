/*
 * call_cost SHAPE CALLS: prints the median ns that a call takes, by what the function begins with.
 * It waits for a line first, if WAIT_FOR_INPUT is set.
 */
#include <string.h>
#include <unistd.h>

#include "../../include/profbpf.h"
#include "workload.h"

#define ROUNDS 21

#define SHAPE(name, code)                                                                  \
	__asm__(".text\n.globl " #name "\n.type " #name ", @function\n" #name              \
		":\n.cfi_startproc\n" code "\n.cfi_endproc\n.size " #name ", . - " #name); \
	long name(long value)
#define FRAMED                                                         \
	"push %rbx\n.cfi_adjust_cfa_offset 8\nlea 1(%rdi), %rax\npop " \
	"%rbx\n.cfi_adjust_cfa_offset -8\nret"

SHAPE(begins_with_push, FRAMED);
SHAPE(begins_with_endbr64, "endbr64\n" FRAMED);
SHAPE(begins_with_mov, "mov %rdi, %rsi\nxor %edx, %edx\n" FRAMED);
SHAPE(begins_with_test, "test %rdi, %rdi\njs 1f\nlea 1(%rdi), %rax\nret\n1: xor %eax, %eax\nret");
SHAPE(begins_with_sub, "sub $24, %rsp\n.cfi_adjust_cfa_offset 24\ncall begins_with_push\n"
		       "add $24, %rsp\n.cfi_adjust_cfa_offset -24\nret");
SHAPE(has_no_cheap_site, "lea 1(%rdi), %rax\nret");

static inline long zoned(long value)
{
	PROFBPF_ZONE("zoned");
	KEEP_FRAME();
	return value + 1;
}

static inline long bare(long value)
{
	KEEP_FRAME();
	return value + 1;
}

#define LOOP(name)                                   \
	static FRAME void loop_##name(long calls)    \
	{                                            \
		for (long value = 0; value < calls;) \
			value = name(value);         \
	}

LOOP(begins_with_push)
LOOP(begins_with_endbr64)
LOOP(begins_with_mov)
LOOP(begins_with_test)
LOOP(begins_with_sub)
LOOP(has_no_cheap_site)
LOOP(zoned)
LOOP(bare)

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
#define NAMED(name)                \
	{                          \
#name, loop_##name \
	}
	static const struct {
		const char *name;
		void (*loop)(long);
	} shapes[] = {NAMED(begins_with_push),
		      NAMED(begins_with_endbr64),
		      NAMED(begins_with_mov),
		      NAMED(begins_with_test),
		      NAMED(begins_with_sub),
		      NAMED(has_no_cheap_site),
		      NAMED(zoned),
		      NAMED(bare)};
	long calls = strtol(argv[argc - 1], NULL, 10) / ROUNDS;
	double times[ROUNDS];
	size_t shape = 0;

	while (shape + 1 < sizeof(shapes) / sizeof(*shapes) &&
	       strcmp(shapes[shape].name, argv[1]) != 0)
		shape++;
	if (getenv("WAIT_FOR_INPUT")) {
		say_ready();
		getchar();
	}
	for (int round = 0; round < ROUNDS; round++) {
		double began = seconds_on(CLOCK_MONOTONIC);

		shapes[shape].loop(calls);
		times[round] = (seconds_on(CLOCK_MONOTONIC) - began) * 1e9 / (double)calls;
	}
	qsort(times, ROUNDS, sizeof(*times), compare);
	printf("%.3f\n", times[ROUNDS / 2]);
	return 0;
}
