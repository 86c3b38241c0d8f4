/* The files that a command will map as it starts, so that they can be probed before it does. */
#pragma once

#include "collect/task_records.h"

typedef VEC(char *) path_list;

/* Appends its program, or a script's interpreter, and the libraries that the loader lists. */
void find_command_files(const char *command, path_list *paths);
/* Appends its real path, and returns that. NULL if there is no such file. */
const char *path_list_add(path_list *paths, const char *path);

/* Appends a mapping record for each, at no address. */
void describe_command_files(const path_list *paths, u32 pid, struct file_registry *registry,
			    struct buffer *records);
