#include "runtimes/cxx20/continuations.h"

#include "abi/cxx20.h"

/* As it was when its coroutine last suspended. Half of each word is enough to see it change. */
struct promise {
	u32 count;
	u32 words[MAX_PROMISE_WORDS];
};

/* Of a process. */
struct promises {
	struct map by_id;
	struct map slots; /* by location: a bit for each word that an awaiter was seen to write */
};

/* Of a thread: the coroutine that has suspended last, if none has run since. */
struct last_suspension {
	u64 id;
	bool hands_over;
};

static void deinit_promises(void *state)
{
	struct promises *promises = state;

	map_destroy(&promises->by_id, free);
	map_deinit(&promises->slots);
}

static struct promises *promises_of(struct hooked_process *process)
{
	static const struct state_type type = {sizeof(struct promises), deinit_promises};

	return state_of(&process->states, &type);
}

static struct last_suspension *last_suspension_of(struct hooked_process *process,
						  const struct probe_hit *hit)
{
	static const struct state_type type = {sizeof(struct last_suspension)};

	return state_of(&hooked_thread_of(process, hit)->states, &type);
}

static void link_by_slot(struct hooked_process *process, const struct probe_hit *hit, u64 awaiter,
			 u64 awaited, size_t slot)
{
	struct map *slots = &promises_of(process)->slots;
	u32 location = known_location(process, hit, awaited);

	if (awaiter != awaited && awaiter_awaits(process, hit, awaiter, awaited))
		map_put(slots, location, map_get(slots, location) | 1U << slot);
}

/* The live coroutine that a word refers to, or 0. */
static u64 referent_of(struct hooked_process *process, const struct probe_hit *hit, u64 word)
{
	if (known_location(process, hit, word))
		return word;
	return known_location(process, hit, word - PROMISE_OFFSET) ? word - PROMISE_OFFSET : 0;
}

/*
 * Where no write is seen, as when a generator is awaited once more by the same one: the coroutine
 * that has just made way for this one, if the word refers to it. Else 0. A word that `may_be_new`
 * has not been seen before, or is where such promises keep their awaiter.
 */
static u64 resumer_in(struct hooked_process *process, const struct probe_hit *hit, u64 word,
		      bool may_be_new, bool is_known_slot)
{
	const struct last_suspension *last = last_suspension_of(process, hit);
	u64 running;

	if (last->id && refers_to_frame(word, last->id))
		return last->hands_over || is_known_slot || (may_be_new && word != last->id)
			       ? last->id
			       : 0;
	return may_be_new && find_running(process, hit, &running) && refers_to_frame(word, running)
		       ? running
		       : 0;
}

void continuations_at_resume(struct hooked_process *process, const struct probe_hit *hit, u64 id,
			     struct bytes promise)
{
	struct promises *promises = promises_of(process);
	const struct promise *before = map_get_pointer(&promises->by_id, id);
	u64 known_slots = map_get(&promises->slots, known_location(process, hit, id));

	for (size_t slot = 0; promise.size >= sizeof(u64) && slot < MAX_PROMISE_WORDS; slot++) {
		u64 word = bytes_u64(&promise);
		bool is_seen = before && slot < before->count, is_known = known_slots >> slot & 1;
		u64 awaiter =
			is_seen && before->words[slot] != (u32)word
				? referent_of(process, hit, word)
				: resumer_in(process, hit, word, !is_seen || is_known, is_known);

		if (awaiter)
			link_by_slot(process, hit, awaiter, id, slot);
	}
	last_suspension_of(process, hit)->id = 0;
}

/* One that has started at once is suspended already, and may never run again. */
static void follow_reference(struct hooked_process *process, const struct probe_hit *hit,
			     u64 awaiter, u64 address)
{
	for (size_t slot = 0; slot < MAX_PROMISE_WORDS; slot++) {
		u64 id = address - PROMISE_OFFSET - slot * sizeof(u64);
		const struct promise *promise = map_get_pointer(&promises_of(process)->by_id, id);

		if (!promise)
			continue;
		if (slot < promise->count && !refers_to_frame(promise->words[slot], (u32)awaiter))
			link_by_slot(process, hit, awaiter, id, slot);
		return;
	}
}

void continuations_at_suspension(struct hooked_process *process, const struct probe_hit *hit,
				 const struct suspension *suspension)
{
	struct bytes words = suspension->promise, references = suspension->references;
	u64 id = suspension->id;

	if (!known_location(process, hit, id))
		return;

	struct promise *promise = map_get_or_new(&promises_of(process)->by_id, id, struct promise);

	promise->count = min_u64(words.size / sizeof(u64), MAX_PROMISE_WORDS);
	for (size_t slot = 0; slot < promise->count; slot++)
		promise->words[slot] = bytes_u64(&words);
	while (references.size >= sizeof(u64))
		follow_reference(process, hit, id, bytes_u64(&references));
	*last_suspension_of(process, hit) = (struct last_suspension){id, suspension->hands_over};
}

void continuations_forget(struct hooked_process *process, u64 id)
{
	struct map *by_id = &promises_of(process)->by_id;

	free(map_get_pointer(by_id, id));
	map_remove(by_id, id);
}
