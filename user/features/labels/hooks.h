/*
 * Where a runtime keeps its threads' labels. All of them hang off a thread-local variable, which
 * its hooks find in a file. BPF then copies what that leads to, by the variable's format.
 *
 * To add one:
 *   1. Unless it has a format of abi/labels.h, add one there, with the code that reads it.
 *   2. Write `find`, and point to the hooks from struct runtime. The rest may be NULL.
 */
#pragma once

#include "abi/labels.h"
#include "binary/thread_locals.h"
#include "process/thread_reader.h"

extern const struct feature labels_feature;

/* The runtimes look into a file in the order of their table. */
struct label_search {
	const struct elf_file *file;
	struct detection *detection; /* set its refusal, if there are labels that cannot be read */
	const struct label_hooks *hooks; /* whose turn it is */
	bool has_own_set;		 /* that of profbpf.h */
};

/* The location is an address in the file, but for TLS_FIXED. */
void add_label_source(struct label_search *search, struct label_source source);
/* The same, for the variable that a symbol stands for. */
void add_label_symbol(struct label_search *search, const char *name, const GElf_Sym *symbol,
		      enum label_format format);

/* Of a process whose threads give their keys by number. A zeroed one is empty. */
struct label_keys {
	VEC(char *) names;
	u64 due; /* events from before this cannot have newer keys */
};

struct label_decoding;
void add_decoded_label(struct label_decoding *decoding, const char *key, struct bytes value);

struct label_hooks {
	const char *writer; /* what a program sets them with, as doctor says it */
	void (*find)(struct label_search *search);
	/* How the names of its collector's workers begin, which serve no request. Ended by NULL. */
	const char *const *gc_workers;

	/* For labels that BPF copies as one item, of this form. False if some are unreadable. */
	enum label_item_form item_form;
	bool (*decode_item)(struct label_decoding *decoding, struct bytes item,
			    const struct record_header *header, struct label_keys *keys);
	/* The message in which a process names its keys. A bad one leaves the keys as they were. */
	bool (*read_keys)(u32 tid, struct buffer *message);
	bool (*parse_keys)(struct label_keys *keys, struct bytes message);
};
