#include "os/cgroup_choice.h"

#include <limits.h>

#include "base/interner.h"
#include "base/text.h"

#define MAX_SEEN_CGROUPS 256
#define MAX_CANDIDATES_SIZE 700 /* so that the error has room for them */

enum match { NO_MATCH, PREFIX_MATCH, EXACT_MATCH };

void cgroup_choice_init(struct cgroup_choice *choice)
{
	*choice = (struct cgroup_choice){.hierarchy = -1};
	containers_init(&choice->containers);
}

void cgroup_choice_deinit(struct cgroup_choice *choice)
{
	vec_for_each(followed, &choice->followed)
		container_state_deinit(followed);
	vec_deinit(&choice->followed);
	vec_free_all(&choice->given);
	vec_free_all(&choice->seen);
	buffer_deinit(&choice->description);
	containers_deinit(&choice->containers);
}

static enum match compare_text(const char *given, const char *text)
{
	if (!text || !starts_with(text, given))
		return NO_MATCH;
	return text[strlen(given)] ? PREFIX_MATCH : EXACT_MATCH;
}

/* A name that is unique among the candidates, or NULL if it is not one. The caller frees it. */
static char *title_of(const struct container_state *state, enum choice_kind kind)
{
	auto_free char *pod =
		state->pod ? xasprintf("%s/%s", state->namespace ?: "", state->pod) : NULL;

	if (kind == CHOOSE_POD)
		return xstrdup_or_null(pod);
	if (!pod && starts_with(state->id, state->name))
		return xstrdup(state->name);
	return xasprintf("%s (%.*s%s%s)", state->name,
			 is_hex_id(state->id) ? SHORT_ID_SIZE : INT_MAX, state->id,
			 pod ? ", pod " : "", pod ?: "");
}

static enum match compare(const char *given, const struct container_state *state,
			  enum choice_kind kind)
{
	if (kind == CHOOSE_POD) {
		auto_free char *title = title_of(state, kind);

		return compare_text(given, strchr(given, '/') ? title : state->pod);
	}

	/* kubectl gives an ID as RUNTIME://ID, and Docker a name as /NAME. */
	const char *bare = path_basename(given);

	return *bare ? max_u64(compare_text(bare, state->name), compare_text(bare, state->id))
		     : NO_MATCH;
}

/* Lists those that match at least so well, and returns how many there are. */
static size_t list_candidates(const struct containers *containers, enum choice_kind kind,
			      const char *given, enum match least, struct buffer *list,
			      const struct container **last)
{
	SCOPED(interner) titles = {0};
	size_t count = 0, listed = 0;

	vec_for_each(container, &containers->running) {
		auto_free char *title = title_of(&(*container)->state, kind);

		if (!title || compare(given, &(*container)->state, kind) < least ||
		    interner_add(&titles, title, strlen(title)) < count)
			continue;
		*last = *container;
		count++;
		if (list->size < MAX_CANDIDATES_SIZE)
			buffer_format(list, "%s%s", listed++ ? ", " : "", title);
	}
	if (listed < count)
		buffer_format(list, " and %zu more", count - listed);
	return count;
}

static const struct container *choose_container(const struct containers *containers,
						enum choice_kind kind, const char *given,
						struct error *error)
{
	const char *what = kind == CHOOSE_POD ? "pod" : "container";
	auto_buffer struct buffer list = {0};
	const struct container *found = NULL;
	size_t count =
		list_candidates(containers, kind, given, EXACT_MATCH, &list, &found)
			?: list_candidates(containers, kind, given, PREFIX_MATCH, &list, &found);

	if (count == 1)
		return found;
	if (count)
		error_set(error, "'%s' could be any of %zu %ss: %s", given, count, what,
			  buffer_string(&list));
	else if (list_candidates(containers, kind, given, NO_MATCH, &list, &found))
		error_set(error, "no running %s is called '%s'; these are running: %s", what, given,
			  buffer_string(&list));
	else
		error_set(error,
			  "no running %s is called '%s', and none is found at all; if its runtime "
			  "keeps its state in an unusual place, give its --cgroup",
			  what, given);
	return NULL;
}

