#pragma once

/* Defines `symbol` as the text of some files of a directory, one after the other. */
#define EMBED(symbol, directory, files)                \
	__asm__(".pushsection .rodata\n" #symbol ":\n" \
		".irp file," files "\n"                \
		".incbin \"" directory "/\\file\"\n"   \
		".endr\n"                              \
		".byte 0\n"                            \
		".popsection");                        \
	extern const char symbol[] __attribute__((visibility("hidden"))) /* NOLINT: a name */
