/*
 * moved_text HOW PART WHEN: moves its own code to other memory, as programs do for huge pages, and
 * then works until it is killed. Built as a library, it has the main() of a program that holds
 * nothing else.
 *
 * HOW is `remap` (a copy takes its place), `fill` (empty memory does, and is filled a while later;
 * for `all`), `memfd`, `hugetlb` (for `all`, in a build that is aligned for it), or `foreign`
 * (other code takes the place of inner()). PART is `all`, or `inner` for that function's page
 * alone. WHEN is `early`, or `late` for once it has read a line.
 */
#define _GNU_SOURCE 1
#include <string.h>
#include <sys/mman.h>

#include "workload.h"

#define PAGE 4096
#define HUGE_PAGE (2 << 20)
#define ON_ITS_OWN_PAGE(name) __attribute__((section(".text.sorted." name), aligned(PAGE)))
#define HIDDEN __attribute__((visibility("hidden")))

/* Only a program has etext. */
#ifdef IN_LIBRARY
#define END _fini
#else
#define END etext
#endif

extern HIDDEN char _init[], _fini[];
extern char etext[];

FRAME static void spin(void)
{
	SPIN(100000);
}

ON_ITS_OWN_PAGE("1") FRAME static void inner(void (*callee)(void))
{
	callee();
	KEEP_FRAME();
}

ON_ITS_OWN_PAGE("2") FRAME static void outer(void)
{
	inner(spin);
	KEEP_FRAME();
}

static void must(int has_worked)
{
	if (!has_worked) {
		perror("moved_text");
		exit(1);
	}
}

/* It runs while the rest is gone, and so from a copy of its own, with nothing but its arguments. */
ON_ITS_OWN_PAGE("3")
FRAME static void fill(char *text, const char *copy, size_t size, __typeof__(mmap) *map,
		       __typeof__(usleep) *pause)
{
	map(text, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
	    -1, 0);
	pause(50000);
	for (size_t i = 0; i < size; i++)
		((volatile char *)text)[i] = copy[i];
}

static void move(const char *how, char *text, size_t size)
{
	char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	must(copy != MAP_FAILED);
	memcpy(copy, text, size);
	if (!strcmp(how, "foreign"))
		memcpy(memset(copy, 0x90, size), CALLING_CODE, sizeof(CALLING_CODE) - 1);
	__builtin___clear_cache(copy, copy + size);
	if (!strcmp(how, "memfd")) {
		int file = memfd_create("text", 0);

		must(write(file, copy, size) == (ssize_t)size);
		must(mmap(text, size, PROT_READ | PROT_EXEC, MAP_SHARED | MAP_FIXED, file, 0) ==
		     text);
	} else if (!strcmp(how, "hugetlb")) {
		int file = memfd_create("text", MFD_HUGETLB);
		char *huge = mmap(NULL, HUGE_PAGE, PROT_WRITE, MAP_SHARED, file, 0);

		must(huge != MAP_FAILED);
		memcpy(huge, copy, size);
		must(mmap(text, HUGE_PAGE, PROT_READ | PROT_EXEC, MAP_SHARED | MAP_FIXED, file,
			  0) == text);
	} else if (!strcmp(how, "fill")) {
		((__typeof__(fill) *)(copy + ((char *)fill - text)))(text, copy, size, mmap,
								     usleep);
	} else {
		must(mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, text) == text);
		must(!mprotect(text, size, PROT_READ | PROT_EXEC));
	}
}

int main(int argc, char **argv)
{
	must(argc == 4);

	int is_all = !strcmp(argv[2], "all"), is_late = !strcmp(argv[3], "late");
	char *start = is_all ? _init - (size_t)_init % PAGE : (char *)inner;
	size_t size = is_all ? (size_t)(END - start) / PAGE * PAGE + PAGE : PAGE;

	if (!is_late)
		move(argv[1], start, size);
	puts("ready");
	fflush(stdout);
	if (is_late) {
		getchar();
		move(argv[1], start, size);
	}
	for (;;)
		outer();
}
