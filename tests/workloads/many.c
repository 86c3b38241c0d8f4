/*
 * many: calls each of 2,000 functions once for each line of its input, or of 11,000 with
 * -DTOO_MANY.
 */
#include "workload.h"

#define TEN(make, n)                                                                            \
	make(n##0) make(n##1) make(n##2) make(n##3) make(n##4) make(n##5) make(n##6) make(n##7) \
		make(n##8) make(n##9)
#define HUNDRED(make, n) \
	TEN(make, n##0)  \
	TEN(make, n##1)  \
	TEN(make, n##2)  \
	TEN(make, n##3)  \
	TEN(make, n##4)  \
	TEN(make, n##5) TEN(make, n##6) TEN(make, n##7) TEN(make, n##8) TEN(make, n##9)
#define THOUSAND(make, n)   \
	HUNDRED(make, n##0) \
	HUNDRED(make, n##1) \
	HUNDRED(make, n##2) \
	HUNDRED(make, n##3) \
	HUNDRED(make, n##4) \
	HUNDRED(make, n##5) \
	HUNDRED(make, n##6) HUNDRED(make, n##7) HUNDRED(make, n##8) HUNDRED(make, n##9)

/* In assembly, as a compiler would take many seconds. */
#ifdef __x86_64__
#define BODY "push %rbx\n.cfi_adjust_cfa_offset 8\npop %rbx\n.cfi_adjust_cfa_offset -8\nret\n"
#define CALL(n) "call one_of_" #n "\n"
#define CLOBBERED "memory"
#else
#define BODY "adr x9, .\nret\n"
#define CALL(n) "bl one_of_" #n "\n"
#define CLOBBERED "memory", "x9", "x30"
#endif
#define DEFINE(n)                                                               \
	".type one_of_" #n ", @function\none_of_" #n ":\n.cfi_startproc\n" BODY \
	".cfi_endproc\n.size one_of_" #n ", . - one_of_" #n "\n"

#ifdef TOO_MANY
#define ALL(make)         \
	THOUSAND(make, 1) \
	THOUSAND(make, 2) \
	THOUSAND(make, 3) \
	THOUSAND(make, 4) \
	THOUSAND(make, 5) \
	THOUSAND(make, 6) \
	THOUSAND(make, 7) THOUSAND(make, 8) THOUSAND(make, 9) THOUSAND(make, 10) THOUSAND(make, 11)
#else
#define ALL(make) THOUSAND(make, 1) THOUSAND(make, 2)
#endif

__asm__(".text\n" ALL(DEFINE));

int main(void)
{
	say_ready();
	while (getchar() == '\n') {
		__asm__ volatile(ALL(CALL)::: CLOBBERED);
		say_ready();
	}
	return 0;
}
