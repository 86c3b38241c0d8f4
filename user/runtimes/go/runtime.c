#include "model/runtime.h"
#include "model/language.h"

static const struct language_facts language = {
	.name = "Go",
	.library_directories = (const char *const[]){"/pkg/mod/", NULL},
};

extern const struct toolchain go_toolchain;

const struct runtime go_runtime = {
	.name = "go",
	.language = &language,
	.toolchain = &go_toolchain,
};
