/* Makes label sets from a target's text, in bounded memory however many values it comes up with. */
#pragma once

#include "model/catalog.h"

#define MAX_DISTINCT_KEYS 256
#define MAX_KEY_VALUES 4096
#define MAX_LABEL_TEXT (8 * MIB) /* of all values, but for each key's first few */
/* Past the first, the key with the most values is folded, which allows a step more. */
#define USUAL_LABEL_SETS 32768
#define LABEL_SET_STEP 8192
#define MAX_LABEL_SETS 131072

struct label_text {
	struct bytes key, value;
};

/* A zeroed one, given a `catalog`, is empty. */
struct label_limits {
	struct catalog *catalog;
	VEC(struct limited_key {
		u32 name;
		u32 values;
		bool has_overflowed; /* its new values are folded */
		bool is_folded;	     /* all of them are */
	}) keys;
	struct map key_indices, values, sets; /* by hashes of their text */
	size_t text_size, extra_sets;
	bool has_refused_key;
	VEC(u32) notes; /* strings: what has been folded. Whoever reports them empties this. */
};

/* At most MAX_LABELS. Of those with one key, the first counts. */
u32 label_limits_add(struct label_limits *limits, const struct label_text *labels, size_t count);
void label_limits_deinit(struct label_limits *limits);
