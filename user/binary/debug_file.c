#include "binary/debug_file.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <lzma.h>
#include <zlib.h>

#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "os/foreign_path.h"

#define SYSTEM_DIRECTORY "/usr/lib/debug"
#define DEBUGINFOD_LIBRARY "libdebuginfod.so.1"
#define MAX_MINI_DEBUG_SIZE (64 * MIB)
#define MAX_CHECKSUMMED_SIZE (2048 * MIB)

/* What makes a candidate the right file: the build ID if there is one, else the checksum. */
struct wanted {
	const char *build_id;
	u32 checksum;
	int root; /* the target's */
	struct read_budget *budget;
};

static bool has_checksum(const struct elf_file *file, u32 expected)
{
	auto_free u8 *chunk = xmalloc(MIB);
	uLong checksum = 0;

	for (u64 at = 0; at < file->size; at += MIB) {
		size_t size = min_u64(MIB, file->size - at);

		if (file->size > MAX_CHECKSUMMED_SIZE || !read_budget_take(file->budget, 0) ||
		    !read_all_at(file->fd, chunk, size, at))
			return false;
		checksum = crc32(checksum, chunk, size);
	}
	return checksum == expected;
}

static struct elf_file *accept_if_wanted(int fd, const char *path, struct wanted wanted)
{
	struct elf_file *file = elf_file_create(fd, wanted.budget);

	if (!file)
		return NULL;

	bool matches = *wanted.build_id ? !strcmp(file->build_id, wanted.build_id)
					: has_checksum(file, wanted.checksum);

	/* A binary that links to its own name matches, and has nothing to add. */
	if (matches &&
	    (elf_file_section(file, ".symtab") || elf_file_section(file, ".debug_info") ||
	     elf_file_section(file, ".debug_str"))) {
		log_debug("using the debug file %s", path);
		return file;
	}
	log_debug("ignoring %s, which is not the debug file for this build", path);
	elf_file_destroy(file);
	return NULL;
}

/* Takes over `path`. */
static struct elf_file *try_path(char *path, struct wanted wanted)
{
	struct elf_file *file =
		accept_if_wanted(open_regular_file(wanted.root, path), path, wanted);

	if (!file && wanted.root != OUR_ROOT)
		file = accept_if_wanted(open_regular_file(OUR_ROOT, path), path, wanted);
	free(path);
	return file;
}

static const char *directory_at(const struct debug_search *search, size_t index)
{
	return index < search->directories.count ? search->directories.items[index]
						 : SYSTEM_DIRECTORY;
}

static struct elf_file *find_by_build_id(struct wanted wanted, const struct debug_search *search)
{
	struct elf_file *file = NULL;

	for (size_t i = 0; i <= search->directories.count && !file && *wanted.build_id; i++)
		file = try_path(xasprintf("%s/.build-id/%.2s/%s.debug", directory_at(search, i),
					  wanted.build_id, wanted.build_id + 2),
				wanted);
	return file;
}

static struct elf_file *find_by_link(const struct elf_file *binary, struct wanted wanted,
				     const char *path, const struct debug_search *search)
{
	struct bytes link = elf_section_bytes(elf_file_section(binary, ".gnu_debuglink"));
	const char *name = bytes_string_at(link, 0);

	wanted.checksum = bytes_uint_at(link, align_up(strlen(name) + 1, 4), 4);
	if (!*name || strchr(name, '/'))
		return NULL;

	auto_free char *copy = xstrdup(path);
	const char *home = dirname(copy);
	struct elf_file *file = try_path(xasprintf("%s/%s", home, name), wanted)
					?: try_path(xasprintf("%s/.debug/%s", home, name), wanted);

	for (size_t i = 0; i <= search->directories.count && !file; i++)
		file = try_path(xasprintf("%s%s/%s", directory_at(search, i), home, name), wanted)
			       ?: try_path(xasprintf("%s/%s", directory_at(search, i), name),
					   wanted);
	return file;
}

/* It is loaded on request, as it brings in an HTTP and a TLS library and their start-up time. */
static struct {
	void *(*begin)(void);
	int (*find_debuginfo)(void *client, const unsigned char *id, int id_size, char **path);
	void (*end)(void *client);
} debuginfod;

