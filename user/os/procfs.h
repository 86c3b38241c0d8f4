/* Reads /proc and /sys. A process can vanish between any two calls. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "base/ranges.h"

#define COMM_SIZE 16

struct id_list {
	u32 *items;
	size_t count, capacity;
};

/* A small file's text, without its last newline, held in `storage`. NULL and errno on failure. */
char *read_text(struct buffer *storage, const char *path_format, ...) PRINTF_LIKE(2, 3);
i64 read_number(const char *path, i64 otherwise);
/* False unless both exist. It follows links. */
bool are_different_files(const char *path, const char *other);

struct process_status {
	char comm[COMM_SIZE];
	u32 pid; /* differs from the ID asked for if that was a thread's */
	u32 threads;
	u64 start_ticks; /* since the boot */
	bool is_kernel_thread;
	bool has_exited;
};

struct process_identity {
	u32 own_pid;	/* in its innermost namespace */
	u32 uid;	/* that owns the files which it makes */
	u64 started_at; /* Unix time in ns */
};

/* If it has gone, all is 0. */
struct process_identity procfs_identity(u32 pid);
/* A thread's ID in its innermost namespace. */
u32 procfs_own_tid(u32 pid, u32 tid);
bool procfs_exists(u32 pid);
bool procfs_is_amid_exec(u32 pid);
/* Whether a string in its "cmdline" or "environ" begins with `start` and contains `part`. */
bool procfs_has_string(u32 pid, const char *file, const char *start, const char *part);
/* The top of the first thread's stack, or 0. */
u64 procfs_stack_start(u32 pid);
bool procfs_status(u32 id, struct process_status *status);
void procfs_thread_name(u32 pid, u32 tid, char name[COMM_SIZE]);
/* These append to the list. */
bool procfs_processes(struct id_list *pids);
bool procfs_threads(u32 pid, struct id_list *tids);
void procfs_children(u32 pid, struct id_list *pids);
bool online_cpus(struct id_list *cpus);
/* A list such as "0-3,8". */
bool parse_cpu_list(const char *text, struct id_list *cpus);

/* Executable memory, as /proc/PID/maps or a perf record describes it. */
struct code_mapping {
	u64 start, end;
	u64 offset; /* in the file */
	u64 inode;  /* 0 if there is no file */
	const char *path;
	u64 device;
	bool is_data; /* not executable: only with ALL_MAPPINGS */
	/* For a copy that has replaced a file's code: another mapping of that file. */
	const struct code_mapping *original;
};

/* False if it is malformed. The path points into the line. */
bool parse_maps_line(const char *line, struct code_mapping *mapping);

enum mapping_filter { CODE_MAPPINGS, ALL_MAPPINGS };

typedef void mapping_visitor(void *context, u32 tid, const struct code_mapping *mapping);
/* As seen through a thread that is alive: the first one may not be. */
bool procfs_mappings(u32 pid, enum mapping_filter filter, mapping_visitor *visit, void *context);
/* Where the kernel has put the code of the program itself. */
struct range procfs_program_code(u32 tid);

/* The start of the first mapping whose name begins with one of a NULL-ended list, or 0. */
u64 procfs_find_mapping(u32 tid, const char *const *prefixes);

/* For each CPU that is on line, the time that it has been idle since the boot, in ns. */
void procfs_idle_times(struct map *by_cpu);
/* Ours, in bytes. */
size_t resident_size(void);

/* The inode of our PID namespace, or 0 if that is the initial one. */
u32 own_pid_namespace(void);
/* Whether /proc is there, and numbers processes as we do. */
bool procfs_is_ours(void);
