/*
 * A plugin that is loaded with RTLD_DEEPBIND or dlmopen binds to the C library's malloc, and not to
 * ours. Its bindings stay as they are: we ask for probes on the allocator instead, by mapping a
 * page of this file once more. profbpf sees that at once, or whenever it attaches.
 */
#include "preload/bypass.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "abi/heap/sampler.h"
#include "profbpf.h"

#define NAP_NS 500000
#define MAX_NAPS 2000

static bool is_bypassed, may_wait;

/* The kernel raises it for a probe on the mark below, which goes in after the allocator's. */
static volatile unsigned short is_probed __attribute__((used, section(".probes")));

__asm__(".pushsection .text\n"
	"1:\t" PROFBPF_SITE_ "\n"
	".popsection\n"
	".pushsection .note.stapsdt, \"\", @note\n"
	"\t.balign 4\n"
	"\t.long 8, 3f - 2f, 3\n"
	"\t.asciz \"stapsdt\"\n"
	"2:\t.quad 1b, _.stapsdt.base, is_probed\n"
	"\t.asciz \"profbpf\", \"bypass_probed\", \"\"\n"
	"3:\t.balign 4\n"
	".popsection");

void report_unprobed_bypass(void)
{
	if (__atomic_load_n(&is_bypassed, __ATOMIC_RELAXED) && !is_probed)
		PROFBPF_PROBE_("bypass_unprobed", "8@%0", "r"(0L));
}

/* By system calls, as the functions can be cancelled, or be the program's own. */
static void request_probes(void)
{
	Dl_info self;

	if (!__atomic_exchange_n(&is_bypassed, true, __ATOMIC_RELAXED) &&
	    dladdr(&is_bypassed, &self)) {
		long fd = syscall(SYS_openat, AT_FDCWD, self.dli_fname, O_RDONLY | O_CLOEXEC);

		if (fd >= 0) {
			syscall(SYS_mmap, NULL, 1L, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0L);
			syscall(SYS_close, fd);
		}
	}
	for (int naps = 0; may_wait && PROFBPF_IS_HEARD_() && !is_probed && naps < MAX_NAPS; naps++)
		syscall(SYS_nanosleep, &(struct timespec){0, NAP_NS}, NULL);
	may_wait = false;
	report_unprobed_bypass();
}

/* Opening an allocator by its name, as a script can, gives its functions and not ours. */
static bool is_allocator(const char *path)
{
	const char *name = strrchr(path, '/') ?: path;

	return strstr(name, "libc.so") || strstr(name, "malloc");
}

/* These two return the function that is to do the work. */
static __attribute__((used)) void *before_dlopen(const char *path, int flags)
{
	int error = errno;

	if (path && (flags & RTLD_DEEPBIND || is_allocator(path)))
		request_probes();
	errno = error;
	return dlsym(RTLD_NEXT, "dlopen");
}

static void *fail_to_open(void)
{
	return NULL;
}

static __attribute__((used)) void *before_dlmopen(void)
{
	int error = errno;

	request_probes();
	errno = error;
	return dlsym(RTLD_NEXT, "dlmopen") ?: (void *)fail_to_open; /* musl has none */
}

/* The loader searches by its caller's RUNPATH, so the return address must stay the program's. */
#ifdef __x86_64__
#define CALL_THEN_JUMP(function)                \
	"endbr64\n"                             \
	"push %rdi\n.cfi_adjust_cfa_offset 8\n" \
	"push %rsi\n.cfi_adjust_cfa_offset 8\n" \
	"push %rdx\n.cfi_adjust_cfa_offset 8\n" \
	"call " function "\n"                   \
	"pop %rdx\n.cfi_adjust_cfa_offset -8\n" \
	"pop %rsi\n.cfi_adjust_cfa_offset -8\n" \
	"pop %rdi\n.cfi_adjust_cfa_offset -8\n" \
	"jmp *%rax\n"
#else
#define CALL_THEN_JUMP(function)                              \
	"hint 34\n" /* bti c */                               \
	"stp x0, x1, [sp, -32]!\n.cfi_adjust_cfa_offset 32\n" \
	"stp x2, x30, [sp, 16]\n.cfi_offset x30, -8\n"        \
	"bl " function "\n"                                   \
	"mov x16, x0\n"                                       \
	"ldp x2, x30, [sp, 16]\n.cfi_restore x30\n"           \
	"ldp x0, x1, [sp], 32\n.cfi_adjust_cfa_offset -32\n"  \
	"br x16\n"
#endif

#define INTERPOSE(name)                                                                          \
	__asm__(".pushsection .text\n.balign 16\n.globl " name "\n.type " name                   \
		", %function\n" name                                                             \
		":\n.cfi_startproc\n" CALL_THEN_JUMP("before_" name) ".cfi_endproc\n"            \
								     ".size " name ", . - " name \
								     "\n.popsection")

INTERPOSE("dlopen");
INTERPOSE("dlmopen");

static void *file_at(const void *address)
{
	Dl_info file;

	return dladdr(address, &file) ? file.dli_fbase : NULL;
}

/* Another allocator may come before us in LD_PRELOAD. profbpf itself finds the program's own. */
__attribute__((constructor)) static void check_order(void)
{
	void *first = file_at(dlsym(RTLD_DEFAULT, "malloc"));

	may_wait = getenv(MAY_WAIT_VARIABLE);
	if (first != file_at(&is_bypassed) && first != file_at((void *)getauxval(AT_PHDR)))
		request_probes();
}
