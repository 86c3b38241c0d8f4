#include "abi/heap/sampler.h"
#include "features/heap/heap.h"
#include "model/event_fields.h"

#define AT(member) FIELD_OF(struct heap_options, member)

static const char *const modes[] = {"exact", "sampled", "growth", NULL};

static const struct option_spec specs[] = {
	{"alloc", "MODE",
	 "Record who allocates, what is still alive, and what leaks: exact (default; every "
	 "allocation), sampled (cheap estimates) or growth (of resident memory, with no probes)",
	 IN_RUNS, UNDER_PROBES, option_bit, AT(mode),
	 OPTION_CHANGEABLE | OPTION_RECORDS | OPTION_PROBES, .bare = "exact", .choices = modes},
	{"sample-bytes", "SIZE",
	 "The mean distance between samples of --alloc=sampled (default 512K)", IN_RUNS,
	 UNDER_PROBES, option_size, AT(sample_bytes), OPTION_CHANGEABLE, .preset = "512K",
	 .least = 1, .most = MAX_SAMPLE_BYTES, .takes = "a size from 1 to 1024G, such as 64K",
	 .needs = "alloc=sampled"},
	{0},
};

static bool finalize(void *own, const struct option_context *context, struct error *error)
{
	const struct heap_options *given = own;

	if (context->weight && !given->mode)
		return error_set(error, "--type %s needs --alloc", context->weight);
	return !context->weight || given->mode != ALLOC_GROWTH ||
	       !strcmp(context->weight, "alloc_space") ||
	       error_set(error, "--alloc=growth has only --type alloc_space");
}

static const struct option_group options = {specs, sizeof(struct heap_options), .rank = 4,
					    .finalize = finalize};

DECLARE_PARTS(heap);

const struct feature heap_feature = {USUAL_PARTS(heap), .sql = heap_sql};
