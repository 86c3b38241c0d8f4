/* In place of libbpf's. On the host, the kernel's types are just as vmlinux.h has them. */
#pragma once

#define FOLLOW_1(from, a) (from)->a
#define FOLLOW_2(from, a, b) (from)->a->b
#define FOLLOW_3(from, a, b, c) (from)->a->b->c
#define PICK_FOLLOW(a, b, c, follow, ...) follow
#define BPF_CORE_READ(from, ...) \
	PICK_FOLLOW(__VA_ARGS__, FOLLOW_3, FOLLOW_2, FOLLOW_1)(from, __VA_ARGS__)

#define bpf_core_read(to, size, from) bpf_probe_read_kernel(to, size, from)
#define bpf_core_field_exists(field) true
#define bpf_core_type_size(type) sizeof(type)
/* Only for PID namespaces, of which there are none here. */
#define bpf_core_field_offset(field) (__builtin_trap(), 0)
