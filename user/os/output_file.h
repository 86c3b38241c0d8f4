/*
 * A file that we write, perhaps as root in a directory that others can write to.
 *
 * It is written without a name, or under a temporary one, and renamed into place, so a failed run
 * leaves what was there. It belongs to the user behind sudo. No link is followed, and no pipe is
 * opened, that a third user made. Devices and pipes are written directly, and "-" is standard
 * output.
 */
#pragma once

#include <stdio.h>

#include "base/error.h"

struct output_file;

struct output_file *output_file_create(const char *path, struct error *error);
/* Takes over an open file, which has its name already or needs none. `path` is for errors. */
struct output_file *output_file_adopt(int fd, const char *path);
FILE *output_file_stream(const struct output_file *file);
/* For one who writes without the stream. */
int output_file_descriptor(const struct output_file *file);
const char *output_file_path(const struct output_file *file);

/* Gives the file its name now: for those that are written as the run goes. */
bool output_file_publish(struct output_file *file, struct error *error);
/* Reports any write that has failed so far. */
bool output_file_flush(struct output_file *file, struct error *error);
/* Flushes and publishes. */
bool output_file_finish(struct output_file *file, struct error *error);
/* Removes the file unless it was published. */
void output_file_destroy(struct output_file *file);

/* Opens a directory by the same rules, and makes it if its parent is there. -1 on failure. */
int output_directory_open(const char *path, struct error *error);
