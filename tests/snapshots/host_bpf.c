/* The BPF programs that take CPU samples, compiled for the host, and the helpers that they call. */
#include <err.h>
#include <errno.h>

#include "mock_kernel.h"

/* Only the compiler for BPF knows the first, and <sys/user.h> has a mask of its own. */
#define preserve_access_index annotate("kernel")
#undef PAGE_MASK
#include <common.h>

/* Some have the names of functions in user space. */
#undef VERIFIED_ONCE
#define VERIFIED_ONCE static
#include <sources/cpu/source.h>

#define KERNEL_CODE_SEGMENT 0x10
#define KERNEL_STACK 0xffffc90000000000

static struct {
	struct task_struct task;
	struct mm_struct memory;
	struct pt_regs registers;
} current;

static void *bpf_map_lookup_elem(void *map, const void *key)
{
	static struct walk walk;
	static struct label_reader reader;
	static struct busy_clock clock;
	static __u32 running = TARGET_RUNNING;
	const struct table_slab *slab = map;
	__u32 index = *(const __u32 *)key;

	if ((uintptr_t)map - (uintptr_t)kernel.slabs < sizeof(kernel.slabs))
		return index < slab->count ? (void *)&slab->words[index] : NULL;
	if (map == &table_slabs)
		return index < MAX_TABLE_SLABS && kernel.slabs[index].words ? &kernel.slabs[index]
									    : NULL;
	if (map == &code_lists)
		return index == kernel.code_list_pid ? &kernel.code_list : NULL;
	if (map == &thread_sources)
		return index == kernel.sources_pid ? &kernel.sources : NULL;
	if (map == &targets)
		return &running;
	if (map == &busy_clocks)
		return &clock;
	if (map == &sample_walks)
		return &walk;
	if (map == &sample_labels)
		return &reader;
	errx(1, "BPF uses a map that %s lacks", __FILE__);
}

static long bpf_probe_read_user(void *to, __u32 size, const void *address)
{
	if (snapshot_read(kernel.snapshot, to, size, (uintptr_t)address))
		return 0;
	memset(to, 0, size);
	return -EFAULT;
}

static long bpf_probe_read_kernel(void *to, __u32 size, const void *address)
{
	memcpy(to, address, size);
	return 0;
}

/* Each is a block of its own, so that the sanitizer sees a write past its end. */
static void *bpf_ringbuf_reserve(void *ring_map, __u64 size, __u64 flags)
{
	return xmalloc(size);
}

static void bpf_ringbuf_submit(void *record, __u64 flags)
{
	buffer_append(&kernel.ring, record, ((const struct record_header *)record)->size);
	free(record);
}

static void bpf_ringbuf_discard(void *record, __u64 flags)
{
	free(record);
}

static long bpf_ringbuf_output(void *ring_map, void *record, __u64 size, __u64 flags)
{
	buffer_append(&kernel.ring, record, size);
	return 0;
}

#define RUN_IF_OF_KIND(runtime, kind, index) \
	if ((index) == (kind))               \
		return runtime##_sample_unwinding(context);

static long bpf_tail_call(void *context, void *table, __u32 index)
{
	FOR_EACH_UNWINDER(RUN_IF_OF_KIND, index)
	errx(1, "BPF has no unwinder of kind %u", index);
}

static struct task_struct *bpf_get_current_task_btf(void)
{
	return &current.task;
}

static long bpf_task_pt_regs(struct task_struct *task)
{
	return (long)&current.registers;
}

static __u64 bpf_ktime_get_ns(void)
{
	return ++kernel.now;
}

/* With this, no sample is a spare one. */
static __u32 bpf_get_prandom_u32(void)
{
	return 1;
}

void sample_thread(const struct snapshot_thread *thread, u32 pid, u32 tid, bool unwinds_in_bpf)
{
	/* Those of ptrace begin with the kernel's own. Any code at all says that exec is over. */
	memcpy(&current.registers, &thread->registers, sizeof(current.registers));
	current.memory =
		(struct mm_struct){.start_code = 1, .start_stack = kernel.snapshot->stack_start};
	current.task = (struct task_struct){
		.pid = tid,
		.tgid = pid,
		.group_leader = &current.task,
		.mm = &current.memory,
		.sas_ss_sp = thread->alternate_stack.start,
		.sas_ss_size = thread->alternate_stack.size,
		.thread.fsbase = thread->registers.fs_base,
	};

	struct bpf_perf_event_data event = {current.registers};

	/* A sample within a system call has the kernel's registers, and must find the user's. */
	if ((long)thread->registers.orig_rax >= 0)
		event.regs = (struct pt_regs){.cs = KERNEL_CODE_SEGMENT, .rsp = KERNEL_STACK};
	if (unwinds_in_bpf)
		sample_unwinding(&event);
	else
		sample_copying(&event);
}
