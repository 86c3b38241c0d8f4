#include "planner/plan.h"

void probe_target_destroy(struct probe_target *target)
{
	signature_deinit(&target->signature);
	free(target->name);
	free(target);
}

void plan_deinit(struct plan *plan)
{
	vec_for_each(target, &plan->targets)
		probe_target_destroy(*target);
	map_for_each_pointer(struct source_frame, location, &plan->locations) {
		free((char *)location->name);
		free((char *)location->file);
	}
	vec_for_each(site, &plan->sites)
		vec_deinit(&site->sharers);
	map_destroy(&plan->locations, free);
	vec_free_all(&plan->notes);
	vec_deinit(&plan->targets);
	vec_deinit(&plan->sites);
	vec_deinit(&plan->args);
	vec_deinit(&plan->words);
}

struct probe_target *plan_add_target(struct plan *plan, const struct binary *binary,
				     const char *name, u64 address)
{
	struct probe_target *target = NEW(struct probe_target);

	target->name = xstrdup(name);
	target->address = address;
	elf_file_offset_of(binary->elf, address, &target->offset);
	vec_push(&plan->targets, target);
	return target;
}

struct planned_site *plan_add_site(struct plan *plan, const struct binary *binary,
				   struct probe_target *target, enum probe_role role,
				   struct site site)
{
	struct planned_site planned = {
		.address = site.address,
		.probe = {site.cfa, .first_arg = plan->args.count, .role = role, .cost = site.cost,
			  .condition = site.condition},
		.target = target,
	};

	if (site.cost == COST_REFUSED ||
	    !elf_file_offset_of(binary->elf, site.address, &planned.offset))
		target->refusal = "it has no instruction that is safe to probe";
	vec_push(&plan->sites, planned);
	return vec_last(&plan->sites);
}

void plan_add_arg(struct plan *plan, struct fetch_arg arg)
{
	vec_push(&plan->args, arg);
	vec_last(&plan->sites)->probe.arg_count++;
}

i32 plan_add_words(struct plan *plan, const u64 *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		vec_push(&plan->words, words[i]);
	return (i32)(plan->words.count - count);
}

void plan_add_location(struct plan *plan, u64 key, struct source_frame source)
{
	if (!plan_location(plan, key))
		*map_get_or_new(&plan->locations, key, struct source_frame) = (struct source_frame){
			xstrdup(source.name), xstrdup_or_null(source.file), source.line};
}

void plan_append(struct plan *plan, struct plan *more)
{
	i32 first_word = plan_add_words(plan, more->words.items, more->words.count);

	vec_for_each(site, &more->sites) {
		site->probe.first_arg += plan->args.count;
		vec_push(&plan->sites, *site);
	}
	vec_for_each(arg, &more->args) {
		arg->size.offset += arg->size.kind == OPERAND_TABLE ? first_word : 0;
		vec_push(&plan->args, *arg);
	}
	vec_for_each(target, &more->targets)
		vec_push(&plan->targets, *target);
	vec_for_each(note, &more->notes)
		vec_push(&plan->notes, *note);
	map_for_each(slot, &more->locations)
		plan_add_location(plan, slot->key, *(struct source_frame *)map_slot_pointer(slot));
	plan->has_unseen |= more->has_unseen;
	more->sites.count = more->targets.count = more->notes.count = 0;
	plan_deinit(more);
}

static int compare_purposes(const struct planned_site *a, const struct planned_site *b)
{
	return COMPARE(a->probe.role, b->probe.role) ?: COMPARE(a->address, b->address) ?:
	       COMPARE(a->is_return, b->is_return) ?: COMPARE(a->probe.condition, b->probe.condition) ?:
	       COMPARE(a->return_address, b->return_address) ?: COMPARE(a->hook, b->hook) ?:
	       COMPARE((uintptr_t)a->owner, (uintptr_t)b->owner) ?:
(a->probe.role == PROBE_HOOK ? COMPARE(a->target->address, b->target->address) : 0);
}

/* Exits go in before entries, so that no call begins whose end would be missed. */
static int compare_sites(const void *left, const void *right)
{
	const struct planned_site *a = left, *b = right;

	return compare_purposes(a, b) ?: COMPARE(a->is_foreign, b->is_foreign) ?:
	       COMPARE(a->target->address, b->target->address);
}

void plan_finish(struct plan *plan)
{
	auto_map struct map paid = {0};
	size_t kept = 0;

	vec_sort(&plan->sites, compare_sites);
	vec_for_each(site, &plan->sites) {
		struct planned_site *last = kept ? &plan->sites.items[kept - 1] : NULL;

		if (site->target->refusal)
			continue;
		if (last && !compare_purposes(site, last)) {
			last->probe.flags |= site->probe.flags;
			if (site->target != last->target)
				vec_push(&last->sharers, site->target);
			continue;
		}
		if (!site->is_return && map_get(&paid, site->address))
			site->probe.cost = COST_SHARED;
		else if (!site->is_return)
			map_put(&paid, site->address, true);
		plan->sites.items[kept++] = *site;
	}
	plan->sites.count = kept;
}
