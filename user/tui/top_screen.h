/* Draws the live view on a terminal of any size. */
#pragma once

#include "tui/top_view.h"

/* Also scrolls the pane to its selected row. */
void top_screen_draw(struct top_view *view);
