/* The tables and views of a .sqlite export. docs/sqlite.md describes them. */
#pragma once

#include "base/buffer.h"

/* The statements that make them in an empty database. */
void write_sqlite_schema(struct buffer *schema);
