/* Other profilers' formats that we do not read, so that a refusal can say what to do instead. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

#define SIGNATURE_REACH (8 * KIB) /* of a file's start */

/* These fail if the file's start is that of such a format. */
bool refuse_foreign_binary(struct bytes start, struct error *error);
/* Ask only of text that has a line which is no folded stack. */
bool refuse_foreign_text(const char *start, struct error *error);
