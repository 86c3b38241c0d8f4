#include "runtimes/tokio/chains.h"

#include "abi/tokio.h"
#include "base/text.h"

#define MAX_BRANCHES 16
#define JOIN_HANDLE "tokio::runtime::task::join::JoinHandle"

/* Of several leaves that one async function awaits, the first here gives the reason. */
static const struct leaf_rule leaves[] = {
	{"tokio::net::tcp::listener::", "accept", AWAITS_SOCKET},
	{"tokio::net::unix::listener::", "accept", AWAITS_SOCKET},
	{"tokio::net::addr::sealed::MaybeReady", "name lookup", AWAITS_THREAD},
	{"tokio::net::tcp::", "TCP", AWAITS_SOCKET},
	{"tokio::net::tcp::stream::TcpStream", "TCP", AWAITS_SOCKET},
	{"tokio::net::tcp::listener::TcpListener", "accept", AWAITS_SOCKET},
	{"tokio::net::tcp::split::ReadHalf", "TCP", AWAITS_SOCKET},
	{"tokio::net::tcp::split::WriteHalf", "TCP", AWAITS_SOCKET},
	{"tokio::net::tcp::split_owned::OwnedReadHalf", "TCP", AWAITS_SOCKET},
	{"tokio::net::tcp::split_owned::OwnedWriteHalf", "TCP", AWAITS_SOCKET},
	{"tokio::net::udp::", "UDP", AWAITS_SOCKET},
	{"tokio::net::unix::", "Unix", AWAITS_SOCKET},
	{"tokio::net::unix::stream::UnixStream", "Unix", AWAITS_SOCKET},
	{"tokio::net::unix::split_owned::OwnedReadHalf", "Unix", AWAITS_SOCKET},
	{"tokio::net::unix::split_owned::OwnedWriteHalf", "Unix", AWAITS_SOCKET},
	{"tokio::io::async_fd::", "AsyncFd", AWAITS_SOCKET},
	{"tokio::sync::mpsc::", "mpsc", AWAITS_CHANNEL},
	{"tokio::sync::mpsc::chan::Rx", "mpsc", AWAITS_CHANNEL},
	{"tokio::sync::oneshot::Receiver", "oneshot", AWAITS_CHANNEL},
	{"tokio::sync::broadcast::", "broadcast", AWAITS_CHANNEL},
	{"futures_channel::mpsc::Receiver", "mpsc", AWAITS_CHANNEL},
	{"futures_channel::mpsc::UnboundedReceiver", "mpsc", AWAITS_CHANNEL},
	{"futures_channel::oneshot::Receiver", "oneshot", AWAITS_CHANNEL},
	{"tokio::sync::mutex::", "Mutex", AWAITS_LOCK},
	{"tokio::sync::rwlock::", "RwLock", AWAITS_LOCK},
	{"tokio::sync::semaphore::", "Semaphore", AWAITS_LOCK},
	{"tokio::sync::batch_semaphore::Acquire", "Semaphore", AWAITS_LOCK},
	{JOIN_HANDLE, "JoinHandle", AWAITS_TASK, HEADER_OWNER},
	{NULL, "spawn_blocking", AWAITS_THREAD},
	{"tokio::task::join_set::", "JoinSet", AWAITS_TASK},
	{"tokio::fs::", "file", AWAITS_THREAD},
	{"tokio::process::", "child process", AWAITS_OTHER},
	{"tokio::sync::watch::", "watch", AWAITS_CHANNEL},
	{"tokio::sync::barrier::", "Barrier", AWAITS_EVENT},
	{"tokio::sync::notify::Notified", "Notify", AWAITS_EVENT},
	{"tokio::signal::", "signal", AWAITS_EVENT},
	{"tokio::time::interval::", "interval", AWAITS_TIMER},
	{"tokio::time::sleep::Sleep", "sleep", AWAITS_TIMER},
	{"tokio::task::yield_now::", NULL, AWAITS_TURN},
};

