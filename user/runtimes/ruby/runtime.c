#include "features/coroutines/hooks.h"
#include "features/heap/hooks.h"
#include "model/language.h"

static const struct coroutine_hooks coroutines = {
	.unfollowed = {"Ruby's fibers", {"libruby*.so*"}}};

static const struct heap_hooks heap = {.hidden = {OWN_HEAP("Ruby") TRY_GROWTH, "rb_gc_start"}};

const struct runtime ruby_runtime = {
	.name = "ruby",
	.language = &(const struct language_facts){"Ruby", "ruby_run_node"},
	.hooks = {{&coroutines_feature, &coroutines}, {&heap_feature, &heap}},
};
