#include "recording/file_index.h"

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

static void list_batches(struct file_index *index, u64 file_size)
{
	struct run *run = &index->header.run;
	struct batch_header header;
	u64 offset = index->header.size, next_sequence = 0, end = offset;
	bool saw_last = false;

	run->end_time = run->start_time;
	while (!saw_last && find_header(index, file_size, &offset, &header)) {
		offset += sizeof(header);
		if (header.sequence < next_sequence) /* a part of the file was repeated */
			continue;
		if (header.stored_size > file_size - offset)
			break;
		vec_push(&index->batches, {offset, header});
		run->damaged_batches += header.sequence - next_sequence;
		run->end_time = max_u64(run->end_time, run->start_time + header.last_time);
		next_sequence = (u64)header.sequence + 1;
		saw_last = header.flags & BATCH_IS_LAST;
		end = offset += header.stored_size;
	}
	run->truncated |= !saw_last;
	index->stray_size = saw_last ? file_size - end : 0;
}

bool file_index_init(struct file_index *index, int fd, struct catalog *catalog, struct error *error)
{
	auto_buffer struct buffer start = {0};
	struct stat status;

	*index = (struct file_index){.fd = fd};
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

void file_index_deinit(struct file_index *index)
{
	cleanup_fd(&index->fd);
	vec_deinit(&index->batches);
}
