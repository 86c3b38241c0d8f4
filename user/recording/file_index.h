/* Where a recording's batches are and what time each covers, from their headers alone. */
#pragma once

#include "recording/header.h"

/* Batches whose headers were lost share one entry, made up from their neighbours'. */
struct batch_entry {
	u64 offset;		   /* of its stored bytes; 0 if it is lost */
	u64 first_time, last_time; /* Unix times */
	u64 event_count;
	u32 batch_count;
	u32 segment;
	u32 stored_size, stored_checksum;
	bool ends_window;
};

struct file_index {
	int fd;		      /* -1 if the file is opened again for each batch */
	char *path;	      /* for that */
	struct header header; /* its run has its end, and says whether it was cut short */
	VEC(struct batch_entry) batches;
	bool is_growing; /* a daemon is writing it, so it is not cut short */
	u64 stray_size;	 /* of what is in no batch, and stands in for none */
};

/* A writer takes this lock, which lasts for as long as it has the file open. */
void mark_as_growing(int fd);
bool is_marked_as_growing(int fd);

/* Takes over `fd`, which must be seekable. Call file_index_deinit() even if this fails. */
bool file_index_init(struct file_index *index, int fd, struct catalog *catalog,
		     struct error *error);
/* Gives up the descriptor, if `path` leads to the same file. */
void file_index_close(struct file_index *index, const char *path);
bool file_index_read(const struct file_index *index, const struct batch_entry *entry, void *stored);
void file_index_deinit(struct file_index *index);
