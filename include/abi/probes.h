/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * One BPF program serves every uprobe. A table of sites tells it what to read at each, and it sends
 * that as a record. What the records mean together is worked out in user space.
 */
#pragma once

#include "abi/records.h"

#define MAX_PROBE_SITES 131072
#define MAX_PROBE_ARGS 131072
#define MAX_PROBE_WORDS 262144	/* of all plans' tables */
#define MAX_PROBE_TARGETS 32768 /* functions and marked spans */
#define CALL_START_SLOTS 32768
#define MAX_PROBED_THREADS 65536
/* One for each CPU, and for each thread that is held up in a probe. */
#define MAX_PENDING_RECORDS 8192
#define MAX_SITE_ARGS 16
#define MAX_SITE_TEXTS 12  /* how many full-size texts fit in one record */
#define MAX_PROBE_TEXT 256 /* with its NUL */
#define SLOWEST_KEPT 5	   /* per probe target and second: the calls that get a stack */

enum role_trait {
	ROLE_BEGINS = 1 << 0, /* a span that is timed, such as a call */
	ROLE_ENDS = 1 << 1,
	ROLE_IN_BODY =
		1 << 2, /* its stack is of the function that it is in, and not only of callers */
};

/*
 * What a site is for. Of several at one address, the kernel runs first the one of the highest rank,
 * which is below 32. A feature defines further roles in abi/NAME.h, with ranks that are free.
 */
#define PROBE_ROLE(rank, traits) ((rank) << 3 | (traits))

enum probe_role {
	PROBE_EXIT = PROBE_ROLE(6, ROLE_ENDS),
	PROBE_SPAN_END = PROBE_ROLE(8, 0), /* see planner/hook_plan.h */
	PROBE_RETURN_SITE =
		PROBE_ROLE(10, ROLE_ENDS), /* in a caller, after its call has returned */
	PROBE_JUMP = PROBE_ROLE(12, 0),	   /* longjmp */
	PROBE_SWITCH = PROBE_ROLE(13, 0),  /* to another stack */
	PROBE_MARK = PROBE_ROLE(16, 0),	   /* a USDT that begins and ends nothing */
	PROBE_HOOK = PROBE_ROLE(18, ROLE_IN_BODY),
	PROBE_SPAN_BEGIN = PROBE_ROLE(22, 0),
	PROBE_ENTER = PROBE_ROLE(26, ROLE_BEGINS),
	PROBE_CATCH = PROBE_ROLE(28, 0),   /* calls at this CFA and below have been unwound */
	PROBE_TRIGGER = PROBE_ROLE(30, 0), /* of --start-at or --stop-at */
};

/* What a hit costs the target depends on the instruction under the probe. */
enum probe_cost {
	COST_EMULATED,
	COST_STEPPED,
	COST_RETURN, /* of a return probe, on top of that of its site */
	COST_SHARED, /* another site at this address pays for the trap */
	COST_KINDS,
	COST_REFUSED = COST_KINDS,
};

/* The first 16 are those of the machine's conditional jumps, where the low bit negates. */
#define CONDITION_ALWAYS 16

enum operand_kind {
	OPERAND_NONE,
	OPERAND_CONSTANT, /* offset */
	OPERAND_REGISTER, /* base + offset */
	OPERAND_MEMORY,	  /* the word at base + offset */
	OPERAND_TABLE,	  /* only as the size of READ_OWN_FORM: the plan's words from offset on */
};

/* Pseudo-registers. An operand that is based on one of the last two fails if that is 0. */
#define REGISTER_THREAD_POINTER REGISTER_COUNT
#define REGISTER_CARRIED (REGISTER_THREAD_POINTER + 1) /* from the beginning of a span */
#define REGISTER_RESULTS (REGISTER_CARRIED + 1)	       /* the site's earlier fetch args */
#define REGISTER_LIMIT (REGISTER_RESULTS + MAX_SITE_ARGS)

struct operand {
	__u16 kind;
	__u16 base; /* enum machine_register */
	__s32 offset;
};

enum fetch_form {
	READ_VALUE,
	READ_STRING,
	READ_SIZED_TEXT,
	READ_STRING_ONCE, /* a constant, which only the site's first hits carry */
	READ_BYTES,	  /* as many as a text can have */
	READ_FRAMES,	  /* return addresses, by following frame pointers */
	READ_BITS,	  /* as many as the low 16 bits of the size say */
	READ_OWN_FORM,	  /* what a feature's BPF makes of the value and the size */
};

#define MAX_READ_FRAMES 30
#define MAX_DESCRIBED 3

/* One value that a site reads, like a fetch arg of the kernel's trace probes. */
struct fetch_arg {
	struct operand value, size;
	__u16 form;
	/* When either of these skips the arg, all later ones are skipped too. */
	__u16 skipped_when; /* a bit for each value of the CFA's low four bits */
	/*
	 * If not 0, this arg describes that many args before it (as a name describes a pointer),
	 * and is fetched only now and then for the same values. At most one for each site.
	 */
	__u32 describes;
};

