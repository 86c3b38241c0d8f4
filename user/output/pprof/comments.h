/* How the comments begin in which our pprof profiles keep what the format has no field for. */
#pragma once

#define COMMENT_OF_LOSS "The figures are lower bounds"
#define COMMENT_OF_STATUS "The command ended with status "
