/* Other tools' profiles, read as events. They hold sums, so each sample stands for many. */
#pragma once

#include "base/error.h"
#include "model/catalog.h"
#include "model/event.h"
#include "model/run.h"

struct progress {
	void (*report)(void *context, u64 done, u64 total); /* may be NULL */
	void *context;
};

static inline void progress_report(struct progress progress, u64 done, u64 total)
{
	if (progress.report)
		progress.report(progress.context, done, total);
}

/* What is neither of the others goes to the reader of recordings, which says what it is. */
enum input_kind { INPUT_RECORDING, INPUT_PPROF, INPUT_FOLDED };

/* The caller sets the first three members, and zeroes the rest. */
struct import {
	struct catalog *catalog;
	struct progress progress;
	u32 frequency_hz; /* for a file that gives only counts; 0 if unknown */

	struct run run;
	VEC(struct event) events; /* without times; the caller frees them */
	bool is_rescaled;	  /* the counts were multiplied to make them whole */
};

/* `fd` must be seekable, and stays open. Errors lack the file's name. */
bool identify_input(int fd, enum input_kind *kind, struct error *error);
bool import_file(struct import *import, int fd, enum input_kind kind, struct error *error);

/* For the importers. */
struct import_source;

/* The next bytes, unpacked if the file is gzipped; none at the end. Valid until the next call. */
bool import_source_next(struct import_source *source, struct bytes *chunk, struct error *error);
bool import_has_room(const struct catalog *catalog, struct error *error);
void import_note(struct import *import, const char *format, ...) PRINTF_LIKE(2, 3);

bool read_folded(struct import *import, struct import_source *source, struct error *error);
bool read_pprof(struct import *import, struct import_source *source, struct error *error);
/* Whether these first bytes of a binary file are fields of a profile. */
bool looks_like_pprof(struct bytes start);

#define SIGNATURE_REACH (8 * KIB) /* of a file's start */

/* These fail, and say what to do instead, if it starts as a format that we do not read. */
bool refuse_foreign_binary(struct bytes start, struct error *error);
/* Ask only of text that has a line which is no folded stack. */
bool refuse_foreign_text(const char *start, struct error *error);
