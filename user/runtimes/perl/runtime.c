#include "model/runtime.h"
#include "model/language.h"

const struct runtime perl_runtime = {
	.name = "perl", .language = &(const struct language_facts){"Perl", "perl_run"}};
