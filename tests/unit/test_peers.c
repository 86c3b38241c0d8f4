/* An event's peer on its way from a recording to the sinks. */
#include "test_recording.h"

#include "output/json/event_dump.h"
#include "pipeline/replay.h"

#define EVENTS 4000
#define DEPTH 30

enum { WAITER = 10, HOLDER_PID = 20, HOLDER = 21, BYSTANDER = 30 };

/* Each event has two stacks of its own, whose innermost frames are named for their threads. */
static u32 stack_of(struct catalog *catalog, u64 seed, const char *function)
{
	u32 stack = 0;

	for (int i = 1; i < DEPTH; i++) {
		const char name[] = {(char)('a' + random_below(&seed, 26)), 0};

		stack = catalog_add_mark(catalog, stack, name);
	}
	return catalog_add_mark(catalog, stack, function);
}

static char *record(int fd, u64 count)
{
	char *path = xasprintf("/proc/self/fd/%d", fd);
	struct output_file *file = output_file_create(path, NULL);
	struct stream stream;
	struct results *results = &stream.results;

	stream_init(&stream);
	results->run = (struct run){.start_time = START_TIME, .end_time = START_TIME + count};
	stream_add_sink(&stream, recording_writer_create(file, &results->catalog, &results->run,
							 &results->tasks));
	stream_deliver(&stream,
		       &(struct event){.time = START_TIME,
				       .kind = EVENT_THREAD,
				       .pid = HOLDER_PID,
				       .tid = HOLDER,
				       .text = catalog_add_string(&results->catalog, "holder")});
	for (u64 i = 0; i < count; i++) {
		struct event event = {.time = START_TIME + i,
				      .value = 1,
				      .kind = EVENT_CPU_SAMPLE,
				      .flags = STACK_COMPLETE,
				      .peer_tid = HOLDER};

		event.pid = event.tid = i % 2 ? BYSTANDER : WAITER;
		event.stack = stack_of(&results->catalog, 2 * i, "wait");
		event.peer_stack = stack_of(&results->catalog, 2 * i + 1, "hold");
		stream_deliver(&stream, &event);
	}
	assert_true(stream_finish(&stream, NULL));
	stream_deinit(&stream);
	output_file_destroy(file);
	return path;
}

struct checker {
	struct sink sink;
	struct stream stream;
	u64 whole, trimmed;
};

/* What is left of the peer's stack must be its own inner frames. */
static bool check(struct sink *sink, const struct event *event, struct error *error)
{
	struct checker *checker = container_of(sink, struct checker, sink);
	struct results *results = &checker->stream.results;
	const char *kept[MAX_STACK_DEPTH], *written[MAX_STACK_DEPTH];
	struct catalog scratch;
	struct event peer;

	if (!event_has_thread(event))
		return true;
	assert_true(tasks_find_peer(&results->tasks, event, &peer));
	assert_int_equal(peer.pid, HOLDER_PID);
	assert_in_range(event->peer_stack, 1, results->catalog.stacks.count - 1);
	assert_false(catalog_is_pending(&results->catalog, event->peer_stack));

	size_t depth = catalog_stack_names(&results->catalog, event->peer_stack, kept);
	bool is_trimmed = !strcmp(*kept, TRIMMED_MARK);

	catalog_init(&scratch);
	catalog_stack_names(
		&scratch, stack_of(&scratch, 2 * (event->time - START_TIME) + 1, "hold"), written);
	assert_in_range(depth, is_trimmed ? 2 : DEPTH, DEPTH);
	for (size_t i = is_trimmed; i < depth; i++)
		assert_string_equal(kept[i], written[DEPTH - depth + i]);
	catalog_deinit(&scratch);
	++*(is_trimmed ? &checker->trimmed : &checker->whole);
	return true;
}

static void leave(struct sink *sink)
{
}

static void replay_into(struct stream *stream, const struct selection *selection)
{
	auto_close int fd = memfd_create("recording", 0);
	auto_free char *path = record(fd, 100);

	assert_true(replay(&(struct replay_request){(const char *[]){path}, 1, selection}, stream,
			   NULL));
}

static void a_selection_names_the_peer_too(void **state)
{
	/* Under a cap, the reader hands out stacks only on request. */
	for (u64 cap = 0; cap <= 4096 * MIB; cap += 4096 * MIB) {
		struct checker checker = {{.take = check, .destroy = leave}};
		struct selection selection = {.max_memory = cap};

		selection_require(&selection, "@pid", "10", false);
		stream_init(&checker.stream);
		stream_add_sink(&checker.stream, &checker.sink);
		replay_into(&checker.stream, &selection);
		assert_int_equal(checker.whole, 50);
		stream_deinit(&checker.stream);
		selection_deinit(&selection);
	}
}

static void peers_are_trimmed_to_fit(void **state)
{
	struct checker checker = {{.take = check, .destroy = leave}};
	struct stream *stream = &checker.stream;
	struct catalog *catalog = &stream->results.catalog;

	stream_init(stream);
	stream_add_sink(stream, &checker.sink);
	stream->trimmer.room = 2 * MIB;
	stream_deliver(stream,
		       &(struct event){.kind = EVENT_THREAD, .pid = HOLDER_PID, .tid = HOLDER});
	for (u64 i = 0; i < EVENTS; i++) {
		struct event event = {.time = START_TIME + i,
				      .kind = EVENT_CPU_SAMPLE,
				      .pid = WAITER,
				      .tid = WAITER,
				      .peer_tid = HOLDER};

		catalog_begin_pending(catalog);
		event.stack = stack_of(catalog, 2 * i, "wait");
		event.peer_stack = stack_of(catalog, 2 * i + 1, "hold");
		stream_deliver(stream, &event);
	}
	assert_true(checker.whole && checker.trimmed > checker.whole);
	assert_in_range(results_footprint(&stream->results), 0, stream->trimmer.room);
	stream_deinit(stream);
}

static void the_dump_shows_peers(void **state)
{
	auto_close int fd = memfd_create("dump", 0);
	auto_free char *path = xasprintf("/proc/self/fd/%d", fd);
	auto_buffer struct buffer text = {0};
	struct output_file *file = output_file_create(path, NULL);
	struct stream stream;

	stream_init(&stream);
	stream_add_sink(&stream, event_dump_create(file, &stream.results));
	replay_into(&stream, &(struct selection){0});
	assert_true(stream_finish(&stream, NULL));
	stream_deinit(&stream);
	output_file_destroy(file);
	assert_true(read_to_end(fd, &text, SIZE_MAX));
	assert_non_null(strstr(buffer_string(&text), "\"peer_tid\":21,\"peer_stack\":[{"));
	assert_non_null(strstr(buffer_string(&text), "\"hold\""));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_selection_names_the_peer_too),
		cmocka_unit_test(peers_are_trimmed_to_fit),
		cmocka_unit_test(the_dump_shows_peers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
