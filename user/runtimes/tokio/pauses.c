#include "runtimes/tokio/pauses.h"

#include "runtimes/tokio/chains.h"

#define MAX_TABLE_WORDS (MAX_PROBE_WORDS / 2) /* other files need room too */
#define MAX_FOUND_AT_PAUSE (MAX_CHAIN_WORDS * sizeof(u64) / sizeof(struct found_future))

static void add_vtable(address_list *vtables, u64 vtable, u32 step)
{
	if (step && vtable < UINT64_MAX >> FUTURE_STEP_BITS)
		vec_push(vtables, vtable << FUTURE_STEP_BITS | step);
}

static void add_dyn_futures(struct future_layouts *layouts, struct binary *binary,
			    address_list *vtables)
{
	SCOPED(pointers) pointers = pointers_of(binary->elf);
	auto_vec address_list found = {0};

	find_future_vtables(binary, &pointers, &found);
	vec_for_each(vtable, &found)
		add_vtable(vtables, *vtable,
			   layout_of_polled(layouts, binary_dwarf(binary),
					    pointer_at(&pointers, *vtable + FUTURE_POLL),
					    pointer_at(&pointers, *vtable + FUTURE_SIZE)));
}

static i32 add_table(struct plan *plan, const struct future_layouts *layouts, address_list *vtables)
{
	i32 first = plan_add_words(plan, &(u64){vtables->count}, 1);

	vec_sort(vtables, compare_leading_u64);
	plan_add_words(plan, vtables->items, vtables->count);
	vec_for_each(step, &layouts->steps) {
		u64 words[FUTURE_STEP_WORDS];

		memcpy(words, step, sizeof(words));
		plan_add_words(plan, words, FUTURE_STEP_WORDS);
	}
	map_for_each(slot, &layouts->awaits)
		plan_add_location(plan, slot->key | OF_STEP,
				  *(struct source_frame *)map_slot_pointer(slot));
	return first;
}

static i32 add_entry(struct plan *plan, i32 table, u32 step, u32 flags)
{
	return plan_add_words(plan, &(u64){pair_key(step, (plan->words.count - table) | flags)}, 1);
}

i32 plan_layouts(struct hook_planning *planning, const task_kind_list *kinds, bool still_runs)
{
	struct plan *plan = planning->plan;
	auto_vec address_list vtables = {0};
	auto_vec park_list parks = {0};
	SCOPED(future_layouts) layouts;

	tokio_layouts_init(&layouts);
	vec_for_each(kind, kinds)
		if (!kind->is_ignored)
			add_vtable(&vtables, kind->vtable,
				   layout_of_task(&layouts, planning->binary, kind->poll));
	find_parks(planning, &layouts, &parks);
	if (!vtables.count && !parks.count)
		return -1;
	if (vec_find(step, &layouts.steps, step->op == FUTURE_DYN))
		add_dyn_futures(&layouts, planning->binary, &vtables);
	if (vtables.count >> VTABLE_COUNT_BITS ||
	    vtables.count + layouts.steps.count * FUTURE_STEP_WORDS > MAX_TABLE_WORDS) {
		plan_note(plan, "it has too many types of future for its await chains to be read "
				"at each pause; "
				"--awaits samples them");
		vtables.count = layouts.steps.count = parks.count = 0;
		map_destroy(&layouts.awaits, free);
	}

	i32 table = add_table(plan, &layouts, &vtables);

	vec_for_each(park, &parks)
		plan_park(planning, park, add_entry(plan, table, park->future.step, 0));
	return add_entry(plan, table, 0, still_runs ? TOKIO_STILL_RUNS : 0);
}

void add_chain_args(struct hook *hook, struct operand address, i32 table)
{
	struct fetch_arg *arg = hook->args;

	if (table < 0)
		return;
	while (arg->value.kind)
		arg++;
	arg[0] = (struct fetch_arg){VALUE_OF(REGISTER_PC)};
	arg[1] = (struct fetch_arg){address, CHAIN_OF(tokio_chain_reader, table), READ_OWN_FORM};
}

/* The index of the chain's among a site's fetch args, or 0. */
static size_t chain_arg_of(const struct plan *plan, const struct planned_site *site)
{
	size_t last = site->probe.arg_count - 1;
	const struct fetch_arg *arg =
		site->probe.arg_count ? &plan->args.items[site->probe.first_arg + last] : NULL;

	return arg && arg->form == READ_OWN_FORM && arg->size.base == tokio_chain_reader ? last : 0;
}

/* The program counter, less the site's address in the file, is the load bias. */
void finish_chain_args(struct plan *plan)
{
	vec_for_each(site, &plan->sites) {
		size_t chain = chain_arg_of(plan, site);

		if (chain)
			plan->args.items[site->probe.first_arg + chain - 1].value.offset =
				-(i32)(site->address & INT32_MAX);
	}
}

struct await_naming {
	struct hooked_process *process;
	const struct probe_hit *hit;
};

static u32 name_await(void *context, u32 step)
{
	const struct await_naming *naming = context;

	return planned_location(naming->process, naming->hit, step | OF_STEP);
}

/* The IDs in it are void once the catalog has been emptied. */
struct pause_state {
	struct chain_cache cache;
	u32 generation;
};

static void deinit_state(void *state)
{
	chain_cache_deinit(&((struct pause_state *)state)->cache);
}

static struct chain_cache *cache_of(struct hooked_process *process)
{
	static const struct state_type type = {sizeof(struct pause_state), deinit_state};
	struct pause_state *state = state_of(&process->states, &type);

	if (state->generation != process->namer->generation)
		chain_cache_deinit(&state->cache);
	state->generation = process->namer->generation;
	return &state->cache;
}

void emit_pause(struct hooked_process *process, const struct probe_hit *hit,
		struct transition pause)
{
	const struct read_value *read =
		hit->value_count ? &hit->values[hit->value_count - 1] : &(struct read_value){0};
	struct found_future found[MAX_FOUND_AT_PAUSE];
	struct await_level levels[MAX_FOUND_AT_PAUSE];
	struct chain_making making = {process->namer->catalog,
				      cache_of(process),
				      name_await,
				      &(struct await_naming){process, hit},
				      found,
				      min_u64(read->text.size, sizeof(found)) / sizeof(*found),
				      read->is_cut,
				      levels};

	if (making.count) {
		memcpy(found, read->text.data, making.count * sizeof(*found));
		make_chain(&making);
	}
	pause.chain =
		making.chain
			?: chain_of_location(making.catalog, known_location(process, hit, pause.id)
								     ?: pause.location);
	pause.flags |= read->is_cut ? LACKS_LEVELS : 0;
	pause.reason = making.reason;
	pause.levels = making.level_count ? levels : NULL;
	pause.level_count = making.level_count;
	emit_transition(process, hit, pause);
}
