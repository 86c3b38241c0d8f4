#include "collect/probes/tracing_choice.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/text.h"
#include "binary/symbols.h"
#include "binary/toolchain.h"
#include "os/procfs.h"

#define MAX_KNOWN_FILES 16384
#define STARTING_FUNCTIONS                                                                        \
	"fork,vfork,_Fork,__fork,forkpty,daemon,clone,popen,system,wordexp,posix_spawn,"          \
	"posix_spawnp,pidfd_spawn,pidfd_spawnp,execl,execle,execlp,execv,execve,execveat,execvp," \
	"execvpe,fexecve"
#define LEAK_CHECKER "__lsan_do_leak_check"
#define IS_KNOWN (1U << 31) /* beside the bits of enum process_call */

static u32 call_named(const char *name)
{
	return is_listed(STARTING_FUNCTIONS, name)	 ? CALLS_EXEC
	       : is_listed("ptrace," LEAK_CHECKER, name) ? CALLS_PTRACE
							 : 0;
}

/* It holds only what it needs. Without its symbols, it may do anything. */
static u32 calls_of_static_program(const struct elf_file *file)
{
	struct symbols symbols = {0};
	u32 calls = 0;

	symbols_add_file(&symbols, file);
	vec_for_each(symbol, &symbols.sorted)
		calls |= strcmp(symbol->name, "clone") != 0 ? call_named(symbol->name) : 0;
	calls |= symbols.sorted.count ? 0 : CALLS_EXEC;
	symbols_deinit(&symbols);
	return calls;
}

static u32 calls_of_file(int fd)
{
	struct elf_file *file = elf_file_create(fd, NULL);
	u32 calls = IS_KNOWN;

	if (!file)
		return calls;

	const struct toolchain *toolchain = toolchain_of(file);

	for_each_dynamic_symbol(symbol, file)
		if (*symbol.name && (!symbol.is_defined || !strcmp(symbol.name, LEAK_CHECKER)))
			calls |= call_named(symbol.name);
	if (toolchain && toolchain->process_calls)
		calls |= toolchain->process_calls(file, NULL);
	else if (file->is_program && !elf_file_section(file, ".interp"))
		calls |= calls_of_static_program(file);
	elf_file_destroy(file);
	return calls;
}

struct search {
	struct tracing_choice *choice;
	u32 calls;
};

static void take_mapping(void *context, u32 tid, const struct code_mapping *mapping)
{
	struct search *search = context;
	struct map *known = &search->choice->calls;
	auto_free char *path = xasprintf("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, tid,
					 mapping->start, mapping->end);
	struct stat status;

	if (!mapping->inode)
		return;
	/* What cannot be looked into may want to trace. */
	if (stat(path, &status) || !S_ISREG(status.st_mode)) {
		search->calls |= CALLS_PTRACE;
		return;
	}

	const u64 identity[] = {status.st_dev, status.st_ino, status.st_ctim.tv_sec,
				status.st_ctim.tv_nsec};
	u64 key = XXH3_64bits(identity, sizeof(identity));

	if (known->count > MAX_KNOWN_FILES)
		map_deinit(known);
	if (!map_get(known, key))
		map_put(known, key, calls_of_file(open(path, O_RDONLY | O_CLOEXEC)));
	search->calls |= map_get(known, key);
}

bool should_keep_tracing(struct tracing_choice *choice, u32 pid)
{
	struct search search = {choice};

	procfs_mappings(pid, CODE_MAPPINGS, take_mapping, &search);
	return search.calls & CALLS_EXEC && !(search.calls & CALLS_PTRACE);
}
