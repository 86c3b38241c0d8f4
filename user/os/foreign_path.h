/* Opens paths that someone else chose. These return -1 and set errno on failure. */
#pragma once

#define OUR_ROOT (-1)

/* An O_PATH handle. Under a target's `root`, no link and no ".." leads out of it. */
int open_handle_in(int root, const char *path);
/* A descriptor for reading. */
int reopen_handle(int handle);
/* The same, by path. Refuses devices and pipes, where opening has effects. */
int open_regular_file(int root, const char *path);
/* And refuses a link too. */
int open_regular_file_itself(int root, const char *path);
