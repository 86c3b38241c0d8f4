/* The helper process of child_holder.h. */
#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <xxhash.h>

#include "base/text.h"
#include "binary/symbols.h"
#include "binary/toolchain.h"
#include "collect/probes/child_holder.h"
#include "os/clock.h"
#include "os/procfs.h"
#include "os/thread.h"

#define MAX_KNOWN_FILES 16384
#define STARTING_FUNCTIONS                                                                        \
	"fork,vfork,_Fork,__fork,forkpty,daemon,clone,popen,system,wordexp,posix_spawn,"          \
	"posix_spawnp,pidfd_spawn,pidfd_spawnp,execl,execle,execlp,execv,execve,execveat,execvp," \
	"execvpe,fexecve"
#define LEAK_CHECKER "__lsan_do_leak_check"
#define IS_KNOWN (1U << 31)	      /* beside the bits of enum process_call */
#define MAX_HOLD (20 * NS_PER_SECOND) /* planning the largest programs takes a few */
#define CHECK_INTERVAL_MS 100
#define MAX_LOADER_READS 8 /* between two mappings */
#define MAX_LOADER_CALLS 20000
#define SYSCALL_STOP (SIGTRAP | 0x80)
#define TRACE_OPTIONS                                                                          \
	(PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | \
	 PTRACE_O_TRACESYSGOOD)

#ifdef MACHINE_ARM64
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#endif

struct tracee {
	u64 held_since; /* 0 if it is not held */
	u32 answers_left;
	/* From an exec until its loader is done, it stops at each system call. */
	u32 calls_left, reads_left;
	bool is_mapping_code;
};

struct holding {
	int holds, answers;
	u32 answers_needed; /* for each hold */
	pid_t profiler;
	struct map tracees; /* by TID */
	size_t held;
	bool is_unanswered;	  /* so nothing is held, until an answer comes */
	struct map calls_by_file; /* enum process_call */
};

static u32 call_named(const char *name)
{
	return is_listed(STARTING_FUNCTIONS, name)	 ? CALLS_EXEC
	       : is_listed("ptrace," LEAK_CHECKER, name) ? CALLS_PTRACE
							 : 0;
}

/* It holds only what it needs. Without its symbols, it may do anything. */
static u32 calls_of_static_program(const struct elf_file *file)
{
	SCOPED(symbols) symbols = {0};
	u32 calls = 0;

	symbols_add_file(&symbols, file);
	vec_for_each(symbol, &symbols.sorted)
		calls |= strcmp(symbol->name, "clone") != 0 ? call_named(symbol->name) : 0;
	return symbols.sorted.count ? calls : CALLS_EXEC;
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
	struct map *known;
	u32 calls;
};

