#include "recording/file_index.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"

#define SEARCH_CHUNK (64 * KIB)

static bool is_batch_header(const struct file_index *index, const struct batch_header *header)
{
	return header->magic == BATCH_MAGIC &&
	       header->checksum == checksum_of(index->header.checksum, header,
					       offsetof(struct batch_header, checksum)) &&
	       header->stored_size <= MAX_BATCH_SIZE && header->event_count <= MAX_BATCH_EVENTS &&
	       header->first_time <= header->last_time && header->last_time <= MAX_EVENT_TIME;
}

/* Finds the first sound header at or after `*offset`: there, unless the file is damaged. */
static bool find_header(const struct file_index *index, u64 file_size, u64 *offset,
			struct batch_header *header)
{
	if (read_all_at(index->fd, header, sizeof(*header), *offset) &&
	    is_batch_header(index, header))
		return true;

	auto_free u8 *chunk = xmalloc(SEARCH_CHUNK);

	while (*offset + sizeof(*header) <= file_size) {
		size_t size = min_u64(SEARCH_CHUNK, file_size - *offset);

		if (!read_all_at(index->fd, chunk, size, *offset))
			return false;
		for (size_t at = 0; at + sizeof(*header) <= size; at++, ++*offset) {
			if (chunk[at] != (u8)BATCH_MAGIC)
				continue;
			memcpy(header, chunk + at, sizeof(*header));
			if (is_batch_header(index, header))
				return true;
		}
	}
	return false;
}

static void add_entries(struct file_index *index, const struct batch_header *header, u64 offset,
			u32 lost_batches, u64 lost_events)
{
	struct run *run = &index->header.run;
	u64 first_time = run->start_time + header->first_time;
	u64 last_time = run->start_time + header->last_time;

	if (lost_batches)
		vec_push(&index->batches, {0, min_u64(run->end_time, first_time), first_time,
					   lost_events, lost_batches, header->segment});
	vec_push(&index->batches,
		 {offset, first_time, last_time, header->event_count, 1, header->segment,
		  header->stored_size, header->stored_checksum, header->flags & BATCH_ENDS_WINDOW});
	run->end_time = max_u64(run->end_time, last_time);
}

static void list_batches(struct file_index *index, u64 file_size)
{
	struct run *run = &index->header.run;
	struct batch_header header;
	u64 offset = index->header.size, end = offset, next_sequence = 0, events = 0;
	bool saw_last = false;

	run->end_time = run->start_time;
	while (!saw_last && find_header(index, file_size, &offset, &header)) {
		u64 skipped = offset - end;

		offset += sizeof(header);
		/* A part of the file was repeated, or this batch was cut off. */
		if (header.sequence < next_sequence || header.stored_size > file_size - offset)
			continue;
		add_entries(index, &header, offset, header.sequence - next_sequence,
			    header.events_before - min_u64(events, header.events_before));
		index->stray_size += header.sequence == next_sequence ? skipped : 0;
		next_sequence = (u64)header.sequence + 1;
		events = header.events_before + header.event_count;
		saw_last = header.flags & BATCH_IS_LAST;
		end = offset += header.stored_size;
	}
	index->is_growing &= !saw_last;
	run->truncated |= !saw_last && !index->is_growing;
	index->stray_size += saw_last ? file_size - end : 0;
}

void mark_as_growing(int fd)
{
	fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK});
}

bool is_marked_as_growing(int fd)
{
	struct flock lock = {.l_type = F_RDLCK};

	return !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

bool file_index_init(struct file_index *index, int fd, struct catalog *catalog, struct error *error)
{
	auto_buffer struct buffer start = {0};
	struct stat status;

	*index = (struct file_index){.fd = fd, .is_growing = is_marked_as_growing(fd)};
	if (fstat(fd, &status))
		return error_errno(error, "cannot read it");

	size_t size = min_u64(status.st_size, MAX_HEADER_SIZE);

	if (!read_all_at(fd, buffer_reserve(&start, size), size, 0))
		return error_errno(error, "cannot read it");
	if (!header_read(bytes_of(start.data, size), catalog, &index->header, error))
		return false;
	list_batches(index, status.st_size);
	return true;
}

void file_index_close(struct file_index *index, const char *path)
{
	struct stat opened, named;

	if (fstat(index->fd, &opened) || stat(path, &named) || opened.st_dev != named.st_dev ||
	    opened.st_ino != named.st_ino)
		return;
	close(take_fd(&index->fd));
	index->path = xstrdup(path);
}

/* Should the path lead to another file by now, the checksum fails. */
bool file_index_read(const struct file_index *index, const struct batch_entry *entry, void *stored)
{
	auto_close int reopened =
		index->path ? open(index->path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK) : -1;

	return entry->offset &&
	       read_all_at(index->path ? reopened : index->fd, stored, entry->stored_size,
			   entry->offset) &&
	       checksum_of(0, stored, entry->stored_size) == entry->stored_checksum;
}

void file_index_deinit(struct file_index *index)
{
	cleanup_fd(&index->fd);
	free(index->path);
	vec_deinit(&index->batches);
}
