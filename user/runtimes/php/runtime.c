#include "features/heap/hooks.h"
#include "model/language.h"

static const struct heap_hooks heap = {
	.hidden = {OWN_HEAP("PHP") "; to see them, start it with USE_ZEND_ALLOC=0",
		   "zend_mm_startup", "USE_ZEND_ALLOC=0"}};

const struct runtime php_runtime = {
	.name = "php",
	.language = &(const struct language_facts){"PHP", "zend_execute"},
	.hooks = {{&heap_feature, &heap}},
};
