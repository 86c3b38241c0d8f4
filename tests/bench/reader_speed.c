/*
 * reader_speed write FILE EVENTS SEED: a recording like a busy server's, made by the real writer.
 * reader_speed read FILE...: decodes and merges them, and prints the events and the seconds.
 * reader_speed peak COMMAND...: runs it, and prints the most kilobytes that it held.
 */
#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "features/cpu/events.h"
#include "os/clock.h"
#include "recording/reader.h"
#include "recording/writer.h"

#define FUNCTIONS 2000
#define STACKS 5000
#define THREADS 32
#define CPUS 16
#define PERIOD_NS 2004008

static u32 add_random_stack(struct catalog *catalog, unsigned *seed)
{
	u32 stack = 0;

	for (int depth = 0, full = 8 + rand_r(seed) % 16; depth < full; depth++) {
		/* Stacks share their outer frames, and fan out towards the leaves. */
		u32 function = depth * 100 + rand_r(seed) % (depth < 6 ? 1 : depth);
		auto_free char *name = xasprintf("function_%u", function % FUNCTIONS);
		struct frame frame = {function * UINT64_C(64), catalog_add_string(catalog, name)};

		stack = catalog_add_stack(catalog, stack, catalog_add_frame(catalog, frame));
	}
	return stack;
}

static bool write_recording(const char *path, u64 count, unsigned seed, struct error *error)
{
	struct run run = {.start_time = 1700000000 * NS_PER_SECOND, .frequency_hz = 499};
	struct output_file *file = output_file_create(path, error);
	struct tasks tasks = {0};
	struct catalog catalog;
	u32 stacks[STACKS];
	unsigned stack_seed = 1;
	bool ok = true;

	if (!file)
		return false;
	catalog_init(&catalog);
	for (size_t i = 0; i < STACKS; i++)
		stacks[i] = add_random_stack(&catalog, &stack_seed);

	struct sink *writer = recording_writer_create(file, &catalog, &run, &tasks);

	run.end_time = run.start_time;
	for (u64 i = 0; i < count && ok; i++) {
		u32 popularity = rand_r(&seed) % STACKS + 1;
		struct event sample = {.kind = EVENT_CPU_SAMPLE, .value = PERIOD_NS, .pid = 1000};

		sample.time = run.end_time += rand_r(&seed) % (2 * PERIOD_NS / CPUS);
		sample.flags = STACK_COMPLETE;
		sample.cpu = rand_r(&seed) % CPUS;
		sample.stack = stacks[rand_r(&seed) % popularity];
		/*
		 * Each thread has its own stacks, so a short run already holds all that is
		 * distinct.
		 */
		sample.tid = sample.pid + sample.stack % THREADS;
		ok = writer->take(writer, &sample, error) &&
		     writer->tick(writer, sample.time, error);
	}
	ok = ok && writer->finish(writer, error);
	writer->destroy(writer);
	output_file_destroy(file);
	tasks_deinit(&tasks);
	catalog_deinit(&catalog);
	return ok;
}

static bool read_recordings(char **paths, struct error *error)
{
	u64 start = monotonic_now(), count = 0, latest = 0;
	struct catalog catalog;
	bool ok = true;

	catalog_init(&catalog);

	struct reader *reader = reader_create(&catalog);

	for (; *paths && ok; paths++)
		ok = reader_add(reader, open(*paths, O_RDONLY | O_CLOEXEC), *paths, error);
	for (const struct event *event; ok && (event = reader_next(reader)); count++) {
		ok = event->time >= latest || error_set(error, "the events are out of order");
		latest = event->time;
	}
	printf("%" PRIu64 " %.6f\n", count, (double)(monotonic_now() - start) / 1e9);
	reader_destroy(reader);
	catalog_deinit(&catalog);
	return ok;
}

static bool print_peak(char **command, struct error *error)
{
	struct rusage usage;
	int status;
	pid_t pid;

	if (posix_spawn(&pid, *command, NULL, NULL, command, environ) ||
	    wait4(pid, &status, 0, &usage) < 0 || status)
		return error_set(error, "%s failed", *command);
	printf("%ld\n", usage.ru_maxrss);
	return true;
}

int main(int argc, char **argv)
{
	struct error error = {
		"usage: reader_speed write FILE EVENTS SEED | read FILE... | peak COMMAND..."};
	bool ok = false;

	if (argc == 5 && !strcmp(argv[1], "write"))
		ok = write_recording(argv[2], strtoull(argv[3], NULL, 10),
				     strtoul(argv[4], NULL, 10), &error);
	else if (argc > 2 && !strcmp(argv[1], "read"))
		ok = read_recordings(argv + 2, &error);
	else if (argc > 2 && !strcmp(argv[1], "peak"))
		ok = print_peak(argv + 2, &error);
	if (!ok)
		fprintf(stderr, "%s\n", error.message);
	return !ok;
}
