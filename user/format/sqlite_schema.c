#include "format/sqlite_schema.h"

const char sqlite_schema[] =
	"PRAGMA user_version = 1;\n"

	"CREATE TABLE run (\n"
	"  start_time TEXT, start_ns INTEGER, duration_ns INTEGER, frequency_hz INTEGER,\n"
	"  samples INTEGER, complete_stacks INTEGER, cpu_ns INTEGER, lost_events INTEGER,\n"
	"  damaged_batches INTEGER, truncated INTEGER, is_command INTEGER,\n"
	"  target TEXT, host TEXT, kernel TEXT, event TEXT);\n"

	"CREATE TABLE modules (id INTEGER PRIMARY KEY, name TEXT, path TEXT, build_id TEXT);\n"

	"CREATE TABLE frames (\n"
	"  id INTEGER PRIMARY KEY, function TEXT, module_id INTEGER REFERENCES modules,\n"
	"  address INTEGER, file TEXT, line INTEGER, is_kernel INTEGER, is_inlined INTEGER);\n"

	"CREATE TABLE stacks (\n"
	"  id INTEGER PRIMARY KEY, caller_id INTEGER REFERENCES stacks,\n"
	"  frame_id INTEGER REFERENCES frames, depth INTEGER);\n"

	"CREATE TABLE processes (\n"
	"  id INTEGER PRIMARY KEY, pid INTEGER, comm TEXT, first_seen_ns INTEGER,\n"
	"  container TEXT, container_id TEXT, pod TEXT, namespace TEXT, unit TEXT, cgroup TEXT);\n"

	"CREATE TABLE threads (\n"
	"  id INTEGER PRIMARY KEY, process_id INTEGER REFERENCES processes, tid INTEGER,\n"
	"  name TEXT);\n"

	"CREATE TABLE labels (label_set_id INTEGER, key TEXT, value TEXT);\n"
	"CREATE INDEX labels_by_set ON labels (label_set_id);\n"

	"CREATE TABLE events (\n"
	"  id INTEGER PRIMARY KEY, time_ns INTEGER, kind TEXT, cpu INTEGER, pid INTEGER,\n"
	"  tid INTEGER, thread_id INTEGER REFERENCES threads,\n"
	"  stack_id INTEGER REFERENCES stacks, label_set_id INTEGER, count INTEGER,\n"
	"  cpu_ns INTEGER, detail TEXT, duration_ns INTEGER, state TEXT, waker TEXT);\n"

	"CREATE VIEW samples AS\n"
	"  SELECT e.id, e.time_ns, (e.time_ns - (SELECT start_ns FROM run)) / 1e9 AS seconds,\n"
	"    e.cpu, e.pid, p.comm, e.tid, t.name AS thread, f.function, m.name AS module,\n"
	"    f.file, f.line, e.count, e.cpu_ns, e.stack_id, e.label_set_id,\n"
	"    e.detail AS stack_end\n"
	"  FROM events e\n"
	"  JOIN threads t ON t.id = e.thread_id JOIN processes p ON p.id = t.process_id\n"
	"  JOIN stacks s ON s.id = e.stack_id JOIN frames f ON f.id = s.frame_id\n"
	"  LEFT JOIN modules m ON m.id = f.module_id\n"
	"  WHERE e.kind = 'cpu_sample';\n"

	"CREATE VIEW waits AS\n"
	"  SELECT e.id, e.time_ns, (e.time_ns - (SELECT start_ns FROM run)) / 1e9 AS seconds,\n"
	"    e.pid, p.comm, e.tid, t.name AS thread, e.state, e.duration_ns, e.count, e.waker,\n"
	"    e.stack_id, e.label_set_id, e.detail AS stack_end\n"
	"  FROM events e\n"
	"  JOIN threads t ON t.id = e.thread_id JOIN processes p ON p.id = t.process_id\n"
	"  WHERE e.kind = 'wait';\n"

	"CREATE VIEW stack_totals AS\n"
	"  SELECT stack_id, sum(count) AS samples, sum(cpu_ns) AS cpu_ns\n"
	"  FROM events WHERE kind = 'cpu_sample' GROUP BY stack_id;\n"

	"CREATE VIEW stack_frames AS\n"
	"  WITH RECURSIVE walk (stack_id, level, at) AS (\n"
	"    SELECT DISTINCT stack_id, 0, stack_id FROM events WHERE stack_id IS NOT NULL\n"
	"    UNION ALL\n"
	"    SELECT stack_id, level + 1, caller_id FROM walk JOIN stacks ON id = at\n"
	"    WHERE caller_id IS NOT NULL)\n"
	"  SELECT stack_id, level, frame_id, function, m.name AS module, file, line,\n"
	"    is_kernel, is_inlined\n"
	"  FROM walk JOIN stacks s ON s.id = at JOIN frames f ON f.id = frame_id\n"
	"  LEFT JOIN modules m ON m.id = module_id;\n"

	"CREATE VIEW functions AS\n"
	"  SELECT function AS name, module, sum(cpu_ns * is_innermost) AS self_ns,\n"
	"    sum(cpu_ns) AS total_ns, sum(samples * is_innermost) AS self_samples,\n"
	"    sum(samples) AS total_samples\n"
	"  FROM (SELECT stack_id, function, module, min(level) = 0 AS is_innermost\n"
	"        FROM stack_frames GROUP BY stack_id, function, module)\n"
	"  JOIN stack_totals USING (stack_id) GROUP BY function, module;\n"

	"CREATE VIEW paths AS\n"
	"  WITH RECURSIVE walk (next, path, samples, cpu_ns) AS (\n"
	"    SELECT stack_id, NULL, samples, cpu_ns FROM stack_totals\n"
	"    UNION ALL\n"
	"    SELECT caller_id, function || coalesce(';' || path, ''), samples, cpu_ns\n"
	"    FROM walk JOIN stacks s ON s.id = next JOIN frames f ON f.id = frame_id)\n"
	"  SELECT path, sum(samples) AS samples, sum(cpu_ns) AS cpu_ns\n"
	"  FROM walk WHERE next IS NULL GROUP BY path;\n";
