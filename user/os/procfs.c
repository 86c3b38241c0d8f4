#include "os/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "os/clock.h"

#define MAX_TEXT_SIZE (16 * MIB)
#define MAX_CPUS 65536
#define INITIAL_PID_NAMESPACE 0xeffffffc
#define KERNEL_THREAD_FLAG 0x00200000

char *read_text(struct buffer *storage, const char *path_format, ...)
{
	char path[PATH_MAX];

	FORMAT_INTO(path, path_format);

	auto_close int fd = open(path, O_RDONLY | O_CLOEXEC);

	storage->size = 0;
	if (fd < 0 || !read_to_end(fd, storage, MAX_TEXT_SIZE))
		return NULL;
	if (storage->size && storage->data[storage->size - 1] == '\n')
		storage->size--;
	return buffer_string(storage);
}

i64 read_number(const char *path, i64 otherwise)
{
	auto_buffer struct buffer storage = {0};
	const char *text = read_text(&storage, "%s", path);

	return text ? strtoll(text, NULL, 10) : otherwise;
}

bool are_different_files(const char *path, const char *other)
{
	struct stat a, b;

	return !stat(path, &a) && !stat(other, &b) &&
	       (a.st_dev != b.st_dev || a.st_ino != b.st_ino);
}

/* The text after `count` fields that spaces separate. */
static const char *skip_fields(const char *text, int count)
{
	while (count--) {
		text += strcspn(text, " ");
		text += strspn(text, " ");
	}
	return text;
}

static u32 last_number_in_line(const char *text, const char *start)
{
	const char *line = text ? strstr(text, start) : NULL;
	const char *tab = line ? memrchr(line + 1, '\t', strcspn(line + 1, "\n")) : NULL;

	return tab ? strtoul(tab, NULL, 10) : 0;
}

/* The fields of /proc/ID/stat, counted from the name's end. */
enum { STATE = 1, FLAGS = 7, THREADS = 18, START_TIME = 20 };
enum { VIRTUAL_SIZE = 21, START_CODE = 24, END_CODE = 25, START_STACK = 26 };

/* From the name's end on, or "". The name stands in parentheses, and may hold anything. */
static const char *read_stat(struct buffer *storage, u32 id)
{
	return strrchr(read_text(storage, "/proc/%u/stat", id) ?: "", ')') ?: "";
}

static u64 number_in(const char *text, int field)
{
	return strtoull(skip_fields(text, field), NULL, 10);
}

struct process_identity procfs_identity(u32 pid)
{
	auto_buffer struct buffer storage = {0};
	const char *text = read_text(&storage, "/proc/%u/status", pid);
	struct process_status status;
	struct timespec up;

	if (!text || !procfs_status(pid, &status) || clock_gettime(CLOCK_BOOTTIME, &up))
		return (struct process_identity){0};
	return (struct process_identity){
		last_number_in_line(text, "\nNStgid:") ?: pid, last_number_in_line(text, "\nUid:"),
		unix_now() - timespec_ns(up) +
			status.start_ticks * (NS_PER_SECOND / sysconf(_SC_CLK_TCK))};
}

u32 procfs_own_tid(u32 pid, u32 tid)
{
	auto_buffer struct buffer storage = {0};
	const char *text = read_text(&storage, "/proc/%u/task/%u/status", pid, tid);

	return last_number_in_line(text, "\nNSpid:");
}

bool procfs_status(u32 id, struct process_status *status)
{
	auto_buffer struct buffer storage = {0};
	u32 pid = last_number_in_line(read_text(&storage, "/proc/%u/status", id), "\nTgid:");

	if (!pid)
		return false;
	*status = (struct process_status){.pid = pid};
	procfs_thread_name(pid, pid, status->comm);

	const char *text = read_stat(&storage, pid);
	char state = *skip_fields(text, STATE);

	status->is_kernel_thread = number_in(text, FLAGS) & KERNEL_THREAD_FLAG;
	status->threads = number_in(text, THREADS);
	status->start_ticks = number_in(text, START_TIME);
	status->has_exited = (state == 'Z' || state == 'X') && status->threads <= 1;
	return *text;
}

void procfs_thread_name(u32 pid, u32 tid, char name[COMM_SIZE])
{
	auto_buffer struct buffer storage = {0};
	const char *text = read_text(&storage, "/proc/%u/task/%u/comm", pid, tid);

	snprintf(name, COMM_SIZE, "%s", text ?: "");
}

static bool list_numbers(const char *path, struct id_list *ids)
{
	DIR *directory = opendir(path);
	u64 id;

	if (!directory)
		return false;
	for (const struct dirent *entry; (entry = readdir(directory));)
		if (parse_number(entry->d_name, 1, INT_MAX, &id))
			vec_push(ids, id);
	closedir(directory);
	return true;
}

bool procfs_processes(struct id_list *pids)
{
	return list_numbers("/proc", pids);
}

bool procfs_threads(u32 pid, struct id_list *tids)
{
	return list_numbers(format_caption("/proc/%u/task", pid).text, tids);
}

void procfs_children(u32 pid, struct id_list *pids)
{
	auto_buffer struct buffer storage = {0};
	auto_vec struct id_list tids = {0};

	procfs_threads(pid, &tids);
	vec_for_each(tid, &tids) {
		const char *text = read_text(&storage, "/proc/%u/task/%u/children", pid, *tid);

		for (; text && *text; text = skip_fields(text, 1))
			vec_push(pids, strtoul(text, NULL, 10));
	}
}

