/* The types of the core's options, beyond the usual ones. Each names the field that it fills. */
#pragma once

#include "model/option.h"

option_type option_pids;	 /* struct id_list */
option_type option_cgroup;	 /* struct target_options; `least` is an enum choice_kind */
option_type option_process_name; /* pattern_list */
option_type option_directories;	 /* the same */
option_type option_readable;	 /* const char *: a file's path */
option_type option_token_file, option_headers_file; /* the same, and what it holds is checked */
option_type option_url;				    /* const char * */
option_type option_memory_cap;			    /* u64, or 0 for "off" */
option_type option_overhead;			    /* double: a share, or 0 for "off" */
option_type option_threshold;			    /* struct diff_options */
option_type option_moment;			    /* struct moment */
option_type option_seconds_ago;			    /* the same */
option_type option_range;			    /* struct time_range */
option_type option_label_keys; /* struct buffer: a string of them, joined with commas */
/* These fill a struct selection. */
option_type select_label, select_pids;
option_type select_task; /* `least` is an enum task_key */
