#include "pipeline/stack_trimmer.h"

#include <xxhash.h>

/* In bytes, while hash tables are doubling. A stack is in the catalog and in two trees. */
#define STACK_COST 240
#define FRAME_COST 320
#define THREAD_COST 512
#define LABEL_SET_COST 512
#define TEXT_COPIES 3

#define SHORT_PERCENT 60
#define FIRST_CREDIT_BITS 11 /* one occurrence pays for 2 KiB at first, and a byte in the end */
#define ROOM_FOR_SLOT 1024
#define MIN_SLOTS 4096
#define MAX_CUTS 8

/*
 * In percent of the room. What an occurrence pays for falls as a tier's own part is spent, so that
 * no flood of one kind crowds out another. It is 0 once all results have reached the limit.
 */
static const struct {
	u64 part, limit;
} tiers[TIER_LIMIT] = {
	[TIER_CALLERS] = {12, 80},
	[TIER_LINES] = {10, 90},
	[TIER_WHOLE] = {30, 96},
};

struct occurrence {
	u32 tag, count;
};

/* One way to keep a stack: so many of its inner frames. */
struct cut {
	size_t kept;
	u64 hash; /* of those, and of whose they are */
};

struct trimming {
	struct stack_trimmer *trimmer;
	struct catalog *catalog;
	const struct event *event;
	bool has_thread;
	u32 mark; /* a stack */
	size_t depth;
	const u32 *frames; /* outermost first */
};

void stack_trimmer_restart(struct stack_trimmer *trimmer)
{
	memset(trimmer->spent, 0, sizeof(trimmer->spent));
}

u64 results_footprint(const struct results *results)
{
	const struct catalog *catalog = &results->catalog;

	return catalog->stacks.count * STACK_COST + results->samples.entries.count * ENTRY_COST +
	       sums_footprint(&results->sums).bytes + catalog->frames.entries.count * FRAME_COST +
	       catalog->label_sets.entries.count * LABEL_SET_COST +
	       results->tasks.threads.count * THREAD_COST +
	       catalog->strings.chunks.count * INTERNER_CHUNK_SIZE * TEXT_COPIES;
}

static bool has_used(const struct stack_trimmer *trimmer, u64 percent)
{
	return trimmer->room &&
	       results_footprint(trimmer->results) >= trimmer->room / 100 * percent;
}

bool stack_trimmer_is_short(const struct stack_trimmer *trimmer)
{
	return has_used(trimmer, SHORT_PERCENT);
}

bool stack_trimmer_is_full(const struct stack_trimmer *trimmer)
{
	return has_used(trimmer, tiers[TIER_WHOLE].limit);
}

/* As Misra and Gries count: others wear a slot's count down, so it is never above the truth. */
static u64 count_occurrences(struct stack_trimmer *trimmer, u64 hash, u64 more)
{
	if (!trimmer->occurrences) {
		trimmer->slot_count = max_u64(trimmer->room / ROOM_FOR_SLOT, MIN_SLOTS);
		trimmer->occurrences = xcalloc(trimmer->slot_count, sizeof(struct occurrence));
	}

	struct occurrence *slot = &trimmer->occurrences[(u32)hash % trimmer->slot_count];
	u32 tag = hash >> 32;

	more = min_u64(more, UINT32_MAX);
	if (slot->tag == tag)
		return slot->count = min_u64(slot->count + more, UINT32_MAX);
	if (slot->count > more)
		slot->count -= more;
	else
		*slot = (struct occurrence){tag, more};
	return more;
}

static u64 bytes_per_occurrence(const struct stack_trimmer *trimmer, enum trimming_tier tier)
{
	u64 part = trimmer->room / 100 * tiers[tier].part, spent = trimmer->spent[tier];

	if (spent >= part || has_used(trimmer, tiers[tier].limit))
		return 0;
	return 1U << (FIRST_CREDIT_BITS - spent * (FIRST_CREDIT_BITS + 1) / part);
}