static void take_mapping(void *context, u32 tid, const struct code_mapping *mapping)
{
	struct search *search = context;
	struct map *known = search->known;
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

/*
 * Tracing makes signals and new threads a little slower, and a process can have only one tracer. So
 * a program that has started stays traced only if it starts others, and does not want to trace
 * itself or its children, as debuggers and LeakSanitizer do.
 */
static bool should_keep_tracing(struct holding *holding, u32 pid)
{
	struct search search = {&holding->calls_by_file};

	procfs_mappings(pid, CODE_MAPPINGS, take_mapping, &search);
	return search.calls & CALLS_EXEC && !(search.calls & CALLS_PTRACE);
}

static long trace(enum __ptrace_request request, u32 tid, uintptr_t data)
{
	return ptrace(request, (pid_t)tid, NULL, data);
}

static void resume(u32 tid, const struct tracee *tracee, int signal)
{
	trace(tracee->calls_left ? PTRACE_SYSCALL : PTRACE_CONT, tid, signal);
}

static void release(struct holding *holding, u32 tid, struct tracee *tracee)
{
	holding->held--;
	tracee->held_since = 0;
	resume(tid, tracee, 0);
}

static bool send_hold(const struct holding *holding, struct hold hold)
{
	return write(holding->holds, &hold, sizeof(hold)) == sizeof(hold);
}

static void hold(struct holding *holding, u32 pid, struct tracee *tracee)
{
	holding->held++;
	tracee->held_since = monotonic_now();
	tracee->answers_left = holding->answers_needed;
	if (holding->is_unanswered || !send_hold(holding, (struct hold){pid}))
		release(holding, pid, tracee);
}

static void forget(struct holding *holding, u32 tid)
{
	struct tracee *tracee = map_get_pointer(&holding->tracees, tid);

	holding->held -= tracee && tracee->held_since;
	free(tracee);
	map_remove(&holding->tracees, tid);
}

/* What glibc's and musl's loaders do up to their last library. */
static bool is_call_of_loader(struct tracee *tracee, u64 number)
{
	static const u32 usual[] = {
#ifdef SYS_open
		SYS_open,	SYS_stat,   SYS_access,	   SYS_readlink,   SYS_arch_prctl,
#endif
		SYS_mmap,	SYS_openat, SYS_close,	   SYS_fcntl,	   SYS_fstat,
		SYS_newfstatat, SYS_statx,  SYS_faccessat, SYS_readlinkat, SYS_getcwd,
		SYS_uname,	SYS_brk,    SYS_mprotect,  SYS_munmap,	   SYS_set_tid_address};

	if (number == SYS_read || number == SYS_pread64)
		return tracee->reads_left--;
	if (number == SYS_mmap)
		tracee->reads_left = MAX_LOADER_READS;
	for (size_t i = 0; i < ARRAY_SIZE(usual); i++)
		if (number == usual[i])
			return true;
	return false;
}

static void take_system_call(struct holding *holding, u32 pid, struct tracee *tracee)
{
	struct __ptrace_syscall_info call = {0};

	ptrace(PTRACE_GET_SYSCALL_INFO, (pid_t)pid, sizeof(call), &call);
	if (call.op != PTRACE_SYSCALL_INFO_ENTRY) {
		if (tracee->is_mapping_code)
			hold(holding, pid, tracee);
		else
			resume(pid, tracee, 0);
		return;
	}
	tracee->is_mapping_code = call.entry.nr == SYS_mmap && call.entry.args[2] & PROT_EXEC;
	tracee->calls_left =
		call.arch == OWN_ARCHITECTURE && is_call_of_loader(tracee, call.entry.nr)
			? tracee->calls_left - 1
			: 0;
	if (tracee->calls_left || should_keep_tracing(holding, pid)) {
		resume(pid, tracee, 0);
		return;
	}
	trace(PTRACE_DETACH, pid, 0);
	forget(holding, pid);
}

/* The thread has taken the first one's place, and its ID. */
static void take_exec(struct holding *holding, u32 pid, struct tracee *tracee)
{
	unsigned long former = pid;

	trace(PTRACE_GETEVENTMSG, pid, (uintptr_t)&former);
	if (former != pid)
		forget(holding, former);
	*tracee = (struct tracee){.calls_left = MAX_LOADER_CALLS, .reads_left = MAX_LOADER_READS};
	hold(holding, pid, tracee);
}

static bool is_first_thread(u32 tid)
{
	return !tgkill((pid_t)tid, (pid_t)tid, 0) || errno == EPERM;
}

static void take_stop(struct holding *holding, u32 tid, int status)
{
	bool is_new = !map_get(&holding->tracees, tid);
	struct tracee *tracee = map_get_or_new(&holding->tracees, tid, struct tracee);
	int signal = status & 0xff, event = status >> 8;

	if (event == PTRACE_EVENT_EXEC)
		take_exec(holding, tid, tracee);
	else if (event == PTRACE_EVENT_STOP && signal != SIGTRAP)
		trace(PTRACE_LISTEN, tid, 0); /* it stays stopped, until a SIGCONT */
	else if (event == PTRACE_EVENT_STOP && is_new && is_first_thread(tid))
		hold(holding, tid, tracee);
	else if (signal == SYSCALL_STOP)
		take_system_call(holding, tid, tracee);
	else
		resume(tid, tracee, event ? 0 : signal);
}

/* Returns false if there is nobody left. */
static bool take_changes(struct holding *holding)
{
	const int changes = WEXITED | WSTOPPED | WNOHANG | __WALL;

	for (;;) {
		siginfo_t change = {0};

		if (waitid(P_ALL, 0, &change, changes | WNOWAIT))
			return false;
		if (!change.si_pid)
			return true;
		/* A signal that we have only peeked at is still delivered if we are killed. */
		if (change.si_code != CLD_TRAPPED || change.si_status >= SYSCALL_STOP)
			waitid(P_PID, change.si_pid, &change, changes);
		if (change.si_code == CLD_TRAPPED)
			take_stop(holding, change.si_pid, change.si_status);
		else
			forget(holding, change.si_pid);
	}
}

/* Returns false if the profiler has gone. */
static bool take_answers(struct holding *holding)
{
	ssize_t size;

	for (u32 pid; (size = read(holding->answers, &pid, sizeof(pid))) > 0;) {
		struct tracee *tracee = map_get_pointer(&holding->tracees, pid);

		holding->is_unanswered = false;
		if (tracee && tracee->held_since && !--tracee->answers_left)
			release(holding, pid, tracee);
	}
	return size;
}

static bool is_stopped(pid_t pid)
{
	auto_buffer struct buffer storage = {0};

	return strcasestr(read_text(&storage, "/proc/%d/status", pid) ?: "", "\nState:\tT");
}

static void give_up_if_due(struct holding *holding)
{
	u64 now = monotonic_now();

	holding->is_unanswered = is_stopped(holding->profiler);
	map_for_each_pointer(const struct tracee, tracee, &holding->tracees)
		holding->is_unanswered |= tracee->held_since && now > tracee->held_since + MAX_HOLD;
	map_for_each(slot, &holding->tracees) {
		struct tracee *tracee = map_slot_pointer(slot);

		if (holding->is_unanswered && tracee->held_since) {
			send_hold(holding, (struct hold){slot->key, true});
			release(holding, slot->key, tracee);
		}
	}
}

/* Whoever reads the command's output waits for all that have it open. */
static void close_all_but(int one, int other)
{
	unsigned low = min_u64(one, other), high = max_u64(one, other);

	for (unsigned fd = 0; fd < high; fd++)
		if (fd != low)
			close((int)fd);
	close_range(high + 1, ~0U, 0);
}

void run_holding(u32 command_pid, int holds, int answers, u32 answers_needed)
{
	struct holding holding = {holds, answers, answers_needed, getppid()};
	u64 checked_at = 0;
	sigset_t signals;

	close_all_but(holds, answers);
	/* Ctrl-C and Ctrl-Z are not for us, and must get through to the command. */
	sigfillset(&signals);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	signal(SIGCHLD, SIG_DFL);
	setpgid(0, 0);
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	prctl(PR_SET_PDEATHSIG, SIGKILL); /* even if we are stopped then */
	prctl(PR_SET_NAME, "profbpf-holder");
	raise_thread_priority();
	fcntl(holds, F_SETFL, O_NONBLOCK);
	fcntl(answers, F_SETFL, O_NONBLOCK);

	struct pollfd waits[] = {{signalfd(-1, &signals, SFD_NONBLOCK), POLLIN}, {answers, POLLIN}};
	struct signalfd_siginfo received;

	if (waits[0].fd < 0 || trace(PTRACE_SEIZE, command_pid, TRACE_OPTIONS))
		_exit(EXIT_FAILURE);
	map_put_pointer(&holding.tracees, command_pid, NEW(struct tracee));
	send_hold(&holding, (struct hold){0});
	while (take_answers(&holding) && take_changes(&holding)) {
		if (holding.held && monotonic_now() > checked_at + CHECK_INTERVAL_MS * NS_PER_MS) {
			checked_at = monotonic_now();
			give_up_if_due(&holding);
		}
		poll(waits, ARRAY_SIZE(waits), holding.held ? CHECK_INTERVAL_MS : -1);
		while (read(waits[0].fd, &received, sizeof(received)) > 0)
			;
	}
	_exit(EXIT_SUCCESS);
}
