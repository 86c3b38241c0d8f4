/*
 * A file that we write, perhaps as root in a directory that others can write to.
 *
 * It is written without a name, or under a temporary one, and renamed into place, so a failed run
 * leaves what was there. A new file is for the user behind sudo alone, and one that replaces
 * another takes its permissions. No link is followed, and no pipe is opened, that a third user
 * made. Devices and pipes are written directly, and "-" is standard output.
 */
#pragma once

#include "base/error.h"
#include "os/permissions.h"

struct output_file {
	char *path;
	FILE *stream;
	int fd;			/* for writing without the stream */
	struct audience inputs; /* set it for a conversion, which is no more open than these */
	/* The rest is private. */
	int write_error; /* the first, which stdio would forget */
	int directory;
	char *name;	  /* within the directory */
	char *temporary;  /* its name until it is published */
	bool is_unlinked; /* and not even under that name, so it goes however we end */
};

struct output_file *output_file_create(const char *path, struct error *error);
/* Takes over an open file, which has its name already or needs none. `path` is for errors. */
struct output_file *output_file_adopt(int fd, const char *path);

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
/* A new file, which the directory's group may read if it may read the directory. -1 sets errno. */
int output_directory_add(int directory, const char *name);

/* An O_PATH descriptor, by the same rules, of a socket that a reader has made. -1 on failure. */
int output_socket_find(const char *path, struct error *error);
