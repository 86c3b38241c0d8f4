#include "analysis/track.h"

#include <xxhash.h>

/* `identity` distinguishes the tracks that have one owner and ID. */
static u32 find_track(struct tracks *tracks, u32 owner, u64 identity, struct track track)
{
	const u64 key[] = {pair_key(owner, track.task_id), identity};
	u32 index = interner_add(&tracks->keys, key, sizeof(key)) + 1;

	track.process = track.process ?: index;
	if (index == tracks->list.count)
		vec_push(&tracks->list, track);
	return index;
}

static u32 task_track(struct tracks *tracks, u32 owner, u64 start_time, struct track task)
{
	u32 next = tracks->list.count, index = find_track(tracks, owner, start_time, task);

	if (index == next || (task.name && task.name != tracks->list.items[index].name)) {
		tracks->list.items[index].name = task.name;
		tracks->write_name(tracks, index,
				   catalog_string_or_null(&tracks->results->catalog, task.name)
					   ?: "[unknown]");
	}
	return index;
}

u32 thread_track(struct tracks *tracks, const struct event *event)
{
	struct tasks *tasks = &tracks->results->tasks;
	u32 thread = tasks_thread_of(tasks, event);
	const struct task_process *process = tasks_process_of(tasks, thread);
	u32 owner = task_track(tracks, 0, process->start_time,
			       (struct track){TRACK_OF_PROCESS, 0, process->pid, process->name});

	return task_track(tracks, owner, 0,
			  (struct track){TRACK_OF_THREAD, owner, event->tid,
					 tasks->threads.items[thread].name});
}

static u32 side_track(struct tracks *tracks, u32 owner, const char *title)
{
	struct track task = tracks->list.items[owner];
	u32 next = tracks->list.count;
	u32 index = find_track(tracks, owner, XXH3_64bits_withSeed(title, strlen(title), hash_seed),
			       (struct track){SIDE_TRACK, task.process});

	if (index == next) {
		auto_free char *of_thread = xasprintf(
			"%s (%u) %s", catalog_string(&tracks->results->catalog, task.name),
			task.task_id, title);

		tracks->write_name(tracks, index, task.kind == TRACK_OF_THREAD ? of_thread : title);
	}
	return index;
}

u32 thread_side_track(struct tracks *tracks, const struct event *event, const char *title)
{
	return side_track(tracks, thread_track(tracks, event), title);
}

u32 process_side_track(struct tracks *tracks, const struct event *event, const char *title)
{
	u32 thread = thread_track(tracks, event);

	return side_track(tracks, tracks->list.items[thread].process, title);
}

void tracks_add(struct tracks *tracks, struct track_item item)
{
	tracks->write_item(tracks, &item);
	fields_clear(&tracks->arguments);
}

static void mark_run(struct tracks *tracks, u64 unix_time, const char *name, const char *text)
{
	ADD_FIELDS(&tracks->arguments, text_field("text", text));
	tracks_add(tracks, (struct track_item){ITEM_INSTANT, 0, track_time(tracks, unix_time), name,
					       "profbpf"});
}

void tracks_init(struct tracks *tracks)
{
	tracks->arguments = (struct fields){&tracks->results->catalog, &tracks->results->run};
	vec_push(&tracks->list, {TRACK_OF_RUN});
	for (size_t i = 0; features[i]; i++)
		if (features[i]->tracks && features[i]->tracks->state_size)
			tracks->states[i] = xcalloc(1, features[i]->tracks->state_size);
}

void tracks_take(struct tracks *tracks, const struct event *event)
{
	for (size_t i = 0; features[i]; i++)
		if (features[i]->tracks)
			features[i]->tracks->take(tracks->states[i], tracks, event);
	if (event->kind == EVENT_LOSS) {
		auto_free char *text = xasprintf("%s %s", format_count(event->value).text,
						 loss_cause_name(loss_cause_of(event))->meaning);

		mark_run(tracks, event->time, "Lost", text);
	} else if (event->kind == EVENT_NOTE && !map_get(&tracks->drawn_notes, event->text)) {
		map_put(&tracks->drawn_notes, event->text, true);
		mark_run(tracks, event->time, "Note",
			 catalog_string(&tracks->results->catalog, event->text));
	}
}

void tracks_sweep(struct tracks *tracks, u64 time)
{
	for (size_t i = 0; features[i]; i++)
		if (features[i]->tracks && features[i]->tracks->sweep)
			features[i]->tracks->sweep(tracks->states[i], tracks, time);
}

void tracks_finish(struct tracks *tracks)
{
	tracks_sweep(tracks, END_OF_TRACKS);
	if (tracks->results->run.truncated)
		mark_run(tracks, tracks->results->run.end_time, "Lost",
			 "all that came later, as the recording was cut short");
}

void tracks_deinit(struct tracks *tracks)
{
	for (size_t i = 0; features[i]; i++) {
		if (tracks->states[i])
			features[i]->tracks->deinit(tracks->states[i]);
		free(tracks->states[i]);
	}
	fields_deinit(&tracks->arguments);
	vec_deinit(&tracks->list);
	interner_deinit(&tracks->keys);
	map_deinit(&tracks->drawn_notes);
}
