/* large SECONDS: spins in a program whose unwind table takes megabytes. */
#include "workload.h"

#ifndef FUNCTIONS
#define FUNCTIONS 2000
#endif
#define QUOTED(text) #text
#define REPEAT(count) ".rept " QUOTED(count) "\n"

/* Each push and pop is a row of its own, so a function has 200. */
__asm__(".text\n" REPEAT(FUNCTIONS) ".cfi_startproc\n"
				    ".rept 100\n"
				    "push %rax\n.cfi_adjust_cfa_offset 8\n"
				    "pop %rax\n.cfi_adjust_cfa_offset -8\n"
				    ".endr\n"
				    "ret\n"
				    ".cfi_endproc\n"
				    ".endr\n");

static FRAME void inner(double seconds)
{
	SPIN_FOR(seconds);
}

static FRAME void outer(double seconds)
{
	inner(seconds);
	KEEP_FRAME();
}

int main(int argc, char **argv)
{
	say_ready();
	outer(seconds_argument(argc, argv, 1));
	return 0;
}
