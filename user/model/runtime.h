/*
 * A runtime is a language's implementation, or a library, whose insides profbpf knows. All of that
 * is in user/runtimes/NAME/. The core and the features reach it through this struct alone. Any
 * member may be NULL, and the figures that depend on it are then shown as unknown.
 *
 * To add one:
 *   1. Make the folder, with a runtime.c that defines NAME_runtime, and list it in runtimes.c.
 *   2. Give it the parts that it has. The header that is named beside each says how.
 *   3. Test its readers on a saved process: docs/snapshots.md.
 */
#pragma once

#include "model/feature.h"

#define MAX_RUNTIMES 32
#define MAX_HOOKED_FEATURES 7

struct runtime {
	const char *name;

	/* What its language is called, and what kind its frames have: model/language.h. */
	const struct language_facts *language;

	/* What its compiler leaves in a file, and how its code makes calls: binary/toolchain.h. */
	const struct toolchain *toolchain;

	/* How its frames are found and named: process/unwinder.h. */
	const struct unwinder *unwinder;

	/* What it provides to features, each as its hooks.h describes. Ended by a zeroed one. */
	struct runtime_hooks {
		const struct feature *feature;
		const void *hooks;
	} hooks[MAX_HOOKED_FEATURES + 1];
};

/* Ended by NULL. */
extern const struct runtime *const runtimes[];

#define for_each_runtime(each) \
	for (const struct runtime *const *row_ = runtimes, *each; (each = *row_); row_++)

/* NULL if it has none for that feature. */
static inline const void *hooks_for(const struct runtime *runtime, const struct feature *feature)
{
	const struct runtime_hooks *each = runtime->hooks;

	while (each->feature && each->feature != feature)
		each++;
	return each->hooks;
}
