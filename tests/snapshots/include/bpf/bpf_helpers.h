/* In place of libbpf's, to compile BPF's sources for the host. host_bpf.c has the helpers. */
#pragma once

#define SEC(name)
#define __uint(name, value) int(*name)[value]
#define __type(name, type) __typeof__(type) *name
#define __array(name, type) __typeof__(type) *name
#define __weak __attribute__((weak))
#define __ksym
#define barrier_var(variable) (void)0

static void *bpf_map_lookup_elem(void *map, const void *key);
static long bpf_probe_read_user(void *to, __u32 size, const void *address);
static long bpf_probe_read_kernel(void *to, __u32 size, const void *address);
static void *bpf_ringbuf_reserve(void *ring, __u64 size, __u64 flags);
static void bpf_ringbuf_submit(void *record, __u64 flags);
static void bpf_ringbuf_discard(void *record, __u64 flags);
static long bpf_ringbuf_output(void *ring, void *record, __u64 size, __u64 flags);
static struct task_struct *bpf_get_current_task_btf(void);
static long bpf_task_pt_regs(struct task_struct *task);
static long bpf_tail_call(void *context, void *table, __u32 index);
static __u64 bpf_ktime_get_ns(void);
static __u32 bpf_get_prandom_u32(void);

#define bpf_loop(count, step, context, flags) \
	for (__u32 round_ = 0; round_ < (count) && !(step)(round_, context); round_++)

/* There is one CPU, its ring is always drained, and a snapshot has no kernel frames. */
#define bpf_get_smp_processor_id() 0
#define bpf_ringbuf_query(ring, what) 0
#define bpf_get_stack(context, to, size, flags) 0

/* Only programs that are not run here call these. */
#define bpf_map_update_elem(map, key, value, flags) (__builtin_trap(), 0)
#define bpf_map_delete_elem(map, key) __builtin_trap()
