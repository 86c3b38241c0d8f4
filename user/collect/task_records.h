/* What we learn about tasks from perf events and /proc, in the same form as BPF's records. */
#pragma once

#include "abi/records.h"
#include "model/event.h"
#include "os/mapped_file.h"
#include "os/places.h"

enum task_record_kind {
	RECORD_MAPPING = RECORD_FIRST_USER_KIND,
	RECORD_FORK,	    /* of a thread or a process; the header names the new one */
	RECORD_NAME,	    /* a thread has this name, and is being watched */
	RECORD_EXEC,	    /* as RECORD_NAME, and all of the process's mappings are gone */
	RECORD_THREAD_EXIT, /* a header alone; the thread has ended, or is no longer watched */
	RECORD_TASK_GAP, /* a header alone; records were lost from here, so no mapping is certain */
	RECORD_PLACE,
	RECORD_CPU_IDLE,
	RECORD_NOTE,
	RECORD_LOSS,
	RECORD_PROBE_COST,
	RECORD_TAKEN_OFF,
	RECORD_HOLD,	   /* a header alone; the process waits until BPF has its tables */
	RECORD_DUMP,	   /* a header alone; the user asks for what --keep-last holds */
	RECORD_WINDOW_END, /* these four too are headers alone */
	RECORD_IDLE_BEGIN,
	RECORD_SUSPENSION, /* it begins, and ends as an idle interval does */
	RECORD_IDLE_END,
};

struct mapping_record {
	struct record_header header;
	u64 start, end, offset;
	const struct mapped_file *file; /* NULL for anonymous memory */
	bool is_copy;	  /* of that file's code, so that probes on the file do not fire there */
	bool may_be_copy; /* of whatever file's code it replaces */
};

struct fork_record {
	struct record_header header;
	u32 parent_pid, parent_tid;
};

struct name_record {
	struct record_header header;
	char name[COMM_SIZE];
};

struct place_record {
	struct record_header header;
	const struct place *place;
};

struct cpu_idle_record {
	struct record_header header;
	u64 idle_ns, span_ns;
};

/* Why the calls that are open will not be seen to end. */
enum cut_cause { NOT_CUT, CUT_FOR_OVERHEAD, CUT_FOR_IDLE, CUT_FOR_NEW_PLANS, CUT_UNHEARD };

/* For the time since the last one. */
struct cost_record {
	struct record_header header;
	u64 span_ns, cost_ns, hits;
	u64 target_ns;	 /* the CPU time that the cost is a part of */
	u64 sampling_ns; /* another part, in which the cost was measured */
	/* If the probes were off: what the targets did, in units of the last window. */
	double weight;
	double time_weight; /* the same for durations, which probes have drawn out */
	bool was_off;
	bool cost_may_be_low;
	enum cut_cause cut;
	u64 unheard_hits;
};

/* A function is timed no more. */
struct taken_off_record {
	struct record_header header;
	u64 entry_site;
};

struct note_record {
	struct record_header header;
	u64 cause; /* of a RECORD_LOSS */
	char text[512];
};

static inline void append_record(struct buffer *records, struct record_header *header, u16 kind,
				 size_t size)
{
	header->kind = kind;
	header->size = size;
	buffer_append(records, header, size);
}

/* A record that is a header alone. `pid` may be 0. */
void append_mark(struct buffer *records, u16 kind, u64 time, u32 pid);
void append_note(struct buffer *records, const char *format, ...) PRINTF_LIKE(2, 3);
/* Of a process: see pipeline_report_unseen(). The note may be empty. */
void append_loss(struct buffer *records, enum loss_cause cause, u32 pid, const char *note);

typedef VEC(const struct record_header *) record_list;

/* Lists, in order of time, those from an offset on that show what processes there are and run. */
void list_task_records(const struct buffer *records, size_t first_record, record_list *list);
