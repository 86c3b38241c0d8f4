/*
 * The programs of the runtimes' unwinders, which the kernel gets only once a target has that
 * runtime. bpf/unwinders/table.h says how they are named and called.
 *
 * libbpf relocates a program only while it loads its object, and loading an object again would
 * parse the kernel's BTF again. So we keep the relocated code, and give libbpf a stub to load.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct bpf_object;
struct bpf_object_skeleton;

struct unwinder_program {
	const char *name;
	struct buffer code, functions, lines; /* the last two are its BTF's */
	bool is_loaded;
};

typedef VEC(struct unwinder_program) unwinder_programs;

/* Before an object is opened. */
void register_unwinder_sections(void);
/* Loads the object, but for the unwinders of its programs, which it keeps. Returns -errno or 0. */
int load_without_unwinders(struct bpf_object_skeleton *skeleton, unwinder_programs *kept);
/* Loads those of one runtime, unless they are loaded. One thread at a time may call it. */
bool load_unwinder(const struct bpf_object *object, unwinder_programs *kept, const char *runtime,
		   u32 kind, struct error *error);
void unwinder_programs_deinit(unwinder_programs *kept);