bool parse_cpu_list(const char *text, struct id_list *cpus)
{
	for (char *end;; text = end + 1) {
		u64 first = strtoull(text, &end, 10), last = first;

		if (end != text && *end == '-')
			last = strtoull(end + 1, &end, 10);
		if (end == text || last < first || last >= MAX_CPUS || cpus->count >= MAX_CPUS)
			return false;
		for (u64 cpu = first; cpu <= last; cpu++)
			vec_push(cpus, cpu);
		if (*end != ',')
			return !*end;
	}
}

bool online_cpus(struct id_list *cpus)
{
	auto_buffer struct buffer storage = {0};

	return parse_cpu_list(read_text(&storage, "/sys/devices/system/cpu/online") ?: "", cpus);
}

bool parse_maps_line(const char *line, struct code_mapping *mapping)
{
	const char *permissions = skip_fields(line, 1);
	char *end;

	*mapping = (struct code_mapping){strtoull(line, &end, 16)};
	if (*end != '-' || strnlen(permissions, 4) < 4)
		return false;
	mapping->is_data = permissions[2] != 'x';
	mapping->end = strtoull(end + 1, NULL, 16);
	mapping->offset = strtoull(skip_fields(line, 2), NULL, 16);

	u32 major = strtoul(skip_fields(line, 3), &end, 16);

	mapping->device = makedev(major, *end == ':' ? strtoul(end + 1, NULL, 16) : 0);
	mapping->inode = number_in(line, 4);
	mapping->path = skip_fields(line, 5);
	return mapping->start < mapping->end;
}

static bool visit_thread_mappings(u32 tid, enum mapping_filter filter, mapping_visitor *visit,
				  void *context)
{
	auto_fclose FILE *maps = fopen(format_caption("/proc/%u/maps", tid).text, "re");
	auto_free char *line = NULL;
	struct code_mapping mapping;
	size_t capacity = 0;
	bool any = false;

	for (ssize_t size; maps && (size = getline(&line, &capacity, maps)) > 0; any = true) {
		line[size - 1] = '\0';
		if (parse_maps_line(line, &mapping) && (filter == ALL_MAPPINGS || !mapping.is_data))
			visit(context, tid, &mapping);
	}
	return any;
}

bool procfs_mappings(u32 pid, enum mapping_filter filter, mapping_visitor *visit, void *context)
{
	auto_vec struct id_list tids = {0};

	if (visit_thread_mappings(pid, filter, visit, context))
		return true;
	procfs_threads(pid, &tids);
	return vec_find(tid, &tids, visit_thread_mappings(*tid, filter, visit, context));
}

struct range procfs_program_code(u32 tid)
{
	auto_buffer struct buffer storage = {0};
	const char *text = read_stat(&storage, tid);

	return (struct range){number_in(text, START_CODE), number_in(text, END_CODE)};
}

/* The kernel maps a program, then gives it its environment, and then notes where its code is. */
bool procfs_is_amid_exec(u32 pid)
{
	auto_buffer struct buffer storage = {0};
	const char *text = read_stat(&storage, pid);

	return number_in(text, VIRTUAL_SIZE) && !number_in(text, START_CODE);
}

bool procfs_has_string(u32 pid, const char *file, const char *start, const char *part)
{
	auto_buffer struct buffer storage = {0};
	const char *all = read_text(&storage, "/proc/%u/%s", pid, file);

	for (size_t at = 0; all && at < storage.size; at += strlen(all + at) + 1)
		if (starts_with(all + at, start) && strstr(all + at, part))
			return true;
	return false;
}

u64 procfs_find_mapping(u32 tid, const char *const *prefixes)
{
	auto_fclose FILE *maps = fopen(format_caption("/proc/%u/maps", tid).text, "re");
	auto_free char *line = NULL;
	size_t capacity = 0;

	while (maps && getline(&line, &capacity, maps) > 0)
		if (starts_with_any(skip_fields(line, 5), prefixes))
			return strtoull(line, NULL, 16);
	return 0;
}

void procfs_idle_times(struct map *by_cpu)
{
	auto_buffer struct buffer storage = {0};
	char *rest = read_text(&storage, "/proc/stat");
	u64 tick = NS_PER_SECOND / sysconf(_SC_CLK_TCK);

	/* The sum on the first line jumps when a CPU goes off line. */
	strsep(&rest, "\n");
	/* The fields are the time idle, and that waiting for I/O. */
	for (const char *line; (line = strsep(&rest, "\n")) && starts_with(line, "cpu");)
		map_put(by_cpu, strtoul(line + strlen("cpu"), NULL, 10),
			(number_in(line, 4) + number_in(line, 5)) * tick ?: 1);
}

bool procfs_exists(u32 pid)
{
	return !access(format_caption("/proc/%u", pid).text, F_OK);
}

size_t resident_size(void)
{
	auto_buffer struct buffer storage = {0};

	return number_in(read_text(&storage, "/proc/self/statm") ?: "", 1) * getpagesize();
}

u32 own_pid_namespace(void)
{
	struct stat namespace;

	if (stat("/proc/self/ns/pid", &namespace) || namespace.st_ino == INITIAL_PID_NAMESPACE)
		return 0;
	return namespace.st_ino;
}

bool procfs_is_ours(void)
{
	char link[16] = {0};

	return readlink("/proc/self", link, sizeof(link) - 1) > 0 &&
	       strtol(link, NULL, 10) == getpid();
}

u64 procfs_stack_start(u32 pid)
{
	auto_buffer struct buffer storage = {0};

	return number_in(read_stat(&storage, pid), START_STACK);
}
