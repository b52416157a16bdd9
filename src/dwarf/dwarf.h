/*
 * Functions, lines and inline chains from DWARF 2 to 5. The caller serializes calls on one reader.
 *
 * reader.c opens the sections, through files/. For a lookup, plan.c gives each address its unit from unit_map.c, and
 * batch.c has a worker (worker.c) read each such unit once: entries/ finds its functions and lines/ its rows. They meet
 * in a table (table.c), which answers with places (place.c). instalment.c adds whole units to a lookup, for an index.
 */
#pragma once

#include "base/naming.h"
#include "base/notices.h"
#include "base/offsets.h"

struct dwarf;
struct elf;

enum dwarf_file_kind {
	DWARF_FILE_SUPPLEMENT, /* what dwz moved out: .gnu_debugaltlink or .debug_sup */
	DWARF_FILE_PACKAGE,    /* the .dwp of the program, asked for once, before any .dwo */
	DWARF_FILE_SPLIT,      /* one unit's .dwo */
};

/* Another file that the debug information refers to. */
struct dwarf_wanted {
	enum dwarf_file_kind kind;
	const char *path;      /* as recorded, so perhaps relative; NULL for a package */
	const char *directory; /* the compilation directory of a split unit, or NULL */
	struct span id;        /* a supplement's build ID or checksum */
	uint64_t split_id;     /* the unit that a .dwo must hold */
};

/* Whether a candidate is the wanted file, and not one of another build. */
bool dwarf_is_wanted(const struct dwarf_wanted *wanted, struct elf *candidate);

/* Gives the first candidate that dwarf_is_wanted() accepts, or NULL. Called from any thread, one at a time. */
typedef struct symv_error *dwarf_file_finder(void *context, const struct dwarf_wanted *wanted, struct elf **ret);

struct dwarf_options {
	const char *name; /* for warnings; copied */
	struct notices *notices;
	dwarf_file_finder *find; /* may be NULL; the reader destroys the files that it gives */
	void *context;
};

/* Reads nothing yet. `elf` must outlive the reader. Gives NULL for a file without debug information. */
must_check struct symv_error *dwarf_create(struct elf *elf, const struct dwarf_options *options, struct dwarf **ret);
void dwarf_destroy(struct dwarf *dwarf);
DEFINE_SCOPED(struct dwarf, dwarf_destroy)
#define auto_dwarf scoped(dwarf_destroy_scoped)

/*
 * Sets the frames, `described` and `twins`, and nothing else, for each address that the debug information covers. The
 * addresses ascend and differ.
 * A frame has no function where there are only lines, as in assembly. Strings live as long as
 * the reader and request->arena. Damage is one warning and fewer answers, never an error.
 */
must_check struct symv_error *dwarf_name(struct dwarf *dwarf, const elf_vaddr *addresses, size_t count,
					 const struct naming_request *request, struct naming *ret);

/* The function that the call whose last byte is at the address names, or NULL. It lives as long as the reader. */
must_check struct symv_error *dwarf_callee(struct dwarf *dwarf, elf_vaddr call, const char **ret);

enum {
	DWARF_MD5_SIZE = 16
};

/* What the compiler noted about a source file. */
struct dwarf_source {
	bool has_md5;
	uint8_t md5[DWARF_MD5_SIZE];
	const char *text; /* NULL or empty unless it was embedded. It lives as long as the reader */
};

/* Of the file with this path, in the unit that has the code. `ret` starts zeroed. */
must_check struct symv_error *dwarf_source(struct dwarf *dwarf, elf_vaddr code, const char *path,
					   struct dwarf_source *ret);

/* False once damage or a missing file has cost any answer. */
bool dwarf_is_intact(const struct dwarf *dwarf);
