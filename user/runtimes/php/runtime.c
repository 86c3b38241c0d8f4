#include "model/runtime.h"
#include "model/language.h"

const struct runtime php_runtime = {
	.name = "php",
	.language = &(const struct language_facts){"PHP", "zend_execute"},
};
