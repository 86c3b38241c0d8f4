#include "base/text.h"
#include "features/coroutines/hooks.h"
#include "features/heap/hooks.h"
#include "model/language.h"
#include "process/unwinder.h"

/* Takes a ":123" off the end. */
static u32 take_number(char *text)
{
	char *colon = strrchr(text, ':');

	if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")])
		return 0;
	*colon = '\0';
	return min_u64(strtoul(colon + 1, NULL, 10), INT32_MAX);
}

/* As in "JS:*get size /app/cache.js:12:9". The star is the tier; both parts may hold spaces. */
static bool split_name(char *text, struct source_frame *frame)
{
	static const char *const starts[] = {" /", " file://", " node:"};
	char *colon = strchr(text, ':');

	if (!colon ||
	    !is_word_of("JS,LazyCompile,Function,InterpretedFunction,Script,Eval", text, ":"))
		return false;

	char *name = colon + 1 + strspn(colon + 1, "~^+*'"), *file = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(starts) && !file; i++)
		file = strstr(name, starts[i]);
	file = file ?: strrchr(name, ' ');
	if (file) {
		*file++ = '\0';

		u32 last = take_number(file);

		frame->line = take_number(file) ?: last;
		frame->file = file + (starts_with(file, "file://") ? strlen("file://") : 0);
	}
	frame->name = *name ? name : "(anonymous)";
	return true;
}

static const struct unwinder unwinder = {
	.jit.name = "Node",
	.jit.files = "node,nodejs,libnode.so",
	.jit.advice_without_map =
		"start it with --perf-basic-prof --interpreted-frames-native-stack",
	.jit.split_name = split_name,
	.builtins_symbol = "_ZN2v87Isolate",
};

static const struct coroutine_hooks coroutines = {
	.unfollowed = {"JavaScript's async functions", {"node", "nodejs", "libnode.so*"}}};

static const struct heap_hooks heap = {
	.hidden = {OWN_HEAP("V8") TRY_GROWTH, "_ZN2v87Isolate10GetCurrentEv"}};

const struct runtime v8_runtime = {
	.name = "v8",
	.language = &(const struct language_facts){"JavaScript", "_ZN2v87Isolate5EnterEv"},
	.unwinder = &unwinder,
	.hooks = {{&coroutines_feature, &coroutines}, {&heap_feature, &heap}},
};
