#include "runtimes/python/chains.h"

#include <fnmatch.h>

#include "base/text.h"
#include "runtimes/python/unwinder.h"

/* The functions in which a task waits, and the callbacks by which some futures are known. */
static const struct known_wait {
	enum python_package package;
	const char *function; /* a pattern */
	enum awaited awaited;
	const char *word;
	bool is_built_on_others; /* so it also speaks for the frames that it awaits */
	u8 last_minor;
} known_waits[] = {
	{OF_ASYNCIO, "sleep", AWAITS_TIMER, "sleep"},
	{OF_ASYNCIO, "__sleep0", AWAITS_TURN},
	{OF_ASYNCIO, "Queue.get", AWAITS_CHANNEL, "Queue.get"},
	{OF_ASYNCIO, "Queue.put", AWAITS_CHANNEL, "Queue.put"},
	{OF_ASYNCIO, "Queue.join", AWAITS_CHANNEL, "Queue.join", true},
	{OF_ASYNCIO, "Lock.acquire", AWAITS_LOCK, "Lock"},
	{OF_ASYNCIO, "Semaphore.acquire", AWAITS_LOCK, "Semaphore"},
	{OF_ASYNCIO, "Event.wait", AWAITS_EVENT, "Event"},
	{OF_ASYNCIO, "Condition.wait", AWAITS_EVENT, "Condition"},
	{OF_ASYNCIO, "Barrier.wait", AWAITS_EVENT, "Barrier", true},
	{OF_ASYNCIO, "StreamReader._wait_for_data", AWAITS_SOCKET, "read"},
	{OF_ASYNCIO, "FlowControlMixin._drain_helper", AWAITS_SOCKET, "write"},
	{OF_ASYNCIO, "StreamWriter.wait_closed", AWAITS_SOCKET, "close"},
	{OF_ASYNCIO, "*Loop.sock_recv*", AWAITS_SOCKET, "read"},
	{OF_ASYNCIO, "*Loop.sock_send*", AWAITS_SOCKET, "write"},
	{OF_ASYNCIO, "*Loop.sock_accept", AWAITS_SOCKET, "accept"},
	{OF_ASYNCIO, "*Loop.sock_connect", AWAITS_SOCKET, "connect"},
	{OF_ASYNCIO, "*Loop._create_connection_transport", AWAITS_SOCKET, "connect"},
	{OF_ASYNCIO, "*Loop.start_tls", AWAITS_SOCKET, "connect"},
	{OF_ASYNCIO, "Server.serve_forever", AWAITS_SOCKET, "accept"},
	{OF_ASYNCIO, "BaseSubprocessTransport._wait", AWAITS_OTHER, "subprocess"},
	{OF_ASYNCIO, "TaskGroup._*aexit*", AWAITS_TASK, "TaskGroup"},
	{OF_ASYNCIO, "_wait", AWAITS_TASK, "wait"},
	{OF_ASYNCIO, "wait_for", AWAITS_TASK, "wait_for", .last_minor = 11},
	{OF_ASYNCIO, "_cancel_and_wait", AWAITS_TASK, "wait_for"},
	{OF_ASYNCIO, "*._wait_for_one", AWAITS_TASK, "as_completed", true},
	{OF_ASYNCIO, "shield.<locals>.*", AWAITS_TASK, "shield"},
	{OF_ASYNCIO, "_chain_future.<locals>.*", AWAITS_THREAD, "executor"},
	{OF_UVLOOP, "Loop.sock_recv*", AWAITS_SOCKET, "read"},
	{OF_UVLOOP, "Loop.sock_send*", AWAITS_SOCKET, "write"},
	{OF_UVLOOP, "Loop.sock_accept", AWAITS_SOCKET, "accept"},
	{OF_UVLOOP, "Loop.*connect*", AWAITS_SOCKET, "connect"},
	{OF_UVLOOP, "Loop.start_tls", AWAITS_SOCKET, "connect"},
	{OF_UVLOOP, "Loop.get*info", AWAITS_THREAD, "resolver"},
	{OF_UVLOOP, "Server.serve_forever", AWAITS_SOCKET, "accept"},
	{OF_ANYIO, "*run_sync_in_worker_thread", AWAITS_THREAD, "anyio", true},
	{OF_ANYIO, "TaskGroup.__aexit__", AWAITS_TASK, "TaskGroup"},
	{OF_ANYIO, "TaskGroup.start", AWAITS_TASK, "TaskGroup"},
	{OF_ANYIO, "MemoryObjectReceiveStream.receive", AWAITS_CHANNEL, "receive", true},
	{OF_ANYIO, "MemoryObjectSendStream.send", AWAITS_CHANNEL, "send", true},
	{OF_ANYIO, "Lock.acquire", AWAITS_LOCK, "Lock", true},
	{OF_ANYIO, "Semaphore.acquire", AWAITS_LOCK, "Semaphore", true},
	{OF_ANYIO, "CapacityLimiter.acquire*", AWAITS_LOCK, "CapacityLimiter", true},
	{OF_ANYIO, "*Socket*.receive*", AWAITS_SOCKET, "read", true},
	{OF_ANYIO, "*Socket*.send*", AWAITS_SOCKET, "write", true},
	{OF_ANYIO, "*SocketListener.accept", AWAITS_SOCKET, "accept", true},
	{OF_TRIO, "sleep_until", AWAITS_TIMER, "sleep", true},
	{OF_TRIO, "*checkpoint", AWAITS_TURN, NULL, true},
	{OF_TRIO, "MemoryReceiveChannel.receive", AWAITS_CHANNEL, "receive", true},
	{OF_TRIO, "MemorySendChannel.send", AWAITS_CHANNEL, "send", true},
	{OF_TRIO, "*Lock*.acquire", AWAITS_LOCK, "Lock", true},
	{OF_TRIO, "Semaphore.acquire", AWAITS_LOCK, "Semaphore", true},
	{OF_TRIO, "CapacityLimiter.acquire*", AWAITS_LOCK, "CapacityLimiter", true},
	{OF_TRIO, "Event.wait", AWAITS_EVENT, "Event", true},
	{OF_TRIO, "Condition.wait", AWAITS_EVENT, "Condition", true},
	{OF_TRIO, "*wait_readable", AWAITS_SOCKET, "read", true},
	{OF_TRIO, "*wait_writable", AWAITS_SOCKET, "write", true},
	{OF_TRIO, "Nursery._nested_child_finished", AWAITS_TASK, "nursery", true},
	{OF_TRIO, "to_thread_run_sync", AWAITS_THREAD, "trio", true},
};

