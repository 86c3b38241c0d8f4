/* Any other runtime, through the PROFBPF_CORO_ macros. */
#include <xxhash.h>

#include "runtimes/sdk/chains.h"

#define MAX_NAMES 4096

enum { ID, NAME, FILE_NAME, LINE };

/* A hook's number is its enum transition_kind. */
static const struct usdt_hook marks[] = {
	[TRANSITION_CREATED] = {"coro_created", "NTFN"},
	[TRANSITION_WOKEN] = {"coro_woken", "N"},
	[TRANSITION_RUNNING] = {"coro_running", "N", SITE_BEGINS_RUN | SITE_TAKES_CHAIN},
	[TRANSITION_PAUSED] = {"coro_paused", "N", SITE_TAKES_LABELS | SITE_TAKES_CHAIN},
	[TRANSITION_COMPLETED] = {"coro_completed", "N", SITE_TAKES_LABELS},
	[TRANSITION_FAILED] = {"coro_failed", "N", SITE_TAKES_LABELS},
	[TRANSITION_CANCELLED] = {"coro_cancelled", "N", SITE_TAKES_LABELS},
	[TRANSITION_STILLBORN] = {"coro_stillborn", "NTFN"},
};

static bool plan_marked(struct hook_planning *planning)
{
	return plan_usdt_hooks(planning, marks, 0, ARRAY_SIZE(marks));
}

/* Of the whole run, as only a site's first hits carry its file. */
struct marked_locations {
	struct map files;     /* by site */
	struct map locations; /* by the hash of a name and its binary */
};

static void deinit_locations(void *state)
{
	struct marked_locations *marked = state;

	map_deinit(&marked->files);
	map_deinit(&marked->locations);
}

/* The macro is usually in a scheduler, so each name keeps the first location seen for it. */
static u32 location_of(struct hooked_process *process, const struct probe_hit *hit)
{
	static const struct state_type type = {sizeof(struct marked_locations), deinit_locations};
	struct catalog *catalog = process->namer->catalog;
	auto_free char *name = text_of(&hit->values[NAME]),
		       *file = text_of(&hit->values[FILE_NAME]);
	struct marked_locations *marked = state_of(process->run_states, &type);
	u64 site = (uintptr_t)hit->site;

	if (file)
		map_put(&marked->files, site, catalog_add_string(catalog, file) + 1);

	u64 hash = name ? XXH3_64bits_withSeed(name, strlen(name), hash_seed ^ hit->plan->file_key)
			: 0;
	u32 location = map_get(&marked->locations, hash), file_id = map_get(&marked->files, site);
	const char *path = file_id ? catalog_string(catalog, file_id - 1) : NULL;

	if (location)
		return location;
	if (marked->locations.count == MAX_NAMES)
		return location_named(process, (struct source_frame){"[other]"});
	location = location_named(
		process, (struct source_frame){name ?: "[unnamed]", path, hit->values[LINE].value});
	map_put(&marked->locations, hash, location);
	return location;
}

static void decode_marked(struct hooked_process *process, const struct probe_hit *hit)
{
	enum transition_kind kind = hit->site->hook;
	bool is_birth = kind == TRANSITION_CREATED || kind == TRANSITION_STILLBORN;
	struct transition change = {kind, kind >= TRANSITION_COMPLETED ? PROVES_ALIVE : 0,
				    .id = hit->values[ID].value,
				    .location = is_birth ? location_of(process, hit) : 0};

	if (kind == TRANSITION_CREATED)
		change.spawner = frame_of_mark(process, hit);
	if (kind == TRANSITION_PAUSED)
		change.chain = marked_chain(process, hit, change.id);
	emit_transition(process, hit, change);
	if (kind == TRANSITION_RUNNING)
		note_marked_run(process, hit, change.id);
	else if (kind != TRANSITION_PAUSED && kind != TRANSITION_WOKEN &&
		 kind != TRANSITION_STILLBORN)
		forget_marked(process, change.id);
}

const struct coroutine_hooks marked_coroutines = {
	.name = "profbpf.h",
	.plan = plan_marked,
	.decode = decode_marked,
};