static bool set_hierarchy(struct cgroup_choice *choice, int hierarchy, const char *name,
			  struct error *error)
{
	if (choice->hierarchy >= 0 && choice->hierarchy != hierarchy)
		return error_set(error,
				 "%s is in another cgroup hierarchy than the target before it; "
				 "profile them one at a time",
				 name);
	choice->hierarchy = hierarchy;
	return true;
}

static void describe(struct cgroup_choice *choice, const char *what, const char *title)
{
	buffer_format(&choice->description, "%s%s %s", choice->description.size ? ", " : "", what,
		      title);
}

static bool add_container(struct cgroup_choice *choice, enum choice_kind kind, const char *name,
			  struct error *error)
{
	containers_scan(&choice->containers);

	const struct container *container =
		choose_container(&choice->containers, kind, name, error);

	if (!container || !set_hierarchy(choice, container->hierarchy, name, error))
		return false;

	const struct container_state *state = &container->state;
	auto_free char *title = title_of(state, kind);
	auto_free char *directory =
		cgroup_directory(&choice->containers.mounts, container->hierarchy, container->path);

	if (!cgroup_id(directory))
		return error_set(error,
				 "the cgroup of %s is not mounted here; from a container, share "
				 "the host's cgroup namespace and its /sys/fs/cgroup",
				 title);
	vec_push(&choice->followed, {.name = kind == CHOOSE_POD ? NULL : xstrdup(state->name),
				     .pod = xstrdup_or_null(state->pod),
				     .namespace = xstrdup_or_null(state->namespace)});
	describe(choice, kind == CHOOSE_POD ? "pod" : "container", title);
	return true;
}

bool cgroup_choice_add(struct cgroup_choice *choice, enum choice_kind kind, const char *name,
		       struct error *error)
{
	if (kind != CHOOSE_CGROUP)
		return add_container(choice, kind, name, error);

	int hierarchy;
	char *directory = cgroup_find(&choice->containers.mounts, name, &hierarchy, error);

	if (!directory)
		return false;
	vec_push(&choice->given, directory);
	describe(choice, "cgroup", directory);
	return set_hierarchy(choice, hierarchy, name, error);
}

const char *cgroup_choice_name(const struct cgroup_choice *choice)
{
	const struct container_state *first = choice->followed.items;

	return first ? first->name ?: first->pod : path_basename(choice->given.items[0]);
}

static bool is_followed(const struct cgroup_choice *choice, const struct container_state *state)
{
	return vec_find(followed, &choice->followed,
			(!followed->name || !strcmp(followed->name, state->name)) &&
				!strcmp(followed->pod ?: "", state->pod ?: "") &&
				!strcmp(followed->namespace ?: "", state->namespace ?: ""));
}

static void forget_seen(struct cgroup_choice *choice, size_t index)
{
	char **seen = choice->seen.items + index;

	free(*seen);
	memmove(seen, seen + 1, (--choice->seen.count - index) * sizeof(*seen));
}

static void find_followed(struct cgroup_choice *choice)
{
	containers_scan(&choice->containers);
	vec_for_each(container, &choice->containers.running) {
		auto_free char *path = container_path(*container, choice->hierarchy);
		auto_free char *directory =
			cgroup_directory(&choice->containers.mounts, choice->hierarchy, path);

		if (!directory)
			continue;
		/* Another container may have been given the path. */
		for (size_t i = choice->seen.count; i--;)
			if (!strcmp(choice->seen.items[i], directory))
				forget_seen(choice, i);
		if (is_followed(choice, &(*container)->state))
			vec_push(&choice->seen, xstrdup(directory));
	}
	while (choice->seen.count > MAX_SEEN_CGROUPS)
		forget_seen(choice, 0);
}

static void visit_if_there(const char *directory, directory_visitor *visit, void *context)
{
	u64 id = cgroup_id(directory);

	if (id)
		visit(context, directory, id);
}

void cgroup_choice_visit(struct cgroup_choice *choice, directory_visitor *visit, void *context)
{
	if (choice->followed.count)
		find_followed(choice);
	vec_for_each(directory, &choice->given)
		visit_if_there(*directory, visit, context);
	vec_for_each(directory, &choice->seen)
		visit_if_there(*directory, visit, context);
}