static bool is_under(const char *path, const char *directory)
{
	return strstr(path, directory) || starts_with(path, directory + 1);
}

enum python_package python_package_of(const struct catalog *catalog, const struct frame *frame)
{
	const char *path = catalog_string(catalog, catalog_module(catalog, frame->module)->path);
	const char *asyncio = strstr(path, "/asyncio/");
	const char *parent = asyncio ? memrchr(path, '/', asyncio - path) : NULL;

	/* Many libraries have a directory of that name too. */
	if ((parent && starts_with(parent, "/python3")) || starts_with(path, "asyncio/") ||
	    starts_with(path_basename(path), "_asyncio.cpython"))
		return OF_ASYNCIO;
	return is_under(path, "/uvloop/")  ? OF_UVLOOP
	       : is_under(path, "/anyio/") ? OF_ANYIO
	       : is_under(path, "/trio/")  ? OF_TRIO
					   : NO_PACKAGE;
}

static const struct known_wait *find_wait(const struct python_naming *naming,
					  const struct frame *frame)
{
	const struct catalog *catalog = naming->namer->catalog;
	enum python_package package = python_package_of(catalog, frame);

	for (const struct known_wait *each = known_waits;
	     each < known_waits + ARRAY_SIZE(known_waits); each++)
		if (each->package == package &&
		    (!each->last_minor || naming->minor <= each->last_minor) &&
		    !fnmatch(each->function, frame_name(catalog, frame), 0))
			return each;
	return NULL;
}

/* Only the frames count that lie within the program's last. */
static const struct known_wait *wait_in(const struct python_naming *naming, u32 stack)
{
	const struct catalog *catalog = naming->namer->catalog;
	const struct known_wait *found = NULL;
	bool is_innermost = true;

	for (; stack; stack = catalog_stack(catalog, stack).caller) {
		const struct frame *frame = innermost_frame_of(catalog, stack);
		const struct known_wait *wait = find_wait(naming, frame);

		if (!python_package_of(catalog, frame))
			break;
		if (wait && (is_innermost || wait->is_built_on_others))
			found = wait;
		is_innermost =
			is_innermost && !strcmp(frame_name(catalog, frame), "Future.__await__");
	}
	return found;
}

static u32 find_reason(const struct python_naming *naming, u32 stack, enum python_waiter waiter,
		       u32 callback)
{
	struct catalog *catalog = naming->namer->catalog;

	if (waiter == PYTHON_IS_READY || waiter == PYTHON_IS_NEW)
		return add_reason(catalog, AWAITS_TURN, NULL);
	if (waiter == PYTHON_WAITS_ON_TASK || waiter == PYTHON_WAITS_ON_GATHER)
		return add_reason(catalog, AWAITS_TASK,
				  waiter == PYTHON_WAITS_ON_TASK ? NULL : "gather");

	const struct known_wait *wait =
		callback ? find_wait(naming, catalog_frame(catalog, callback)) : NULL;

	wait = wait ?: wait_in(naming, stack);
	return wait ? add_reason(catalog, wait->awaited, wait->word)
		    : add_reason(catalog, AWAITS_OTHER, "future");
}

