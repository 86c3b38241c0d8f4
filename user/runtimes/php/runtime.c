#include "model/runtime.h"
#include "features/heap/hooks.h"
#include "model/language.h"

const struct runtime php_runtime = {
	.name = "php",
	.language = &(const struct language_facts){"PHP", "zend_execute"},
	.heap =
		&(const struct heap_hooks){
			.hidden = {OWN_HEAP("PHP") "; to see them, start it with USE_ZEND_ALLOC=0",
				   "zend_mm_startup", "USE_ZEND_ALLOC=0"}},
};
