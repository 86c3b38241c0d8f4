/*
 * The names of a process's generated code, as a perf map or a jitdump file gives them. Both are
 * untrusted. Later code takes the place of all that it overlaps.
 */
#pragma once

#include "base/bytes.h"
#include "base/ranges.h"

#define MAX_JIT_NAME 1024
#define JIT_DUMP_HEADER_SIZE 40

struct jit_code {
	struct range range;
	u64 certain_from; /* before this, it may have been what it replaced */
	u32 frame;	  /* for whoever names it */
	u32 frame_generation;
	char name[];
};

/* What the maps of all processes may hold together. */
struct jit_budget {
	size_t left;
	bool has_run_out;
};

/* Zero it, and give it a budget. */
struct jit_map {
	struct jit_budget *budget;
	struct ranges codes;
	size_t size;
};

void jit_map_clear(struct jit_map *map);
/* NULL if there is none, or none that was surely there at that time. */
struct jit_code *jit_map_find(const struct jit_map *map, u64 address, u64 time);

/* Lines of "START SIZE NAME" that were written by `time`. Returns how many bytes it has used. */
size_t jit_map_add_lines(struct jit_map *map, struct bytes text, u64 time);

struct jit_dump_header {
	u32 size; /* 0 if it is none that we can read */
	bool has_our_clock;
};

struct jit_dump_header read_jit_dump_header(struct bytes start);

/* The start of a record, which holds all but its code. */
#define JIT_RECORD_START_SIZE (64 + MAX_JIT_NAME)

struct jit_record_head {
	u32 size; /* of the whole record; 0 if it is damaged */
	u64 time;
};

struct jit_record_head read_jit_record_head(struct bytes start);
void jit_map_add_record(struct jit_map *map, struct bytes start);
