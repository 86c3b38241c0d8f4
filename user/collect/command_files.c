#include "collect/command_files.h"

#include "base/text.h"
#include "binary/elf_file.h"
#include "os/clock.h"
#include "os/command.h"
#include "os/foreign_path.h"

#define MAX_SCRIPT_DEPTH 4
#define MAX_FIRST_LINE 256 /* as the kernel has it */

const char *path_list_add(path_list *paths, const char *path)
{
	char *real = realpath(path, NULL);

	if (real)
		vec_push(paths, real);
	return real;
}

/* Lines are such as "libc.so.6 => /lib/libc.so.6 (0x7f00)", or lack the part up to the arrow. */
static void add_libraries(path_list *paths, const struct elf_file *elf, const char *program)
{
	const char *loader =
		bytes_string_at(elf_section_bytes(elf_file_section(elf, ".interp")), 0);
	auto_buffer struct buffer listing = {0};

	/* glibc's and musl's loaders only list with this; another might run the program. */
	if (!starts_with(path_basename(loader), "ld-") ||
	    !capture_output((char *[]){(char *)loader, "--list", (char *)program, NULL}, &listing))
		return;
	for (char *rest = buffer_string(&listing), *line; (line = strsep(&rest, "\n"));) {
		char *arrow = strstr(line, " => "), *address = strrchr(line, '(');

		if (address)
			*address = '\0';
		if (strchr(line, '/'))
			path_list_add(paths, text_trim(arrow ? arrow + strlen(" => ") : line));
	}
}

static void add_program(path_list *paths, const char *name, int depth)
{
	auto_free char *path = find_program(name);
	auto_close int fd = path ? open_regular_file(OUR_ROOT, path) : -1;
	char line[MAX_FIRST_LINE + 1] = {0}, *rest;

	if (fd < 0 || read(fd, line, MAX_FIRST_LINE) <= 0)
		return;
	if (starts_with(line, "#!")) {
		line[strcspn(line, "\r\n")] = '\0';

		const char *word = strtok_r(line + 2, " \t", &rest);

		while (word &&
		       (!strcmp(path_basename(word), "env") || *word == '-' || strchr(word, '=')))
			word = strtok_r(NULL, " \t", &rest);
		if (word && depth < MAX_SCRIPT_DEPTH)
			add_program(paths, word, depth + 1);
		return;
	}

	struct elf_file *file = elf_file_create(take_fd(&fd), NULL);
	const char *real = file ? path_list_add(paths, path) : NULL;

	if (real)
		add_libraries(paths, file, real);
	elf_file_destroy(file);
}

void find_command_files(const char *command, path_list *paths)
{
	add_program(paths, command, 0);
}

void describe_command_files(const path_list *paths, u32 pid, struct file_registry *registry,
			    struct buffer *records)
{
	vec_for_each(path, paths) {
		struct stat status;

		if (stat(*path, &status))
			continue;

		struct code_mapping mapping = {
			.inode = status.st_ino, .path = *path, .device = status.st_dev};
		struct mapping_record record = {
			{monotonic_now(), .pid = pid, .tid = pid},
			.file = file_registry_find(registry, pid, &mapping, UINT64_MAX)};

		append_record(records, &record.header, RECORD_MAPPING, sizeof(record));
	}
}