static const struct analyzer *analyzer_of(const struct event *event)
{
	return event_type_of(event)->feature->analyzer;
}

/* What it would add to the results to give the event that stack, once the catalog has it. */
static u64 entry_cost(const struct trimming *trimming, u32 stack)
{
	struct results *results = trimming->trimmer->results;
	struct event event = *trimming->event;
	struct profile_entry entry;

	if (!trimming->has_thread)
		return 0;
	event.stack = stack;
	if (event_is(&event, IS_SAMPLE) && results_entry_of(results, &event, &entry))
		return profile_has(&results->samples, entry) ? 0 : ENTRY_COST;
	if (!analyzer_of(&event)->cost)
		return 0;
	return analyzer_of(&event)->cost(results_state(results, event_type_of(&event)->feature),
					 results, &event);
}

static u32 root_of(const struct trimming *trimming, size_t kept)
{
	return kept < trimming->depth ? trimming->mark : 0;
}

static u64 cost_of(const struct trimming *trimming, size_t kept)
{
	u32 stack = root_of(trimming, kept);

	for (; kept; kept--) {
		stack = catalog_find_stack(trimming->catalog, stack,
					   trimming->frames[trimming->depth - kept]);
		if (!stack)
			return kept * STACK_COST + entry_cost(trimming, UINT32_MAX);
	}
	return entry_cost(trimming, stack);
}

static u32 add_stack(const struct trimming *trimming, size_t kept)
{
	return catalog_add_frames(trimming->catalog, root_of(trimming, kept),
				  trimming->frames + trimming->depth - kept, kept);
}

/* The innermost function without its address and line, of which there are many to each. */
static u32 add_function_alone(const struct trimming *trimming)
{
	struct frame frame =
		*catalog_frame(trimming->catalog, trimming->frames[trimming->depth - 1]);

	frame.address = frame.line = 0;
	frame.flags &= ~FRAME_INLINED;
	return catalog_add_stack(trimming->catalog, trimming->mark,
				 catalog_add_frame(trimming->catalog, frame));
}

/* How many inner frames reach the function that the summary charges the event to. */
static size_t least_depth(const struct catalog *catalog, const struct event *event)
{
	u32 outermost = event->stack;

	if (analyzer_of(event)->charged_stack)
		outermost = analyzer_of(event)->charged_stack(catalog, event);
	else if (event_is(event, IS_TRACED))
		outermost = catalog_stack(catalog, event->stack).caller ?: outermost;
	return catalog_stack(catalog, event->stack).depth -
	       catalog_stack(catalog, outermost).depth + 1;
}

/* From the shortest, with ever more callers, to the whole stack. Returns how many there are. */
static size_t list_cuts(const struct trimming *trimming, size_t least, struct cut cuts[MAX_CUTS])
{
	const struct event *event = trimming->event;
	const u32 owner[] = {event->kind, event->tid, event->labels};
	const u32 *end = trimming->frames + trimming->depth;
	u64 seed = XXH3_64bits(owner, trimming->has_thread ? sizeof(owner) : sizeof(*owner));
	size_t count = 0;

	for (size_t callers = 0; count < MAX_CUTS - 1 && least + callers < trimming->depth;
	     callers = callers * 2 ?: 1)
		cuts[count++].kept = least + callers;
	cuts[count++].kept = trimming->depth;
	for (struct cut *cut = cuts; cut < cuts + count; cut++)
		cut->hash = XXH3_64bits_withSeed(end - cut->kept, cut->kept * sizeof(u32), seed);
	return count;
}

/* The longest that is there already or has earned its place, or else 0. */
static size_t choose_cut(const struct trimming *trimming, const struct cut *cuts, size_t count,
			 u64 occurrences)
{
	struct stack_trimmer *trimmer = trimming->trimmer;

	for (size_t i = count; i--;) {
		u64 cost = cost_of(trimming, cuts[i].kept);
		enum trimming_tier tier = i == count - 1 ? TIER_WHOLE
					  : i		 ? TIER_CALLERS
							 : TIER_LINES;

		if (!cost || (!event_is(trimming->event, ENDS_OBJECT) &&
			      cost <= count_occurrences(trimmer, cuts[i].hash, occurrences) *
					      bytes_per_occurrence(trimmer, tier))) {
			trimmer->spent[tier] += cost;
			return cuts[i].kept;
		}
	}
	return 0;
}

