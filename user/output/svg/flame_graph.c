#include "output/svg/flame_graph.h"

#include "base/text.h"
#include "base/units.h"

/* In pixels. */
#define PICTURE_WIDTH 1200
#define MARGIN 16
#define GRAPH_WIDTH (PICTURE_WIDTH - 2 * MARGIN)
#define HEADING_HEIGHT 62
#define LINE_HEIGHT 18
#define ROW_HEIGHT 18
#define LEGEND_HEIGHT 30
#define LABEL_PADDING 3
#define CHARACTER_WIDTH 6.65 /* of a monospace font at 11 px */
#define MIN_BOX_WIDTH 0.2

/* Together they keep any profile's picture within a few megabytes. */
#define MAX_BOXES 10000
#define MAX_ROWS 256
#define MAX_TOOLTIP_NAME 300

/* A taller graph hangs from its root, or the first screen would hold nothing but its thin tips. */
#define MAX_UPRIGHT_ROWS 45

#define MAX_TITLE_LENGTH 100
#define MAX_LINE_LENGTH 170
#define MIN_LABEL_COLUMNS 4

static const char style[] =
	"text{font:13px system-ui,'Segoe UI',Helvetica,Arial,sans-serif;fill:#57606a}"
	".title{font-size:18px;font-weight:600;fill:#1f2328}"
	".warning{font-weight:600;fill:#b3261e}"
	".small{font-size:12px}"
	"g text{font:11px 'DejaVu Sans Mono',Menlo,Consolas,monospace;fill:#1f2328}"
	"g.inlined text{font-style:italic}"
	"g:hover rect{stroke:#1f2328}";

struct box {
	u32 node;
	double left, width;
};

struct layout {
	VEC(struct box) boxes; /* a caller comes before its callees */
	size_t rows;
	size_t too_narrow, too_deep; /* nodes that are left out */
};

u32 blend_colours(u32 from, u32 to, double part)
{
	u32 blend = 0;

	for (int shift = 0; shift < 24; shift += 8) {
		double start = from >> shift & 0xff, end = to >> shift & 0xff;

		blend |= (u32)(start + (end - start) * part) << shift;
	}
	return blend;
}

/* The width of every node in pixels. The caller frees them. */
static double *measure(const struct flame_graph *graph)
{
	const struct call_tree *tree = graph->tree;
	double *widths = xcalloc(tree->nodes.count, sizeof(double));

	for (size_t node = tree->nodes.count; --node;) {
		widths[node] += graph->own_width(graph, node);
		widths[tree->nodes.items[node].caller] += widths[node];
	}

	double scale = widths[0] > 0 ? GRAPH_WIDTH / widths[0] : 0;

	for (size_t node = 0; node < tree->nodes.count; node++)
		widths[node] *= scale;
	return widths;
}

static int compare_widest_first(const void *left, const void *right)
{
	return COMPARE(*(const double *)right, *(const double *)left);
}

/* Only boxes wider than this are drawn. */
static double cutoff_width(const struct call_tree *tree, const double *widths)
{
	auto_vec VEC(double) visible = {0};

	for (size_t node = 0; node < tree->nodes.count; node++)
		if (widths[node] > MIN_BOX_WIDTH && tree->nodes.items[node].depth < MAX_ROWS)
			vec_push(&visible, widths[node]);
	vec_sort(&visible, compare_widest_first);
	return visible.count > MAX_BOXES ? visible.items[MAX_BOXES] : MIN_BOX_WIDTH;
}

/* By name, so that two pictures of one program look alike. */
static int compare_boxes(const void *left, const void *right, void *tree)
{
	u32 a = ((const struct box *)left)->node, b = ((const struct box *)right)->node;
	const struct function *first = call_node_function(tree, a);
	const struct function *second = call_node_function(tree, b);

	return strcmp(first->name, second->name)
		       ?: strcmp(first->module, second->module) ?: COMPARE(a, b);
}

static void lay_out(struct layout *layout, const struct flame_graph *graph)
{
	const struct call_tree *tree = graph->tree;
	const struct call_node *nodes = tree->nodes.items;
	auto_free double *widths = measure(graph);
	double cutoff = cutoff_width(tree, widths);

	if (widths[0] > 0)
		vec_push(&layout->boxes, {0, MARGIN, widths[0]});
	for (size_t i = 0; i < layout->boxes.count; i++) {
		struct box caller = layout->boxes.items[i];
		size_t first = layout->boxes.count;

		layout->rows = nodes[caller.node].depth + 1;
		for (u32 at = nodes[caller.node].first_callee; at; at = nodes[at].next_sibling)
			if (widths[at] > cutoff && nodes[at].depth < MAX_ROWS)
				vec_push(&layout->boxes, {at, 0, widths[at]});
		qsort_r(layout->boxes.items + first, layout->boxes.count - first,
			sizeof(struct box), compare_boxes, (void *)tree);
		for (size_t callee = first; callee < layout->boxes.count; callee++) {
			layout->boxes.items[callee].left = caller.left;
			caller.left += layout->boxes.items[callee].width;
		}
	}
	for (size_t node = 0; node < tree->nodes.count; node++) {
		layout->too_narrow += widths[node] > 0 && widths[node] <= cutoff;
		layout->too_deep += widths[node] > cutoff && nodes[node].depth >= MAX_ROWS;
	}
}

static void write_text(FILE *out, const char *text, size_t length)
{
	auto_buffer struct buffer printable = {0};

	text_append_printable(&printable, text);
	text_shorten(buffer_string(&printable), length);
	text_print_xml(out, (char *)printable.data);
}

static void write_line(FILE *out, const char *class, size_t y, const char *text, size_t length)
{
	fprintf(out, "<text class=\"%s\" x=\"%d\" y=\"%zu\">", class, MARGIN, y);
	write_text(out, text, length);
	fputs("</text>\n", out);
}

