/*
 * Preloaded into profbpf, it asks the verifier for its statistics of each BPF program, and appends
 * them to the file that $VERIFIER_STATS names, with the program's call graph. It refuses the
 * program that $REFUSED_PROGRAM names, as a kernel might.
 */
#define _GNU_SOURCE 1
#include <dlfcn.h>
#include <errno.h>
#include <linux/bpf.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOG_STATS 4
#define MAX_FUNCTIONS 256

static long (*real_syscall)(long number, ...);

static void print_calls(FILE *out, const union bpf_attr *load)
{
	const struct bpf_insn *code = (void *)load->insns;
	const struct bpf_func_info *functions = (void *)load->func_info;

	for (__u32 i = 0; i < load->func_info_cnt; i++)
		fprintf(out, "function %u %u\n", functions[i].insn_off, functions[i].type_id);
	for (int i = 0; i < (int)load->insn_cnt; i++) {
		int is_call = code[i].code == (BPF_JMP | BPF_CALL);
		int is_wide_load = code[i].code == (BPF_LD | BPF_IMM | BPF_DW);

		if ((is_call && code[i].src_reg == BPF_PSEUDO_CALL) ||
		    (is_wide_load && code[i].src_reg == BPF_PSEUDO_FUNC))
			fprintf(out, "call %d %d\n", i, i + code[i].imm + 1);
		else if (is_call && !code[i].src_reg && code[i].imm == BPF_FUNC_loop)
			fprintf(out, "loop %d\n", i);
		else if (is_call && !code[i].src_reg && code[i].imm == BPF_FUNC_tail_call)
			fprintf(out, "tail %d\n", i);
	}
}

/* The verifier lists the stack depths of only those functions that are not dead. */
static void print_live_functions(FILE *out, int program)
{
	struct bpf_func_info functions[MAX_FUNCTIONS] = {0};
	struct bpf_prog_info info = {.func_info = (__u64)functions,
				     .nr_func_info = MAX_FUNCTIONS,
				     .func_info_rec_size = sizeof(*functions)};
	union bpf_attr query = {.info = {program, sizeof(info), (__u64)&info}};

	if (real_syscall(SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &query, sizeof(query.info)))
		abort();
	for (__u32 i = 0; i < info.nr_func_info; i++)
		fprintf(out, "live %u\n", functions[i].type_id);
}

static long load_with_stats(union bpf_attr *load, long size)
{
	char log[4096] = "";

	load->log_level = LOG_STATS;
	load->log_buf = (__u64)log;
	load->log_size = sizeof(log);

	long program = real_syscall(SYS_bpf, BPF_PROG_LOAD, load, size);
	int error = errno;
	FILE *out = fopen(getenv("VERIFIER_STATS"), "a");

	fprintf(out, "%s %s\n%s", program < 0 ? "refused" : "program", load->prog_name, log);
	if (program >= 0) {
		print_calls(out, load);
		print_live_functions(out, (int)program);
	}
	fclose(out);
	errno = error;
	return program;
}

long syscall(long number, ...)
{
	long a[6];
	va_list arguments;

	va_start(arguments, number);
	for (int i = 0; i < 6; i++)
		a[i] = va_arg(arguments, long);
	va_end(arguments);
	if (!real_syscall)
		real_syscall = dlsym(RTLD_NEXT, "syscall");

	union bpf_attr *load = (void *)a[1];

	/* libbpf's probes of the kernel's features have no functions, and nor have our stubs. */
	bool is_ours = number == SYS_bpf && (int)a[0] == BPF_PROG_LOAD &&
		       (size_t)a[2] > offsetof(union bpf_attr, func_info_cnt) &&
		       load->func_info_cnt;

	if (is_ours && !strcmp(load->prog_name, getenv("REFUSED_PROGRAM") ?: "")) {
		errno = E2BIG;
		return -1;
	}
	if (is_ours && !load->log_level)
		return load_with_stats(load, a[2]);
	return real_syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}
