/* What the sites of profbpf.h's marks are, and what they read. */
#pragma once

/* The `hook` of a PROBE_MARK. */
enum mark_kind {
	MARK_ZONE_TEXT,
	MARK_ZONE_VALUE,
	MARK_ZONE_NAME,
	MARK_FRAME,
	MARK_FRAME_START,
	MARK_FRAME_END,
	MARK_MESSAGE,
	MARK_PLOT,
	MARK_THREAD_NAME,
};

/* The readings of a zone's beginning, and of the marks. Each has them up to the last it needs. */
enum { READING_TEXT, READING_FILE, READING_LINE, READING_NUMBER, READING_ZONE_SP = READING_NUMBER };
