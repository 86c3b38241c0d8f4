/*
 * generator map|snapshot|dump|none SECONDS [ROUNDS]: generates a function, says what it is called
 * and runs it; then another at the same address, and so on. Each calls one of its own in this file.
 */
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "workload.h"

static const char code[] = CALLING_CODE;
static double seconds;

static FRAME void for_first(void)
{
	SPIN_FOR(seconds);
}

static FRAME void for_second(void)
{
	SPIN_FOR(seconds);
}

static uint64_t now(void)
{
	return (uint64_t)(seconds_on(CLOCK_MONOTONIC) * 1e9);
}

static FILE *open_named(const char *format, const char *mode)
{
	char path[64];

	snprintf(path, sizeof(path), format, getpid());
	return fopen(path, mode);
}

static FILE *begin_dump(void)
{
	FILE *dump = open_named("jit-%d.dump", "w+");
	uint32_t header[10] = {0x4a695444, 1, sizeof(header), 0, 0, getpid()};

	fwrite(header, sizeof(header), 1, dump);
	fflush(dump);
	return mmap(NULL, sizeof(header), PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) ==
			       MAP_FAILED
		       ? NULL
		       : dump;
}

static void add_to_dump(FILE *dump, const char *name, uint64_t address)
{
	uint64_t record[7] = {0, now(), 0, address, address, sizeof(code)};

	record[0] = (sizeof(record) + strlen(name) + 1 + sizeof(code)) << 32;
	fwrite(record, sizeof(record), 1, dump);
	fwrite(name, strlen(name) + 1, 1, dump);
	fwrite(code, sizeof(code), 1, dump);
	fflush(dump);
}

static void add_to_map(const char *mode, const char *name, uint64_t address)
{
	FILE *map = open_named("/tmp/perf-%d.map", mode);

	fprintf(map, "not a line\n%#lx  %zX %s\r\n", (unsigned long)address, sizeof(code), name);
	fclose(map);
}

int main(int argc, char **argv)
{
	char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	FILE *dump = strcmp(argv[1], "dump") ? NULL : begin_dump();
	long rounds = argc > 3 ? strtol(argv[3], NULL, 10) : 2;

	seconds = seconds_argument(argc, argv, 2);
	memcpy(page, code, sizeof(code));
	__builtin___clear_cache(page, page + sizeof(code));
	for (long round = 0; round < rounds; round++) {
		const char *name = round % 2 ? "2nd \033[2J" : "the 1st!";

		if (dump)
			add_to_dump(dump, name, (uintptr_t)page);
		else if (strcmp(argv[1], "none") != 0)
			add_to_map(strcmp(argv[1], "map") ? "w" : "a", name, (uintptr_t)page);
		if (!round)
			say_ready();
		((void (*)(void (*)(void)))page)(round % 2 ? for_second : for_first);
	}
	/* Or a profiler that is a moment behind would find it gone. */
	usleep(200000);
	return 0;
}
