#include "output/trace/tracks.h"

#include <xxhash.h>

#define FIRST_SPARE_ID 10000000 /* above any that Linux gives out */

/* Viewers take 0 for the idle task. */
static u32 claim_id(struct trace_tracks *tracks, u32 id)
{
	while (!id || id > INT32_MAX || map_get(&tracks->used_ids, id))
		id = FIRST_SPARE_ID + tracks->spare_ids++;
	map_put(&tracks->used_ids, id, true);
	return id;
}

static void write_name(struct trace_writer *writer, struct trace_place place, bool is_process,
		       const char *name)
{
	trace_begin_event(writer, "M", place, 0, is_process ? "process_name" : "thread_name");
	trace_begin_arguments(writer);
	json_string_member(&writer->json, "name", name);
	trace_end_event(writer);
}

static void name_task(struct trace_writer *writer, const struct catalog *catalog,
		      struct trace_task *task, bool is_process, u32 own_id, u32 name)
{
	if (task->is_named && (task->name == name || !name))
		return;
	task->is_named = true;
	task->name = name;

	const char *text = name ? catalog_string(catalog, name) : "[unknown]";
	bool has_other_id = own_id && own_id != task->place.tid;
	auto_free char *shown = has_other_id ? xasprintf("%s (%u)", text, own_id) : xstrdup(text);

	write_name(writer, task->place, is_process, shown);
}

struct track trace_track_of(struct trace_tracks *tracks, struct trace_writer *writer,
			    struct results *results, const struct event *event)
{
	u32 index = tasks_thread_of(&results->tasks, event);
	const struct task_process *process = tasks_process_of(&results->tasks, index);
	const u64 key[] = {process->pid, process->start_time, event->tid};
	struct track track = {interner_add(&tracks->process_keys, key, 2 * sizeof(*key)),
			      interner_add(&tracks->thread_keys, key, sizeof(key))};

	if (track.process == tracks->processes.count) {
		u32 pid = claim_id(tracks, event->pid);

		vec_push(&tracks->processes, {{pid, pid}});
	}
	if (track.thread == tracks->threads.count) {
		u32 pid = tracks->processes.items[track.process].place.pid;

		vec_push(&tracks->threads,
			 {{pid, event->tid == event->pid ? pid : claim_id(tracks, event->tid)}});
	}
	name_task(writer, &results->catalog, &tracks->processes.items[track.process], true,
		  event->pid, process->name);
	name_task(writer, &results->catalog, &tracks->threads.items[track.thread], false,
		  event->tid, results->tasks.threads.items[index].name);
	track.place = tracks->threads.items[track.thread].place;
	return track;
}

/* Returns whether it is new, and so needs a name. */
static bool move_aside(struct trace_tracks *tracks, struct track *track, u64 owner,
		       const char *title)
{
	u64 key = XXH3_64bits_withSeed(title, strlen(title), hash_seed + owner);

	track->place.tid = map_get(&tracks->side_ids, key);
	if (track->place.tid)
		return false;
	track->place.tid = claim_id(tracks, 0);
	map_put(&tracks->side_ids, key, track->place.tid);
	return true;
}

struct track trace_side_track(struct trace_tracks *tracks, struct trace_writer *writer,
			      const struct results *results, struct track track, u32 tid,
			      const char *title)
{
	if (move_aside(tracks, &track, pair_key(0, track.thread), title)) {
		auto_free char *name = xasprintf(
			"%s (%u) %s",
			catalog_string(&results->catalog, tracks->threads.items[track.thread].name),
			tid, title);

		write_name(writer, track.place, false, name);
	}
	return track;
}

struct track trace_process_track(struct trace_tracks *tracks, struct trace_writer *writer,
				 struct track track, const char *title)
{
	if (move_aside(tracks, &track, pair_key(1, track.process), title))
		write_name(writer, track.place, false, title);
	return track;
}

void trace_tracks_deinit(struct trace_tracks *tracks)
{
	interner_deinit(&tracks->process_keys);
	interner_deinit(&tracks->thread_keys);
	vec_deinit(&tracks->processes);
	vec_deinit(&tracks->threads);
	map_deinit(&tracks->side_ids);
	map_deinit(&tracks->used_ids);
}