bool debuginfod_check(struct error *error)
{
	void *library = dlopen(DEBUGINFOD_LIBRARY, RTLD_NOW);

	if (library) {
		debuginfod.begin = dlsym(library, "debuginfod_begin");
		debuginfod.find_debuginfo = dlsym(library, "debuginfod_find_debuginfo");
		debuginfod.end = dlsym(library, "debuginfod_end");
	}
	if (!debuginfod.begin || !debuginfod.find_debuginfo || !debuginfod.end)
		return error_set(error, "--debuginfod needs " DEBUGINFOD_LIBRARY
					"; install the package libdebuginfod1");
	if (!*(getenv("DEBUGINFOD_URLS") ?: ""))
		return error_set(error, "--debuginfod needs a server; set DEBUGINFOD_URLS after "
					"sudo, which drops it");
	return true;
}

static struct elf_file *download(struct wanted wanted, const struct debug_search *search)
{
	bool may_ask = search->use_debuginfod && *wanted.build_id && debuginfod_check(NULL);
	void *client = may_ask ? debuginfod.begin() : NULL;
	auto_free char *path = NULL;

	if (!client)
		return NULL;

	/* A size of 0 means that the ID is in hex. */
	int fd = debuginfod.find_debuginfo(client, (const u8 *)wanted.build_id, 0, &path);

	debuginfod.end(client);
	if (fd < 0)
		log_debug("debuginfod has no file for build %s: %s", wanted.build_id,
			  describe_errno(-fd));
	return fd < 0 ? NULL : accept_if_wanted(fd, path, wanted);
}

struct elf_file *find_debug_file(const struct elf_file *binary, struct debug_places places)
{
	struct wanted wanted = {binary->build_id, 0, places.binary->root, binary->budget};

	return find_by_build_id(wanted, places.search)
		       ?: find_by_link(binary, wanted, places.binary->path, places.search) ?: download(wanted, places.search);
}

/* A relative link counts from where the debug file really is. */
static char *resolve_link(const struct elf_file *debug, const char *link)
{
	auto_free char *handle = xasprintf("/proc/self/fd/%d", debug->fd);
	char path[PATH_MAX] = {0};

	if (*link == '/' || readlink(handle, path, sizeof(path) - 1) < 0)
		return xstrdup(link);
	return xasprintf("%s/%s", dirname(path), link);
}

struct elf_file *find_shared_debug_file(const struct elf_file *debug, struct debug_places places)
{
	struct bytes link = elf_section_bytes(elf_file_section(debug, ".gnu_debugaltlink"));
	const char *path = bytes_string(&link);
	auto_buffer struct buffer build_id = {0};

	if (!link.size || link.size > PATH_MAX)
		return NULL;
	text_append_hex(&build_id, link);

	struct wanted wanted = {buffer_string(&build_id), 0, places.binary->root, debug->budget};

	return find_by_build_id(wanted, places.search)
		       ?: try_path(resolve_link(debug, path), wanted) ?: download(wanted, places.search);
}

struct elf_file *unpack_mini_debug_info(const struct elf_file *binary)
{
	struct bytes packed = elf_section_bytes(elf_file_section(binary, ".gnu_debugdata"));
	lzma_stream stream = {.next_in = packed.data, .avail_in = packed.size};
	auto_buffer struct buffer image = {0};

	if (!packed.size)
		return NULL;

	lzma_ret status = lzma_stream_decoder(&stream, 2 * MAX_MINI_DEBUG_SIZE, 0);

	while (status == LZMA_OK && image.size < MAX_MINI_DEBUG_SIZE &&
	       read_budget_take(binary->budget, 64 * KIB)) {
		stream.avail_out = 64 * KIB;
		stream.next_out = buffer_reserve(&image, stream.avail_out);
		status = lzma_code(&stream, LZMA_FINISH);
		image.size = stream.total_out;
	}
	lzma_end(&stream);
	return status == LZMA_STREAM_END ? elf_file_from_memory(&image, binary->budget) : NULL;
}
