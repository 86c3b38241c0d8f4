/*
 * The database of a .sqlite export, with its tables and views; docs/sqlite.md describes those.
 *
 * It is in a temporary file that has no name, to be copied out when it is whole. SQLite never sees
 * the path of an output, so there is nothing that another user could swap for a link.
 */
#pragma once

#include <sqlite3.h>
#include <stdio.h>

/* Both return SQLite's result code. Close the database even if opening it fails. */
int scratch_database_open(sqlite3 **database);
/* Commits the transaction that opening began. Write errors stay in the stream. */
int scratch_database_copy(sqlite3 *database, FILE *out);