#define NO_LEAF ARRAY_SIZE(leaves)

/* A deadline is not what is waited for. */
static const char *const deadlines[] = {"tokio::time::timeout::Timeout.delay",
					"tower::timeout::future::ResponseFuture.sleep",
					"tower_http::timeout::service::ResponseFuture.sleep", NULL};

static const struct future_rules rules = {leaves, ARRAY_SIZE(leaves), deadlines};

/* An async function that is suspended. Node 0 stands for the task. */
struct node {
	u32 parent, frame, stack;
	u32 own_count; /* of the program's own functions, down to here */
	u32 leaf;      /* the best of those that it awaits itself */
	u32 depth;
	bool is_own, has_children;
};

struct tree {
	struct node nodes[MAX_FOUND + 1]; /* after node 0, one for each that was found */
	size_t count;
};

void tokio_layouts_init(struct future_layouts *layouts)
{
	*layouts = (struct future_layouts){&rules, {"Cell<"}};
}

u32 layout_of_task(struct future_layouts *layouts, struct binary *binary, u64 poll)
{
	return layout_of_instance(layouts, binary_dwarf(binary), poll,
				  "tokio::runtime::task::core");
}

void chain_cache_deinit(struct chain_cache *cache)
{
	map_deinit(&cache->own_files);
	map_deinit(&cache->reasons);
}

bool is_library_source(const char *file)
{
	return starts_with(file, "/rustc/") || strstr(file, "/registry/src/") ||
	       strstr(file, "/git/checkouts/") || strstr(file, "/rustlib/src/");
}

static bool is_own(const struct chain_making *making, u32 frame)
{
	u32 file = catalog_frame(making->catalog, frame)->file;
	u64 known = map_get(&making->cache->own_files, file);

	if (!known) {
		known = 1 + !is_library_source(catalog_string(making->catalog, file));
		map_put(&making->cache->own_files, file, known);
	}
	return known - 1;
}

static u32 reason_of(const struct chain_making *making, u32 leaf)
{
	u32 reason = map_get(&making->cache->reasons, leaf);

	if (!reason && leaf < NO_LEAF) {
		reason = add_reason(making->catalog, leaves[leaf].awaited, leaves[leaf].word);
		map_put(&making->cache->reasons, leaf, reason);
	}
	return reason;
}

static void add_level(struct chain_making *making, const struct found_future *found, u32 frame)
{
	if (making->levels)
		making->levels[making->level_count++] = (struct await_level){
			found->address, frame, found->value - FIRST_SUSPENDED_STATE, found->depth};
}

static void grow_tree(struct chain_making *making, struct tree *tree)
{
	struct node *nodes = tree->nodes;
	u32 latest = 0;

	nodes[0] = (struct node){.leaf = NO_LEAF};
	for (tree->count = 1; tree->count <= min_u64(making->count, MAX_FOUND); tree->count++) {
		const struct found_future *found = &making->found[tree->count - 1];
		struct node *node = &nodes[tree->count];

		while (nodes[latest].depth > found->depth)
			latest = nodes[latest].parent;

		struct node *parent = &nodes[latest];

		*node = (struct node){latest, .leaf = NO_LEAF};
		if (found->is_leaf) {
			parent->leaf = min_u64(parent->leaf, found->value);
			continue;
		}
		node->frame = making->name(making->context, found->step);
		node->stack = catalog_add_stack(making->catalog, parent->stack, node->frame);
		node->is_own = is_own(making, node->frame);
		node->own_count = parent->own_count + node->is_own;
		node->depth = parent->depth + 1;
		parent->has_children = true;
		latest = tree->count;
		add_level(making, found, node->frame);
	}
}

static bool ends_branch(const struct node *node)
{
	return node->leaf != NO_LEAF || (node->stack && !node->has_children);
}

