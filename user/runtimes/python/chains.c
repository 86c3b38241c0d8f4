#include "runtimes/python/chains.h"

#include <fnmatch.h>

#include "base/text.h"
#include "runtimes/python/unwinder.h"

/* The functions in which a task waits, and the callbacks by which some futures are known. */
static const struct known_wait {
	const char *function; /* a pattern */
	enum python_package package;
	enum awaited awaited;
	const char *word;
	bool is_built_on_others; /* so it also speaks for the frames that it awaits */
	u8 last_minor;
} known_waits[] = {
	{"sleep", OF_ASYNCIO, AWAITS_TIMER, "sleep"},
	{"__sleep0", OF_ASYNCIO, AWAITS_TURN},
	{"Queue.get", OF_ASYNCIO, AWAITS_CHANNEL, "Queue.get"},
	{"Queue.put", OF_ASYNCIO, AWAITS_CHANNEL, "Queue.put"},
	{"Queue.join", OF_ASYNCIO, AWAITS_CHANNEL, "Queue.join", true},
	{"Lock.acquire", OF_ASYNCIO, AWAITS_LOCK, "Lock"},
	{"Semaphore.acquire", OF_ASYNCIO, AWAITS_LOCK, "Semaphore"},
	{"Event.wait", OF_ASYNCIO, AWAITS_EVENT, "Event"},
	{"Condition.wait", OF_ASYNCIO, AWAITS_EVENT, "Condition"},
	{"Barrier.wait", OF_ASYNCIO, AWAITS_EVENT, "Barrier", true},
	{"StreamReader._wait_for_data", OF_ASYNCIO, AWAITS_SOCKET, "read"},
	{"FlowControlMixin._drain_helper", OF_ASYNCIO, AWAITS_SOCKET, "write"},
	{"StreamWriter.wait_closed", OF_ASYNCIO, AWAITS_SOCKET, "close"},
	{"*Loop.sock_recv*", OF_ASYNCIO, AWAITS_SOCKET, "read"},
	{"*Loop.sock_send*", OF_ASYNCIO, AWAITS_SOCKET, "write"},
	{"*Loop.sock_accept", OF_ASYNCIO, AWAITS_SOCKET, "accept"},
	{"*Loop.sock_connect", OF_ASYNCIO, AWAITS_SOCKET, "connect"},
	{"*Loop._create_connection_transport", OF_ASYNCIO, AWAITS_SOCKET, "connect"},
	{"*Loop.start_tls", OF_ASYNCIO, AWAITS_SOCKET, "connect"},
	{"Server.serve_forever", OF_ASYNCIO, AWAITS_SOCKET, "accept"},
	{"BaseSubprocessTransport._wait", OF_ASYNCIO, AWAITS_OTHER, "subprocess"},
	{"TaskGroup._*aexit*", OF_ASYNCIO, AWAITS_TASK, "TaskGroup"},
	{"_wait", OF_ASYNCIO, AWAITS_TASK, "wait"},
	{"wait_for", OF_ASYNCIO, AWAITS_TASK, "wait_for", .last_minor = 11},
	{"_cancel_and_wait", OF_ASYNCIO, AWAITS_TASK, "wait_for"},
	{"*._wait_for_one", OF_ASYNCIO, AWAITS_TASK, "as_completed", true},
	{"shield.<locals>.*", OF_ASYNCIO, AWAITS_TASK, "shield"},
	{"_chain_future.<locals>.*", OF_ASYNCIO, AWAITS_THREAD, "executor"},
	{"Loop.sock_recv*", OF_UVLOOP, AWAITS_SOCKET, "read"},
	{"Loop.sock_send*", OF_UVLOOP, AWAITS_SOCKET, "write"},
	{"Loop.sock_accept", OF_UVLOOP, AWAITS_SOCKET, "accept"},
	{"Loop.*connect*", OF_UVLOOP, AWAITS_SOCKET, "connect"},
	{"Loop.start_tls", OF_UVLOOP, AWAITS_SOCKET, "connect"},
	{"Loop.get*info", OF_UVLOOP, AWAITS_THREAD, "resolver"},
	{"Server.serve_forever", OF_UVLOOP, AWAITS_SOCKET, "accept"},
	{"*run_sync_in_worker_thread", OF_ANYIO, AWAITS_THREAD, "anyio", true},
	{"TaskGroup.__aexit__", OF_ANYIO, AWAITS_TASK, "TaskGroup"},
	{"TaskGroup.start", OF_ANYIO, AWAITS_TASK, "TaskGroup"},
	{"MemoryObjectReceiveStream.receive", OF_ANYIO, AWAITS_CHANNEL, "receive", true},
	{"MemoryObjectSendStream.send", OF_ANYIO, AWAITS_CHANNEL, "send", true},
	{"Lock.acquire", OF_ANYIO, AWAITS_LOCK, "Lock", true},
	{"Semaphore.acquire", OF_ANYIO, AWAITS_LOCK, "Semaphore", true},
	{"CapacityLimiter.acquire*", OF_ANYIO, AWAITS_LOCK, "CapacityLimiter", true},
	{"*Socket*.receive*", OF_ANYIO, AWAITS_SOCKET, "read", true},
	{"*Socket*.send*", OF_ANYIO, AWAITS_SOCKET, "write", true},
	{"*SocketListener.accept", OF_ANYIO, AWAITS_SOCKET, "accept", true},
	{"sleep_until", OF_TRIO, AWAITS_TIMER, "sleep", true},
	{"*checkpoint", OF_TRIO, AWAITS_TURN, NULL, true},
	{"MemoryReceiveChannel.receive", OF_TRIO, AWAITS_CHANNEL, "receive", true},
	{"MemorySendChannel.send", OF_TRIO, AWAITS_CHANNEL, "send", true},
	{"*Lock*.acquire", OF_TRIO, AWAITS_LOCK, "Lock", true},
	{"Semaphore.acquire", OF_TRIO, AWAITS_LOCK, "Semaphore", true},
	{"CapacityLimiter.acquire*", OF_TRIO, AWAITS_LOCK, "CapacityLimiter", true},
	{"Event.wait", OF_TRIO, AWAITS_EVENT, "Event", true},
	{"Condition.wait", OF_TRIO, AWAITS_EVENT, "Condition", true},
	{"*wait_readable", OF_TRIO, AWAITS_SOCKET, "read", true},
	{"*wait_writable", OF_TRIO, AWAITS_SOCKET, "write", true},
	{"Nursery._nested_child_finished", OF_TRIO, AWAITS_TASK, "nursery", true},
	{"to_thread_run_sync", OF_TRIO, AWAITS_THREAD, "trio", true},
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
			word >> PYTHON_POSITION_SHIFT & PYTHON_UNKNOWN_POSITION, chain->count,
			!(map_get(&naming->codes->async_frames, frame) & PYTHON_IS_COROUTINE)};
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
