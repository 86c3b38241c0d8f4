/* Draws a call tree as one SVG picture with no script in it. Callers choose widths and colours. */
#pragma once

#include "analysis/call_tree.h"

struct flame_legend {
	const char *text;
	u32 colour; /* 0xRRGGBB */
};

struct flame_graph {
	const struct call_tree *tree;
	const char *title, *subtitle;
	const char *warnings;		   /* a line each, or "" */
	const struct flame_legend *legend; /* ended by one without text */

	/* Each is asked about a node of the tree. A box is as wide as it and its callees. */
	double (*own_width)(const struct flame_graph *graph, u32 node);
	u32 (*colour)(const struct flame_graph *graph, u32 node);
	/* The figures for a tooltip. The caller frees them. */
	char *(*describe)(const struct flame_graph *graph, u32 node);
	const void *context;
};

/* Write errors stay in the stream. */
void flame_graph_draw(FILE *out, const struct flame_graph *graph);

/* The colour that lies `part`, from 0 to 1, of the way between two others. */
u32 blend_colours(u32 from, u32 to, double part);