static bool tells_more(const struct node *a, const struct node *b)
{
	if (a->own_count != b->own_count)
		return a->own_count > b->own_count;
	return a->leaf != b->leaf ? a->leaf < b->leaf : a->depth > b->depth;
}

/* `shown` has the stacks that the chain has so far. */
static bool adds_own_function(const struct tree *tree, const struct node *node,
			      const struct map *shown)
{
	for (; node->stack && !map_get(shown, node->stack); node = &tree->nodes[node->parent])
		if (node->is_own)
			return true;
	return false;
}

/* With a NULL `shown`, the first. */
static const struct node *next_branch(const struct tree *tree, const struct map *shown)
{
	const struct node *best = NULL;

	for (const struct node *node = tree->nodes; node < tree->nodes + tree->count; node++)
		if (ends_branch(node) && (!best || tells_more(node, best)) &&
		    (!shown || adds_own_function(tree, node, shown)))
			best = node;
	return best;
}

/* Gives the branch's frames from the one at which it forks, and returns how many those are. */
static size_t show_branch(const struct tree *tree, const struct node *node, struct map *shown,
			  u32 *frames_end)
{
	size_t count = 0;

	for (; node->stack; node = &tree->nodes[node->parent]) {
		*(frames_end - ++count) = node->frame;
		if (map_get(shown, node->stack))
			break;
		map_put(shown, node->stack, true);
	}
	return count;
}

static void add_other_branches(struct chain_making *making, const struct tree *tree,
			       const struct node *node)
{
	u32 frames[MAX_FOUND], *end = frames + MAX_FOUND;
	auto_map struct map shown = {0};

	show_branch(tree, node, &shown, end);
	for (int i = 1; i <= MAX_BRANCHES && (node = next_branch(tree, &shown)); i++) {
		size_t count = show_branch(tree, node, &shown, end);
		u32 fork = catalog_add_mark(making->catalog, making->chain, BRANCH_MARK);

		making->chain = i == MAX_BRANCHES ? catalog_add_mark(making->catalog, fork, "[cut]")
						  : catalog_add_frames(making->catalog, fork,
								       end - count, count);
	}
}

/* Of a walk that was cut short, the last branch may lack its end. That is shown only if alone. */
static void drop_last_branch(struct tree *tree)
{
	size_t last = tree->count - 1;

	if (!tree->nodes[last].stack)
		return;
	while (last && tree->nodes[last].parent == last - 1)
		last--;
	if (last)
		tree->count = last;
}

void make_chain(struct chain_making *making)
{
	struct tree tree;

	grow_tree(making, &tree);
	if (making->is_cut)
		drop_last_branch(&tree);

	const struct node *first = next_branch(&tree, NULL);

	if (!first)
		return;
	making->chain = first->stack;
	making->reason = reason_of(making, first->leaf);
	making->last = first - tree.nodes;
	making->awaits_tasks = first->leaf != NO_LEAF && leaves[first->leaf].telling_offset;
	if (making->is_cut && making->last == making->count)
		making->chain = catalog_add_mark(making->catalog, making->chain, "[cut]");
	if (tree.count > first->depth + 2)
		add_other_branches(making, &tree, first);
}

u64 next_awaited_task(const struct chain_making *making, size_t *index)
{
	u32 depth = making->last ? making->found[making->last - 1].depth + 1 : 0;

	for (*index = max_u64(*index, making->last); making->awaits_tasks &&
						     *index < making->count &&
						     making->found[*index].depth >= depth;) {
		const struct found_future *found = &making->found[(*index)++];

		if (found->is_leaf && found->depth == depth && leaves[found->value].telling_offset)
			return found->address;
	}
	return 0;
}

u32 chain_of_location(struct catalog *catalog, u32 location)
{
	struct frame frame = *catalog_frame(catalog, location);

	frame.line = 0;
	return location ? catalog_add_stack(catalog, 0, catalog_add_frame(catalog, frame)) : 0;
}
