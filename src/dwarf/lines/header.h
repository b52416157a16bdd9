/*
 * The header of a line table: how its program is encoded, and its files.
 *
 * program.c runs the program that follows the header.
 */
#pragma once

#include "base/io/buffer.h"
#include "dwarf/entries/unit.h"

struct line_file {
	struct value name;
	uint64_t directory;
	const char *path;   /* made on first use */
	const uint8_t *md5; /* NULL if the table has none */
	struct value text;
};

typedef ARRAY(struct line_file) line_file_array;

/* All zeros is a header without files. Its memory serves one unit after another. */
struct line_header {
	const struct unit *unit;
	size_t size; /* with the program */
	struct cursor program;
	struct span operand_counts; /* of each standard opcode, from 1 */
	uint16_t version;
	uint8_t instruction_size;
	int8_t line_base;
	uint8_t line_range;
	uint8_t opcode_base;
	const char *compilation_directory;
	line_file_array directories;
	line_file_array files; /* by the number that rows and calls use */

	struct intern_table paths;
	struct buffer scratch;
};

void line_header_release(struct line_header *header);
/* For NULL, for a unit without a line table, and after an error, there are no files and no program. */
must_check struct symv_error *line_header_read(struct line_header *header, const struct unit *unit);
/* DW_LNE_define_file, which has the layout of a file in a header before version 5. */
must_check bool line_header_add_file(struct line_header *header, const char *name, struct cursor *c);

must_check struct symv_error *line_header_make_path(struct line_header *header, struct line_file *file);

/* Gives NULL if there is no such file. The path lives until the header is released. */
static inline must_check struct symv_error *line_header_path(struct line_header *header, uint64_t number,
							     const char **ret)
{
	*ret = NULL;
	if (number >= header->files.count)
		return NULL;
	struct line_file *file = &header->files.items[number];
	if (unlikely(!file->path))
		TRY(line_header_make_path(header, file));
	*ret = file->path;
	return NULL;
}