enum site_flag {
	SITE_ON_TASK_STACK = 1 << 0,	  /* see abi/user_tasks.h */
	SITE_IN_CALLER = 1 << 1,	  /* the call has returned by then */
	SITE_NEEDS_RETURN_SITES = 1 << 2, /* its function can end where no probe of its own is */
	SITE_STARTS = 1 << 3,
	SITE_STOPS = 1 << 4,
	SITE_CALIBRATES = 1 << 5,   /* in profbpf itself, to measure what a hit costs */
	SITE_SENT_ONCE = 1 << 6,    /* BPF sets this */
	SITE_TAKES_LABELS = 1 << 7, /* for a hook or a span */
	SITE_TAKES_STACK = 1 << 8,  /* as a RECORD_SHARED_PROBE_STACK */
	SITE_IGNORES_WINDOWS = 1 << 9,
	SITE_STACK_IS_CHAIN = 1 << 10, /* of a task's awaits, so it is a RECORD_SHARED_CHAIN */
	/* The bits from 16 on are for the features, in abi/NAME.h. */
};

struct probe_site {
	/*
	 * Gives the call's frame address, which identifies it among the open calls: DWARF's CFA
	 * (the caller's sp) less one word. For a marked span, it is the address of its variable.
	 */
	struct operand cfa;
	__u32 target;
	__u32 first_arg;
	__u8 arg_count;
	__u8 role, cost, condition;
	__u32 flags;
	__u16 ignored_when, unlabelled_when; /* as skipped_when */
	__u8 role_data[4];		     /* for the feature that defines its role */
	/* Of its links: see is_current_link(). Both are SITE_IS_OFF once it is detached. */
	__u16 generation, old_generation;
	__u32 recent_hits; /* about how many since user space last zeroed it */
};

#define SITE_IS_OFF 0xffff

/* A user task's stack can move, so CFAs on it are rebased as if its top were here. */
#define TASK_TOP_CFA (1ULL << 40)

#define COOKIE_RUNS_FIRST (1U << 31) /* of its link's sites at that address */
#define MAX_LINK_GENERATIONS (COOKIE_RUNS_FIRST / MAX_PROBE_SITES)

static inline __u64 probe_cookie(__u32 pid, __u32 generation, __u32 site)
{
	return (__u64)pid << 32 | (__u64)generation * MAX_PROBE_SITES | site;
}

static inline __u32 cookie_generation(__u64 cookie)
{
	return cookie / MAX_PROBE_SITES % MAX_LINK_GENERATIONS;
}

enum probe_phase { PROBES_AWAIT_START, PROBES_RECORD, PROBES_STOPPED };

/* User space sets these, and a trigger moves the phase on. */
struct probe_control {
	__u64 phase;
	__u64 window;	      /* it has a new number each time that it opens, and is 0 while shut */
	__u64 slower_than_ns; /* every call that takes this long gets a stack; 0 for the slowest */
	__u64 hit_costs[COST_KINDS]; /* in ns, by calibration */
	__u64 answer_by;	     /* the reader moves this time on, for as long as it runs */
	__u32 is_unheard; /* BPF sets it if the reader has stopped. Hits are then only counted */
	__u32 generation; /* of the newest links that are all in place */
	__u64 snapshots;  /* enum snapshots */
};

/* The kernel's own, for the thread and its process. */
struct probe_counters {
	__u64 waited_ns; /* off the CPU, since the thread's first hit; -1 if unknown */
	__u64 user_ns, system_ns, children_user_ns, children_system_ns;
	__u64 resident_pages, peak_pages, swapped_pages;
	__u64 minor_faults, major_faults, bytes_read, bytes_written;
	__u64 voluntary_switches, involuntary_switches;
};

enum fetch_state {
	FETCH_FAILED = 1 << 0,
	FETCH_HAS_TEXT = 1 << 1,
	FETCH_IS_CUT = 1 << 2,
};

/* The result of one fetch_arg. Its text follows, padded to a multiple of 8. */
struct fetch_result {
	__u64 value;
	__u32 text_size;
	__u32 state;
};

/* The counters follow, if the run takes any and it begins or ends something; then the results. */
struct probe_record {
	struct record_header header;
	__u32 site;
	__u32 drops;  /* so far. If two records agree on it, none was lost between them */
	__u64 labels; /* the ID of their record, or 0 */
	union {
		__u64 cfa;
		__u64 size; /* this and `address` are for the feature that defines its role */
	};
	union {
		__u64 user_task;
		__u64 address;
	};
	union {
		__u64 stack;	      /* with SITE_TAKES_STACK, its ID */
		__u64 return_address; /* on entry */
		__u64 entered_at;     /* on exit; 0 if BPF has forgotten */
	};
};

static inline int role_begins(__u8 role)
{
	return role & ROLE_BEGINS;
}

static inline int role_ends(__u8 role)
{
	return role & ROLE_ENDS;
}
