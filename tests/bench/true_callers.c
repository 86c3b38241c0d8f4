/*
 * true_callers BURSTS COMMAND...: steps through a few hundred instructions of the command at a
 * time, unwinds at each, and holds the stack against the calls and returns that it has seen
 * executed. Prints how many stacks were right, incomplete and wrong, and on standard error where
 * the last two were. x86-64 only.
 */
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "binary/instruction.h"
#include "process/fallback_unwinder.h"

#define BURST_LENGTH 200
#define PAUSE_US 1500
#define FEW_PAGES 2
#define MANY_PAGES 64

enum verdict { RIGHT, INCOMPLETE, WRONG };

static struct file_registry files;
static struct debug_search search;
static struct binary_set binaries = {.search = &search};
static struct address_space space;
static struct stack_copy copy;
static u64 counts[WRONG + 1];

static void add_mapping(void *context, u32 tid, const struct code_mapping *code)
{
	if (address_space_find(&space, code->start))
		return;

	const struct mapped_file *file = file_registry_find(&files, tid, code, UINT64_MAX);

	address_space_map(&space,
			  (struct mapping){code->start, code->end, code->offset,
					   file ? binary_set_get(&binaries, file) : NULL},
			  0);
}

static size_t read_memory(pid_t tid, u64 address, void *to, size_t size)
{
	ssize_t done = process_vm_readv(tid, &(struct iovec){to, size}, 1,
					&(struct iovec){(void *)address, size}, 1, 0);

	return done < 0 ? 0 : done;
}

static bool unwind(pid_t tid, const struct user_regs_struct *at, size_t pages,
		   struct user_stack *stack)
{
	struct stack_page_record page = {.address = (at->rsp - 128) & -(u64)STACK_PAGE_SIZE};

	copy.handover = (struct handover_record){
		.cursor = {at->rip, at->rsp, at->rbp, at->r14},
		.registers = {at->rax, at->rdx, at->rcx, at->rbx, at->rsi, at->rdi, at->rbp,
			      at->rsp, at->r8, at->r9, at->r10, at->r11, at->r12, at->r13, at->r14,
			      at->r15, at->rip}};
	for (copy.pages.count = 0; pages--; page.address += STACK_PAGE_SIZE)
		if (read_memory(tid, page.address, page.data, STACK_PAGE_SIZE))
			vec_push(&copy.pages, page);
	stack->count = 0;
	return finish_stack(&space, &copy, stack) == STACK_COMPLETE;
}

static void judge(enum verdict verdict, u64 pc)
{
	const struct mapping *mapping = address_space_find(&space, pc);

	counts[verdict]++;
	if (verdict != RIGHT && mapping && mapping_file_address(mapping, pc, &pc))
		fprintf(stderr, "%s %s %#lx\n", verdict == WRONG ? "wrong" : "incomplete",
			mapping->binary->source->path, pc);
}

/* The callers that are known to be right, outermost first. */
struct shadow {
	size_t count;
	u64 frames[MAX_USER_FRAMES + BURST_LENGTH];
};

static bool agrees(const struct shadow *shadow, const struct user_stack *stack)
{
	for (size_t i = 0; i < shadow->count; i++)
		if (stack->count != shadow->count + 1 ||
		    stack->frames[shadow->count - i] != shadow->frames[i])
			return false;
	return true;
}

static bool is_stopped(pid_t tid)
{
	int status;

	return waitpid(tid, &status, __WALL) == tid && WIFSTOPPED(status);
}

/* The first whole stack is taken on trust, until a return or a later stack belies it. */
static void run_burst(pid_t tid)
{
	struct instruction last = {0};
	struct shadow shadow = {0};
	struct user_regs_struct at;
	struct user_stack stack;

	for (int i = 0; i < BURST_LENGTH && !ptrace(PTRACE_GETREGS, tid, 0, &at); i++) {
		u8 text[16] = {0};
		struct bytes code = bytes_of(text, sizeof(text));

		if (shadow.count && last.flow == FLOW_CALL)
			shadow.frames[shadow.count++] = last.address + last.size - 1;
		if (shadow.count && last.flow == FLOW_RETURN &&
		    shadow.frames[--shadow.count] != at.rip - 1)
			return judge(WRONG, last.address);

		bool is_whole =
			unwind(tid, &at, FEW_PAGES, &stack) || unwind(tid, &at, MANY_PAGES, &stack);

		judge(!is_whole ? INCOMPLETE : agrees(&shadow, &stack) ? RIGHT : WRONG, at.rip);
		if (is_whole && !shadow.count)
			while (--stack.count)
				shadow.frames[shadow.count++] = stack.frames[stack.count];
		read_memory(tid, at.rip, text, sizeof(text));
		last = decode_instruction(&code, at.rip);
		/* A system call could block. */
		if (!memcmp(text, "\x0f\x05", 2) || (long)at.orig_rax >= 0 ||
		    ptrace(PTRACE_SINGLESTEP, tid, 0, 0) || !is_stopped(tid))
			return;
	}
}

static void examine_threads(pid_t pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/task", pid);

	DIR *threads = opendir(path);

	for (struct dirent *entry; threads && (entry = readdir(threads));) {
		pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (!tid || ptrace(PTRACE_SEIZE, tid, 0, 0))
			continue;
		if (!ptrace(PTRACE_INTERRUPT, tid, 0, 0) && is_stopped(tid)) {
			procfs_mappings(tid, CODE_MAPPINGS, add_mapping, NULL);
			run_burst(tid);
		}
		ptrace(PTRACE_DETACH, tid, 0, 0);
	}
	if (threads)
		closedir(threads);
}

int main(int argc, char **argv)
{
	pid_t pid = argc > 2 ? fork() : -1;

	if (pid < 0)
		return 2;
	if (!pid) {
		dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
		dup2(STDOUT_FILENO, STDERR_FILENO);
		execvp(argv[2], argv + 2);
		_exit(127);
	}
	usleep(100 * PAUSE_US);
	for (long left = strtol(argv[1], NULL, 10); left-- && !waitpid(pid, NULL, WNOHANG);) {
		examine_threads(pid);
		usleep(PAUSE_US);
		if (!left)
			kill(pid, SIGKILL);
	}
	printf("%lu %lu %lu\n", counts[RIGHT], counts[INCOMPLETE], counts[WRONG]);
	return 0;
}
