#include "collect/probes/uprobe_support.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "binary/idioms.h"

#define LARGE_FRAME 128 /* one of under 64 bytes is never private */
#define SYSCALL_URETPROBE 335
#define FILTERED EDOM

enum verdict { PASSES_FILTERS, HAS_NO_SUCH_CALL, IS_FILTERED };

int create_multi_link(struct multi_link_request request)
{
	request.attach_type = ATTACH_UPROBE_MULTI;
	return (int)syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request));
}

/* The change that made the filter see all threads also refused a negative PID, before the path. */
bool has_multi_links(void)
{
	const struct bpf_insn code[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
					{.code = BPF_JMP | BPF_EXIT}};
	LIBBPF_OPTS(bpf_prog_load_opts, options,
		    .expected_attach_type = (enum bpf_attach_type)ATTACH_UPROBE_MULTI);
	auto_close int program =
		bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", code, ARRAY_SIZE(code), &options);
	u64 offset = 0;
	struct multi_link_request request = {program, .path = (uintptr_t) "/",
					     .offsets = (uintptr_t)&offset, .count = 1,
					     .pid = getpid()};

	if (program < 0 || create_multi_link(request) >= 0 || errno != EBADF)
		return false;
	request.pid = UINT32_MAX;
	return create_multi_link(request) < 0 && errno == EINVAL;
}

static sigjmp_buf after_call;

static void come_back(int signal_number)
{
	siglongjmp(after_call, 1);
}

/* Made from anywhere but the trampoline, the real call raises SIGILL. This returns 0 for that. */
static int try_call(void)
{
	if (sigsetjmp(after_call, true))
		return 0;
	syscall(SYSCALL_URETPROBE);
	return errno;
}

static enum verdict test_under_filter(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYSCALL_URETPROBE, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | FILTERED),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = {ARRAY_SIZE(rules), rules};

	signal(SIGILL, come_back);

	int answer = try_call();

	if (answer == ENOSYS || answer == EPERM)
		return HAS_NO_SUCH_CALL;
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
		return IS_FILTERED;
	return try_call() == FILTERED ? IS_FILTERED : PASSES_FILTERS;
}

static bool is_older_than_6_11(void)
{
	struct utsname system = {0};
	u32 major = 0, minor = 0;

	uname(&system);
	sscanf(system.release, "%u.%u", &major, &minor);
	return major < 6 || (major == 6 && minor < 11);
}

bool return_probes_are_safe(void)
{
	if (!machine.may_probe_returns)
		return false;

	pid_t child = fork();
	int status;

	if (!child)
		_exit(test_under_filter());
	if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 || !WIFEXITED(status))
		return false;
	/* A filter of our own would make the call look missing. */
	return WEXITSTATUS(status) == PASSES_FILTERS ||
	       (WEXITSTATUS(status) == HAS_NO_SUCH_CALL && is_older_than_6_11());
}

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

	return memmem(code.data, code.size, finds_stack[0], sizeof(finds_stack[0])) ||
	       memmem(code.data, code.size, finds_stack[1], sizeof(finds_stack[1]));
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
