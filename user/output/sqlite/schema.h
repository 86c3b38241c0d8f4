/* The tables and views of a .sqlite export. docs/sqlite.md describes them. */
#pragma once

/* Run on an empty database. */
extern const char sqlite_schema[];
