#include "collect/source_finder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>

#include "os/foreign_path.h"
#include "os/thread.h"

#define MAX_FILE_TIME (2 * NS_PER_SECOND)

struct queue {
	struct found_sources *first, *last;
};

struct source_finder {
	u64 read_limit;
	int answered; /* an eventfd */
	pthread_t thread;
	bool has_thread;

	pthread_mutex_t lock;
	pthread_cond_t asked;
	struct queue questions, answers;
	bool should_stop;
};

static void push(struct queue *queue, struct found_sources *job)
{
	job->next = NULL;
	*(queue->first ? &queue->last->next : &queue->first) = job;
	queue->last = job;
}

static struct found_sources *pop(struct queue *queue)
{
	struct found_sources *job = queue->first;

	if (job)
		queue->first = job->next;
	return job;
}

static void look_into(const struct source_finder *finder, struct found_sources *job)
{
	struct read_budget budget = {finder->read_limit, thread_cpu_time() + MAX_FILE_TIME};
	struct elf_file *file = elf_file_create(reopen_handle(job->handle), &budget);

	detections_init(&job->detections, file);
	vec_for_each(detection, &job->detections.list) {
		const char *too_costly = detection->reader->wording.too_costly;

		if (too_costly && budget.is_spent && !job->detections.segments.count) {
			free(detection->refusal);
			detection->refusal = xstrdup(too_costly);
		}
	}
	elf_file_destroy(file);
	close(take_fd(&job->handle));
}

static void *run_finding(void *context)
{
	struct source_finder *finder = context;

	raise_thread_priority();
	pthread_setname_np(pthread_self(), "profbpf-labels");
	pthread_mutex_lock(&finder->lock);
	while (!finder->should_stop) {
		struct found_sources *job = pop(&finder->questions);

		if (!job) {
			pthread_cond_wait(&finder->asked, &finder->lock);
			continue;
		}
		pthread_mutex_unlock(&finder->lock);
		look_into(finder, job);
		pthread_mutex_lock(&finder->lock);
		push(&finder->answers, job);
		eventfd_write(finder->answered, 1);
	}
	pthread_mutex_unlock(&finder->lock);
	return NULL;
}

struct source_finder *source_finder_create(u64 read_limit, struct error *error)
{
	struct source_finder *finder = NEW(struct source_finder);

	*finder = (struct source_finder){
		.read_limit = read_limit,
		.answered = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.asked = PTHREAD_COND_INITIALIZER,
	};
	finder->has_thread = finder->answered < 0
				     ? error_errno(error, "cannot start a thread")
				     : start_thread(&finder->thread, run_finding, finder, error);
	if (finder->has_thread)
		return finder;
	source_finder_destroy(finder);
	return NULL;
}

void found_sources_destroy(struct found_sources *found)
{
	cleanup_fd(&found->handle);
	detections_deinit(&found->detections);
	free(found->path);
	free(found);
}

void source_finder_destroy(struct source_finder *finder)
{
	if (!finder)
		return;
	pthread_mutex_lock(&finder->lock);
	finder->should_stop = true;
	pthread_mutex_unlock(&finder->lock);
	pthread_cond_signal(&finder->asked);
	if (finder->has_thread)
		pthread_join(finder->thread, NULL);
	for (struct found_sources *job; (job = pop(&finder->questions) ?: pop(&finder->answers));)
		found_sources_destroy(job);
	cleanup_fd(&finder->answered);
	free(finder);
}

void source_finder_ask(struct source_finder *finder, const struct mapped_file *file)
{
	struct found_sources *job = NEW(struct found_sources);

	*job = (struct found_sources){file->key, xstrdup(file->path),
				      .handle = fcntl(file->handle, F_DUPFD_CLOEXEC, 0)};
	pthread_mutex_lock(&finder->lock);
	push(&finder->questions, job);
	pthread_mutex_unlock(&finder->lock);
	pthread_cond_signal(&finder->asked);
}

int source_finder_descriptor(const struct source_finder *finder)
{
	return finder->answered;
}

struct found_sources *source_finder_answer(struct source_finder *finder)
{
	eventfd_t count;

	pthread_mutex_lock(&finder->lock);

	struct found_sources *job = pop(&finder->answers);

	if (job && !finder->answers.first)
		eventfd_read(finder->answered, &count);
	pthread_mutex_unlock(&finder->lock);
	return job;
}
