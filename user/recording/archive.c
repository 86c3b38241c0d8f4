#include "recording/archive.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/text.h"

#define NAME_FORMAT "profbpf-%Y%m%dT%H%M%S"

bool is_directory(const char *path)
{
	struct stat status;

	return strcmp(path, "-") != 0 && !stat(path, &status) && S_ISDIR(status.st_mode);
}

struct caption archive_name_for(u64 start)
{
	time_t seconds = (time_t)(start / NS_PER_SECOND);
	char date[32];
	struct tm utc;

	strftime(date, sizeof(date), NAME_FORMAT, gmtime_r(&seconds, &utc));
	return format_caption("%s.%09" PRIu64 "Z.pbpf", date, start % NS_PER_SECOND);
}

static u64 start_in_name(const char *name)
{
	struct tm utc = {0};
	const char *fraction = strptime(name, NAME_FORMAT ".", &utc);
	u64 start = fraction ? timegm(&utc) * NS_PER_SECOND + strtoull(fraction, NULL, 10) : 0;

	return !strcmp(name, archive_name_for(start).text) ? start : 0;
}

static int compare_files(const void *left, const void *right)
{
	const struct archived_file *a = left, *b = right;

	return COMPARE(a->start, b->start) ?: strcmp(a->name, b->name);
}

bool archive_init(struct archive *archive, const char *path, struct error *error)
{
	DIR *directory = opendir(path);
	struct stat status;

	*archive = (struct archive){path};
	if (!directory)
		return error_errno(error, "cannot read %s", path);
	for (const struct dirent *entry; (entry = readdir(directory));)
		if (ends_with(entry->d_name, ".pbpf") && *entry->d_name != '.' &&
		    !fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) &&
		    S_ISREG(status.st_mode))
			vec_push(&archive->files,
				 {start_in_name(entry->d_name), timespec_ns(status.st_mtim),
				  status.st_size, xstrdup(entry->d_name)});
	closedir(directory);
	vec_sort(&archive->files, compare_files);
	return true;
}

void archive_deinit(struct archive *archive)
{
	vec_for_each(file, &archive->files)
		free(file->name);
	vec_deinit(&archive->files);
}

char *archive_path(const struct archive *archive, size_t index)
{
	return xasprintf("%s%s%s", archive->path, ends_with(archive->path, "/") ? "" : "/",
			 archive->files.items[index].name);
}

/* A file ends before the next begins, unless the clock was set back; then its mtime decides. */
bool archive_may_cover(const struct archive *archive, size_t index, u64 from, u64 to)
{
	const struct archived_file *file = &archive->files.items[index];
	bool may_end_later = index + 1 == archive->files.count || file[1].start > from ||
			     file->modified_at > from;

	return !file->start || (file->start < to && may_end_later);
}
