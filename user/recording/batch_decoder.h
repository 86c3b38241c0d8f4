/* Reads and decodes batches on other threads, a few ahead of the one that is wanted. */
#pragma once

#include "model/event.h"
#include "recording/file_index.h"

struct batch_job {
	const struct file_index *file;
	const struct batch_entry *entry;
	u64 earliest; /* no event of it, or of a later batch of its file, is earlier */
	u32 source;   /* the number of its file */
};

struct decoded_batch {
	bool has_payloads; /* which are in `unpacked` */
	bool is_damaged;
	struct buffer unpacked;
	struct bytes definitions[DEFINITION_KINDS]; /* within `unpacked` */
	VEC(struct event) events; /* in order of Unix time, with the segment's IDs */
	u64 unknown_events;	  /* left out, as this version does not know their kind */
};

void decoded_batch_deinit(struct decoded_batch *batch);

struct batch_decoder;

/* The jobs must outlive the decoder. */
struct batch_decoder *batch_decoder_create(const struct batch_job *jobs, size_t count);
void batch_decoder_destroy(struct batch_decoder *decoder);
/* Exchanges `batch`, zeroed or used, for the next job's result. There must be a next job. */
void batch_decoder_next(struct batch_decoder *decoder, struct decoded_batch *batch);