/* The bytes that fit in so many columns. Any character of three or more bytes may take two. */
static size_t fitting_size(const char *text, size_t columns)
{
	size_t size = 0;

	for (size_t used = 0; text[size]; size++) {
		u8 byte = text[size];

		used += byte >= 0xe0 ? 2 : (byte & 0xc0) != 0x80;
		if (used > columns)
			break;
	}
	return size;
}

static void write_label(FILE *out, const struct box *box, size_t top, const char *name)
{
	double room = (box->width - 2 * LABEL_PADDING) / CHARACTER_WIDTH;
	auto_buffer struct buffer label = {0};

	if (room < MIN_LABEL_COLUMNS)
		return;
	text_append_printable(&label, name);
	if (fitting_size(buffer_string(&label), (size_t)room) < label.size) {
		label.size = fitting_size(buffer_string(&label), (size_t)room - 1);
		buffer_text(&label, "…");
	}
	fprintf(out, "<text x=\"%.1f\" y=\"%zu\">", box->left + LABEL_PADDING, top + 12);
	text_print_xml(out, buffer_string(&label));
	fputs("</text>", out);
}

static void write_box(FILE *out, const struct flame_graph *graph, const struct box *box, size_t top)
{
	static const struct function root = {"all", ""};
	const struct call_node *node = &graph->tree->nodes.items[box->node];
	const struct function *function =
		box->node ? call_node_function(graph->tree, box->node) : &root;
	auto_free char *figures = graph->describe(graph, box->node);

	fputs(node->is_inlined ? "<g class=\"inlined\"><title>" : "<g><title>", out);
	write_text(out, function->name, MAX_TOOLTIP_NAME);
	fputs(function->is_kernel ? " (kernel)" : "", out);
	fputs(node->is_inlined ? " (inlined)" : "", out);
	if (*function->module && !function->is_kernel) {
		fputs(" in ", out);
		write_text(out, function->module, MAX_TITLE_LENGTH);
	}
	fputc('\n', out);
	text_print_xml(out, figures);
	/* Boxes that can spare it give up a little width, to stand apart from their neighbours. */
	fprintf(out,
		"</title><rect x=\"%.2f\" y=\"%zu\" width=\"%.2f\" height=\"%d\" rx=\"2\" "
		"fill=\"#%06x\"/>",
		box->left, top, box->width > 3 ? box->width - 0.75 : box->width, ROW_HEIGHT - 1,
		graph->colour(graph, box->node));
	write_label(out, box, top, function->name);
	fputs("</g>\n", out);
}

static void write_legend(FILE *out, const struct flame_graph *graph, const struct layout *layout,
			 size_t y)
{
	size_t x = MARGIN;

	for (const struct flame_legend *entry = graph->legend; entry->text; entry++) {
		fprintf(out,
			"<circle cx=\"%zu\" cy=\"%zu\" r=\"6\" fill=\"#%06x\"/>"
			"<text class=\"small\" x=\"%zu\" y=\"%zu\">%s</text>\n",
			x + 6, y - 4, entry->colour, x + 17, y, entry->text);
		x += 36 + 7 * strlen(entry->text);
	}
	fprintf(out, "<text class=\"small\" x=\"%d\" y=\"%zu\" text-anchor=\"end\">",
		PICTURE_WIDTH - MARGIN, y);
	if (layout->too_narrow)
		fprintf(out, "Too narrow to draw: %s frame%s. ",
			format_count(layout->too_narrow).text, plural(layout->too_narrow));
	if (layout->too_deep)
		fprintf(out, "Too deep to draw: %s frame%s. ", format_count(layout->too_deep).text,
			plural(layout->too_deep));
	fputs("Made by profbpf</text>\n", out);
}

static size_t count_lines(const char *text)
{
	size_t lines = 0;

	for (; *text; text++)
		lines += *text == '\n';
	return lines;
}

static void write_heading(FILE *out, const struct flame_graph *graph)
{
	auto_free char *warnings = xstrdup(graph->warnings);
	size_t y = HEADING_HEIGHT - 10;
	char *rest;

	write_line(out, "title", y - 22, graph->title, MAX_TITLE_LENGTH);
	write_line(out, "subtitle", y, graph->subtitle, MAX_LINE_LENGTH);
	for (char *line = strtok_r(warnings, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
		write_line(out, "warning", y += LINE_HEIGHT, line, MAX_LINE_LENGTH);
}

void flame_graph_draw(FILE *out, const struct flame_graph *graph)
{
	struct layout layout = {0};

	lay_out(&layout, graph);

	size_t top = HEADING_HEIGHT + count_lines(graph->warnings) * LINE_HEIGHT + LEGEND_HEIGHT;
	size_t height = top + max_u64(layout.rows, 1) * ROW_HEIGHT + MARGIN;

	fprintf(out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" "
		"viewBox=\"0 0 %d %zu\">\n<style>%s</style>\n"
		"<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
		PICTURE_WIDTH, height, PICTURE_WIDTH, height, style);
	write_heading(out, graph);
	write_legend(out, graph, &layout, top - MARGIN);
	vec_for_each(box, &layout.boxes) {
		size_t depth = graph->tree->nodes.items[box->node].depth;
		size_t row = layout.rows > MAX_UPRIGHT_ROWS ? depth : layout.rows - 1 - depth;

		write_box(out, graph, box, top + row * ROW_HEIGHT);
	}
	if (!layout.boxes.count)
		write_line(out, "empty", height - MARGIN, "No samples", MAX_LINE_LENGTH);
	fputs("</svg>\n", out);
	vec_deinit(&layout.boxes);
}