/* An end whose start was not seen has only its caller, and most spans only their name. A peer's
 * stack, which stands in for the event's own, always has. */
static bool has_callers(const struct event *event)
{
	if (event->stack == event->peer_stack)
		return true;
	if (event_is(event, ENDS_OBJECT))
		return event_is_paired(event);
	return event_is(event, HAS_CALL_STACK) ||
	       (event_is(event, MAY_HAVE_CALLERS) && call_has_callers(event));
}

static void trim(struct stack_trimmer *trimmer, struct event *event, bool has_thread,
		 u64 occurrences)
{
	struct catalog *catalog = &trimmer->results->catalog;
	struct trimming trimming = {trimmer, catalog, event, has_thread};

	if (!event->stack || !has_callers(event) || !stack_trimmer_is_short(trimmer)) {
		catalog_keep_pending(catalog);
		return;
	}
	if (!catalog_is_pending(catalog, event->stack) && !entry_cost(&trimming, event->stack)) {
		catalog_drop_pending(catalog);
		return;
	}

	u32 frames[MAX_STACK_DEPTH];
	struct cut cuts[MAX_CUTS];
	size_t least = least_depth(catalog, event);

	trimming.frames = frames;
	trimming.depth = catalog_stack_frames(catalog, event->stack, frames);
	catalog_drop_pending(catalog);
	trimming.mark = catalog_add_mark(catalog, 0, TRIMMED_MARK);

	size_t count = list_cuts(&trimming, least, cuts);
	size_t kept = occurrences ? choose_cut(&trimming, cuts, count, occurrences) : 0;

	if (!kept && !event_is(event, IS_SAMPLE))
		kept = cuts[0].kept;
	event->stack = kept ? add_stack(&trimming, kept) : add_function_alone(&trimming);
	if (kept < trimming.depth)
		event->flags = (event->flags & ~SAMPLE_END_MASK) | STACK_TRIMMED;
}

void trim_stack(struct stack_trimmer *trimmer, struct event *event, u64 occurrences)
{
	trim(trimmer, event, false, occurrences);
}

/* All pending stacks are kept or dropped together, so these two are made pending in turn. */
__attribute__((noinline)) static void trim_with_peer(struct stack_trimmer *trimmer,
						     struct event *event, u64 occurrences)
{
	struct catalog *catalog = &trimmer->results->catalog;
	struct event peer = *event;
	u32 frames[MAX_STACK_DEPTH], peer_frames[MAX_STACK_DEPTH];
	size_t depth = catalog_stack_frames(catalog, event->stack, frames);
	size_t peer_depth = catalog_stack_frames(catalog, event->peer_stack, peer_frames);

	catalog_drop_pending(catalog);
	catalog_begin_pending(catalog);
	event->stack = catalog_add_frames(catalog, 0, frames, depth);
	event->peer_stack = 0;
	trim(trimmer, event, true, occurrences);
	catalog_begin_pending(catalog);
	peer.stack = peer.peer_stack = catalog_add_frames(catalog, 0, peer_frames, peer_depth);
	trim(trimmer, &peer, false, occurrences);
	event->peer_stack = peer.stack;
}

void trim_event(struct stack_trimmer *trimmer, struct event *event)
{
	const struct analyzer *analyzer = analyzer_of(event);
	u64 occurrences =
		analyzer->occurrences ? analyzer->occurrences(event) : sample_count(event);

	if (event->peer_stack)
		trim_with_peer(trimmer, event, occurrences);
	else
		trim(trimmer, event, true, occurrences);
}
