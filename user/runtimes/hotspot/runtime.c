#include "base/text.h"
#include "features/coroutines/hooks.h"
#include "features/heap/hooks.h"
#include "model/language.h"
#include "process/unwinder.h"

/* As in "int shop.Cart.total(java.lang.String, int)". */
static bool split_name(char *text, struct source_frame *frame)
{
	char *space = strchr(text, ' '), *parameters = strchr(text, '(');

	if (!space || !parameters || space > parameters || !ends_with(text, ")") ||
	    memchr(space + 1, ' ', parameters - space) || !memchr(space, '.', parameters - space))
		return false;
	*parameters = '\0';
	frame->name = space + 1;
	return true;
}

static const struct unwinder unwinder = {
	.jit.name = "Java",
	.jit.files = "libjvm.so",
	.jit.advice_without_map = "start it with -XX:+PreserveFramePointer, and once it is warm "
				  "run 'jcmd PID Compiler.perfmap'",
	.jit.advice_for_stale_map = "run 'jcmd PID Compiler.perfmap' again",
	.jit.advice_for_frame_pointers =
		"stacks end in Java's code; start it with -XX:+PreserveFramePointer",
	.jit.split_name = split_name,
};

static const struct coroutine_hooks coroutines = {
	.unfollowed = {"Java's virtual threads and Kotlin's coroutines", {"libjvm.so"}}};

static const struct heap_hooks heap = {
	.hidden = {OWN_HEAP("Java") TRY_GROWTH, "gHotSpotVMStructs"}};

const struct runtime hotspot_runtime = {
	.name = "hotspot",
	.language = &(const struct language_facts){"Java", "JVM_StartThread"},
	.unwinder = &unwinder,
	.hooks = {{&coroutines_feature, &coroutines}, {&heap_feature, &heap}},
};
