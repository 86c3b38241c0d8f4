#include "collect/checks.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <sys/syscall.h>

#define BTF_PATH "/sys/kernel/btf/vmlinux"

static bool has_capability(int capability)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	return !syscall(SYS_capget, &header, sets) &&
	       sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

bool check_privileges(struct error *error)
{
	if (has_capability(CAP_SYS_ADMIN) ||
	    (has_capability(CAP_BPF) && has_capability(CAP_PERFMON)))
		return true;
	if (has_capability(CAP_BPF) || has_capability(CAP_PERFMON))
		return error_set(error, "profiling needs %s as well; grant it, or run as root",
				 has_capability(CAP_BPF) ? "CAP_PERFMON" : "CAP_BPF");
	if (geteuid())
		return error_set(error, "profiling needs root; run the same command with sudo");
	return error_set(error, "root has no CAP_BPF and CAP_PERFMON here; run on the host, or in "
				"a privileged container");
}

bool may_trace_any(void)
{
	return has_capability(CAP_SYS_PTRACE);
}

const char *missing_access(void)
{
	if (!may_trace_any())
		return "without CAP_SYS_PTRACE, other users' processes have no names and no stacks";
	if (!has_capability(CAP_DAC_READ_SEARCH) && !has_capability(CAP_DAC_OVERRIDE))
		return "without CAP_DAC_READ_SEARCH, other users' private files give no names, and "
		       "their sleeping threads no stacks";
	return NULL;
}

bool check_procfs(struct error *error)
{
	return procfs_is_ours() ||
	       error_set(error, "/proc is missing, or belongs to another PID namespace; mount this "
				"namespace's own: mount -t proc proc /proc");
}

bool check_btf(struct error *error)
{
	return !access(BTF_PATH, R_OK) ||
	       error_set(error,
			 "the kernel has no BTF (" BTF_PATH " is missing); mount /sys, or boot a "
			 "kernel built with CONFIG_DEBUG_INFO_BTF=y");
}

static bool check_ring_buffer(struct error *error)
{
	auto_close int ring = bpf_map_create(BPF_MAP_TYPE_RINGBUF, NULL, 0, 0, getpagesize(), NULL);

	if (ring >= 0)
		return true;
	if (errno == EPERM || errno == EACCES)
		return error_set(error,
				 "the bpf system call is not permitted here, by a user namespace, "
				 "seccomp or a security module; run as the host's root");
	if (errno == ENOSYS)
		return error_set(error, "the bpf system call is missing; boot a kernel built with "
					"CONFIG_BPF_SYSCALL=y, or allow the call in seccomp");
	if (errno == EINVAL)
		return error_set(
			error, "the kernel has no BPF ring buffer; upgrade to Linux 5.15 or later");
	return error_errno(error, "cannot create a BPF ring buffer");
}

/* libbpf's probes read the verifier's wording, which changes, so these are whole programs. */
static const struct bpf_insn reads_kernel[] = {
	{BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_1, BPF_REG_10},
	{BPF_ALU64 | BPF_ADD, BPF_REG_1, .imm = -8},
	{BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_2, .imm = 8},
	{BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_3, .imm = 0},
	{BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel},
	{BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, .imm = 0},
	{BPF_JMP | BPF_EXIT},
};
static const struct bpf_insn finds_registers[] = {
	{BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_current_task_btf},
	{BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_1, BPF_REG_0},
	{BPF_JMP | BPF_CALL, .imm = BPF_FUNC_task_pt_regs},
	{BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, .imm = 0},
	{BPF_JMP | BPF_EXIT},
};

static bool can_load(const struct bpf_insn *code, size_t length)
{
	auto_close int program =
		bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, NULL, "Dual BSD/GPL", code, length, NULL);

	return program >= 0;
}

bool check_bpf(struct error *error)
{
	if (!check_ring_buffer(error))
		return false;
	if (libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_PERF_EVENT, NULL) <= 0)
		return error_set(error, "the kernel cannot run BPF on perf events; boot one built "
					"with CONFIG_BPF_EVENTS=y");
	/* It is older than the ring buffer, so only lockdown can have taken it away. */
	if (!can_load(reads_kernel, ARRAY_SIZE(reads_kernel)))
		return error_set(error,
				 "the kernel is locked down, and keeps BPF from reading its "
				 "memory; boot with lockdown=integrity, or turn Secure Boot off");
	if (!can_load(finds_registers, ARRAY_SIZE(finds_registers)))
		return error_set(error, "the kernel lacks the BPF helper bpf_task_pt_regs; upgrade "
					"to Linux 5.15 or later");
	return true;
}

bool check_process(u32 id, struct process_status *status, struct error *error)
{
	if (!procfs_status(id, status))
		return error_set(error, "there is no process %u; find the PID with pgrep or ps",
				 id);
	if (status->has_exited)
		return error_set(error,
				 "process %u (%s) has already exited; choose one that is running",
				 status->pid, status->comm);
	return true;
}
