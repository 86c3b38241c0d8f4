#include "daemon/retention.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

#include "base/io.h"
#include "base/log.h"
#include "os/clock.h"
#include "os/output_file.h"
#include "recording/archive.h"
#include "recording/file_index.h"

#define LOCKING_TRIES 50 /* one that has just been killed takes a moment to let go */
#define LOCKING_PAUSE_US 10000
#define TO_INSPECT (O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)

int claim_directory(const char *path, struct error *error)
{
	auto_close int directory = output_directory_open(path, error);

	if (directory < 0)
		return -1;
	if (faccessat(directory, ".", W_OK, AT_EACCESS)) {
		error_errno(error, "cannot write in %s", path);
		return -1;
	}
	for (int tries = 0; tries < LOCKING_TRIES; tries++, usleep(LOCKING_PAUSE_US))
		if (!flock(directory, LOCK_EX | LOCK_NB))
			return take_fd(&directory);
	if (errno == EWOULDBLOCK)
		error_set(error, "another daemon is using %s; stop it, or give another --dir",
			  path);
	else
		error_errno(error, "cannot lock %s", path);
	return -1;
}

/* One that a crash left without its header has nothing there but zeros. */
static bool may_delete(int directory, const struct archived_file *file)
{
	auto_close int fd = openat(directory, file->name, TO_INSPECT);
	char start[RECORDING_MAGIC_SIZE] = {0}, zeros[RECORDING_MAGIC_SIZE] = {0};
	size_t size = min_u64(file->size, sizeof(start));

	return fd >= 0 && !is_marked_as_growing(fd) && read_all_at(fd, start, size, 0) &&
	       (!memcmp(start, RECORDING_MAGIC, size) || !memcmp(start, zeros, size));
}

/* A file's last window ends with the file. */
static u64 count_windows_after(int directory, const struct archived_file *file, u64 time)
{
	struct catalog catalog;
	struct file_index index;
	u64 count = 0;

	catalog_init(&catalog);
	if (file_index_init(&index, openat(directory, file->name, TO_INSPECT), &catalog, NULL)) {
		vec_for_each(batch, &index.batches) {
			bool ends_one = batch->ends_window || batch == vec_last(&index.batches);

			count += ends_one && batch->last_time > time;
			time = ends_one ? max_u64(time, batch->last_time) : time;
		}
	}
	file_index_deinit(&index);
	catalog_deinit(&catalog);
	return count;
}

void enforce_retention(const struct daemon_options *options, int directory,
		       struct daemon_stats *stats)
{
	u64 now = unix_now(), size = 0, count = 0;
	struct archive archive;

	archive_init(&archive, options->directory, NULL);
	vec_for_each(file, &archive.files) {
		size += file->start ? file->size : 0;
		count += !!file->start;
	}
	vec_for_each(file, &archive.files) {
		/* The newest has yet to grow. */
		bool is_too_much = size + options->rotate_size > options->max_size;

		if (!file->start || !(is_too_much || file->modified_at + options->keep_ns < now) ||
		    !may_delete(directory, file))
			continue;

		u64 unpushed = stats->pushes
				       ? count_windows_after(directory, file, stats->loaded_until)
				       : 0;

		if (unlinkat(directory, file->name, 0)) {
			log_notice("Warning: cannot delete %s/%s: %m", options->directory,
				   file->name);
			break;
		}
		if (unpushed)
			log_notice("Warning: %s was deleted with %s window%s not yet pushed; raise "
				   "--%s to outlast such an outage",
				   file->name, format_count(unpushed).text, plural(unpushed),
				   is_too_much ? "max-size" : "keep");
		stats->deleted_windows += unpushed;
		size -= file->size;
		count--;
	}
	stats->stored_files = count;
	stats->stored_bytes = size;
	archive_deinit(&archive);
}