static bool name_frame(const struct python_naming *naming, u64 word, u32 *frame)
{
	if (word & PYTHON_COMPILED)
		word |= PYTHON_UNKNOWN_POSITION << PYTHON_POSITION_SHIFT;
	return python_codes_frame(naming->codes, naming->namer, naming->interpreter, word, frame);
}

bool name_python_chain(const struct python_naming *naming, struct bytes words, bool is_cut,
		       struct python_chain *chain)
{
	struct catalog *catalog = naming->namer->catalog;
	u64 first = bytes_u64(&words);
	enum python_waiter waiter = first & PYTHON_WAITER_BITS;
	u32 frame, callback;

	chain->stack = chain->count = 0;
	if (words.failed || waiter == PYTHON_WAITER_UNREAD ||
	    !name_frame(naming, first & ~PYTHON_WAITER_BITS, &callback))
		return false;
	while (words.size >= PYTHON_LEVEL_WORDS * sizeof(u64) && chain->count < MAX_CHAIN_DEPTH) {
		u64 word = bytes_u64(&words);

		if (!name_frame(naming, word, &frame) || !frame)
			return false;
		chain->levels[chain->count] = (struct await_level){
			bytes_u64(&words), frame,
			word >> PYTHON_POSITION_SHIFT & PYTHON_UNKNOWN_POSITION, chain->count};
		chain->count++;
		chain->stack = catalog_add_stack(catalog, chain->stack, frame);
	}
	if (is_cut)
		chain->stack = catalog_add_mark(catalog, chain->stack, "[cut]");
	if (waiter == PYTHON_IS_NEW)
		chain->count = 0;

	u64 key =
		mix(mix(waiter, naming->minor), pair_key(chain->stack, callback)) >> 3 | 1ULL << 61;

	chain->reason = map_get(naming->reasons, key);
	if (!chain->reason) {
		chain->reason = find_reason(naming, chain->stack, waiter, callback);
		map_put(naming->reasons, key, chain->reason);
	}
	return true;
}

static bool makes_tasks(const char *name)
{
	return ends_with(name, "create_task") || ends_with(name, "ensure_future") ||
	       ends_with(name, "factory");
}

/* What a loop's callback spawns is none of the doing of the code that has started that loop. */
u32 choose_python_spawner(const struct catalog *catalog, const u32 *frames, size_t count)
{
	u32 caller = 0;

	for (size_t i = 0; i < count; i++) {
		const struct frame *frame = catalog_frame(catalog, frames[i]);
		const char *name = frame_name(catalog, frame);

		if (!python_package_of(catalog, frame))
			return frames[i];
		if (caller && is_listed("Handle._run,Runner.run", name))
			break;
		if (!caller && !makes_tasks(name))
			caller = frames[i];
	}
	return caller;
}

static bool is_of_loop(const struct catalog *catalog, u32 frame)
{
	enum python_package package = python_package_of(catalog, catalog_frame(catalog, frame));

	return package == OF_ASYNCIO || package == OF_UVLOOP;
}

/*
 * A task begins where the loop's code, and no coroutine, has resumed a coroutine. One that starts
 * eagerly does so within another. Returns `count` if there is none.
 */
static size_t find_task(const struct catalog *catalog, const struct map *async_frames,
			const u32 *frames, size_t count)
{
	bool is_in_loop = false, is_awaited = false;
	size_t start = count;

	for (size_t i = 0; i < count; i++) {
		bool is_async = map_get(async_frames, frames[i]);

		if (is_async && is_in_loop && !is_awaited)
			start = i;
		if (catalog_frame(catalog, frames[i])->kind == PYTHON_FRAMES) {
			is_awaited = is_async;
			is_in_loop = false;
		}
		is_in_loop = is_in_loop || is_of_loop(catalog, frames[i]);
	}
	return start;
}

u32 python_task_stack(struct namer *namer, u32 stack)
{
	const struct python_codes *codes = unwound_python_codes(namer);
	struct catalog *catalog = namer->catalog;
	u32 frames[MAX_STACK_DEPTH], result = 0;

	if (!codes)
		return 0;

	size_t count = catalog_stack_frames(catalog, stack, frames), end = count;
	size_t start = find_task(catalog, &codes->async_frames, frames, count);

	while (end > start && !map_get(&codes->async_frames, frames[end - 1]))
		end--;
	/* A chain has none of the native frames by which one coroutine resumes the next. */
	for (size_t i = start; i < count; i++)
		if (i >= end || catalog_frame(catalog, frames[i])->kind == PYTHON_FRAMES)
			result = catalog_add_stack(catalog, result, frames[i]);
	return result;
}
