#include "model/runtime.h"
#include "features/coroutines/hooks.h"
#include "features/heap/hooks.h"
#include "model/language.h"

static const struct coroutine_hooks coroutines = {
	.unfollowed = {"Ruby's fibers", {"libruby*.so*"}},
};

const struct runtime ruby_runtime = {
	.name = "ruby",
	.language = &(const struct language_facts){"Ruby", "ruby_run_node"},
	.coroutines = &coroutines,
	.heap = &(const struct heap_hooks){.hidden = {OWN_HEAP("Ruby") TRY_GROWTH, "rb_gc_start"}},
};
