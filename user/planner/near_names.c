#include "planner/near_names.h"

#include <ctype.h>

#include "base/text.h"
#include "planner/function_names.h"

#define MIN_PART_SIZE 3
#define FAR SIZE_MAX

struct search {
	struct near_names *near;
	char wanted[MAX_COMPARED + 1]; /* without the module, or wildcards */
	const char *module;	       /* to name, if the pattern has another */
};

/* People leave out namespaces and packages. */
static const char *last_word(const char *name)
{
	const char *word = name;

	for (const char *at = name; *at && *at != '<' && *at != '['; at++)
		if (*at == ':' || *at == '.')
			word = at + 1;
	return word;
}

static size_t distance_to(const char *wanted, const char *name)
{
	size_t edits = min_u64(count_edits(wanted, name), count_edits(wanted, last_word(name)));

	if (edits == FAR && strlen(wanted) >= MIN_PART_SIZE && strcasestr(name, wanted))
		return MAX_COMPARED + strlen(name);
	return edits;
}

static void consider(void *context, const struct named_function *function)
{
	const struct search *search = context;
	__typeof__(*search->near->list) *list = search->near->list;
	size_t distance = distance_to(search->wanted, function->name), at = 0;

	if (distance == FAR)
		return;

	auto_free char *name = search->module ? xasprintf("%s:%s", search->module, function->name)
					      : xstrdup(function->name);

	for (; at < MAX_NEAR_NAMES && list[at].name && list[at].distance <= distance; at++)
		if (!strcmp(list[at].name, name))
			return;
	if (at == MAX_NEAR_NAMES)
		return;
	free(list[MAX_NEAR_NAMES - 1].name);
	memmove(list + at + 1, list + at, (MAX_NEAR_NAMES - 1 - at) * sizeof(*list));
	list[at].distance = distance;
	list[at].name = xstrdup(name);
}

static const struct language_facts *language_run_by(const struct binary *binary)
{
	for_each_runtime(runtime)
		if (runtime->language && runtime->language->engine_function &&
		    function_named(binary, runtime->language->engine_function))
			return runtime->language;
	return NULL;
}

void near_names_search(struct near_names *near, const struct binary *binary)
{
	const char *bare = pattern_function_part(near->pattern);
	const char *module = path_basename(binary->source->path);
	bool is_elsewhere = bare != near->pattern && !pattern_matches_module(near->pattern, module);
	struct search search = {near, .module = is_elsewhere ? module : NULL};

	for (size_t size = 0; *bare && size < MAX_COMPARED; bare++)
		if (*bare != '*')
			search.wanted[size++] = *bare;
	near->language = near->language ?: language_run_by(binary);
	if (*search.wanted)
		visit_functions(binary, consider, &search);
}

char *near_names_take(struct near_names *near)
{
	struct buffer text = {0};

	if (near->language) {
		buffer_format(&text, " in machine code, and %s functions cannot be probed",
			      near->language->name);
		if (near->language->instead_of_probes)
			buffer_format(&text, ". %s", near->language->instead_of_probes);
	}
	for (size_t i = 0; i < MAX_NEAR_NAMES && near->list[i].name; i++) {
		bool is_last = i + 1 == MAX_NEAR_NAMES || !near->list[i + 1].name;

		if (!i)
			buffer_format(&text, "%s did you mean ", near->language ? ". Or" : ";");
		else
			buffer_text(&text, is_last ? " or " : ", ");
		buffer_format(&text, "%s%s", near->list[i].name, is_last ? "?" : "");
		free(near->list[i].name);
	}
	if (!text.size)
		buffer_text(&text, "; one that was inlined everywhere, or whose symbol was "
				   "stripped, cannot be probed");
	memset(near->list, 0, sizeof(near->list));
	return buffer_string(&text);
}
