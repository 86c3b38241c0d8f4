/*
 * Prints each CPU sample of one or more recordings, with its labels and its stack.
 *
 *   cc print_samples.c $(pkg-config --cflags --libs profbpf-reader) -o print_samples
 */
#include <inttypes.h>
#include <profbpf/reader.h>
#include <stdio.h>

/* A target chooses its names, so their control characters must not reach a terminal. */
static void print_name(const char *before, const char *name)
{
	fputs(before, stdout);
	for (; *name; name++)
		putchar((unsigned char)*name < ' ' ? '?' : *name);
}

static void print_sample(struct profbpf_reader *reader, const struct profbpf_event *sample)
{
	const struct profbpf_label *label;
	const struct profbpf_frame *frame;

	printf("%.3f s, thread %" PRIu32,
	       (double)(sample->time - profbpf_reader_run(reader)->start_time) / 1e9, sample->tid);
	for (size_t i = 0; (label = profbpf_reader_label(reader, sample->labels, i)); i++) {
		print_name(", ", label->key);
		print_name("=", label->value);
	}
	for (uint32_t stack = sample->stack; (frame = profbpf_reader_frame(reader, stack));
	     stack = frame->caller)
		print_name(stack == sample->stack ? ": " : " < ", frame->function);
	putchar('\n');
}

int main(int argc, char **argv)
{
	char error[1024];
	struct profbpf_reader *reader =
		profbpf_reader_open((const char *const *)argv + 1, argc - 1, error, sizeof(error));
	uint64_t events = 0, samples = 0, lost = 0;

	if (!reader) {
		fprintf(stderr, "%s\n", error);
		return 1;
	}
	for (const struct profbpf_event *event; (event = profbpf_reader_next(reader));) {
		if (event->kind == PROFBPF_EVENT_CPU_SAMPLE) {
			print_sample(reader, event);
			samples += event->count;
		} else if (event->kind == PROFBPF_EVENT_LOSS) {
			lost += event->value;
		}
		if (++events % 100000 == 0)
			fprintf(stderr, "%.0f%%\r", 100 * profbpf_reader_progress(reader));
	}

	const char *failure = profbpf_reader_error(reader);

	fprintf(stderr, "%.0f%% read: %" PRIu64 " samples, %" PRIu64 " events lost%s\n",
		100 * profbpf_reader_progress(reader), samples, lost,
		profbpf_reader_run(reader)->truncated ? ", cut short" : "");
	if (failure)
		fprintf(stderr, "%s\n", failure);
	profbpf_reader_close(reader);
	return failure != NULL;
}
