#include "model/runtime.h"
#include "model/language.h"

const struct runtime ruby_runtime = {
	.name = "ruby",
	.language = &(const struct language_facts){"Ruby", "ruby_run_node"},
};
