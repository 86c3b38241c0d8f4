#include "features/coroutines/hooks.h"
#include "features/heap/hooks.h"
#include "features/labels/hooks.h"
#include "model/language.h"

static const struct language_facts language = {
	.name = "Go",
	.library_directories = (const char *const[]){"/pkg/mod/", NULL},
	.runtime_functions = (const char *const[]){"runtime.", "time.", NULL},
	.memory_profile_pattern = "^heap profile: .* @ heap/",
};

extern const struct label_hooks go_labels;
extern const struct toolchain go_toolchain;
extern const struct coroutine_hooks go_coroutines;
extern const struct heap_hooks go_heap;

const struct runtime go_runtime = {
	.name = "go",
	.language = &language,
	.toolchain = &go_toolchain,
	.hooks = {{&labels_feature, &go_labels},
		  {&coroutines_feature, &go_coroutines},
		  {&heap_feature, &go_heap}},
};
