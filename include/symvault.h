/*
 * symvault: name addresses by what they meant when they were recorded.
 *
 *     (pid, time, address) --symv_locate--> (object, offset) --symv_symbolize--> frames
 *
 * - A call that can fail returns NULL on success, and otherwise a struct symv_error that the caller destroys. What it
 *   would have given through a `ret` parameter is then not set.
 * - An address without a name is not a failure: its result has a reason.
 * - What a _create function gives belongs to the caller, until its _destroy function, which accepts NULL.
 * - An option struct begins with its size. A zero field, or NULL for the whole struct, is the default. Options and
 *   their strings are copied. A field or flag that this version lacks is SYMV_ERROR_UNSUPPORTED.
 * - Enums only grow, so expect values that this header does not list.
 * - The library has no global state, never prints or exits, and handles no signal. No call is safe in a handler.
 */
#ifndef SYMVAULT_H
#define SYMVAULT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SYMV_API __attribute__((visibility("default")))

/* The library's version, as "MAJOR.MINOR.PATCH". */
SYMV_API const char *symv_version(void);

/* Errors */

struct symv_error;

enum symv_error_code {
	SYMV_ERROR_NO_MEMORY = 1,
	SYMV_ERROR_OS,          /* a system call failed; see symv_error_errno() */
	SYMV_ERROR_INVALID,     /* an argument, or a file of the wrong kind */
	SYMV_ERROR_CORRUPT,     /* a file of the right kind that is cut or damaged */
	SYMV_ERROR_UNSUPPORTED, /* by this build, this version or this kernel */
	SYMV_ERROR_LIMIT,       /* an input is past a documented limit */
	SYMV_ERROR_MISMATCH,    /* inputs that do not belong together */
};

SYMV_API enum symv_error_code symv_error_code(const struct symv_error *error);
/* Zero unless the code is SYMV_ERROR_OS. */
SYMV_API int symv_error_errno(const struct symv_error *error);
/* One line that names the file, the cause and any remedy. It can quote the input's bytes. Owned by the error. */
SYMV_API const char *symv_error_message(const struct symv_error *error);
SYMV_API void symv_error_destroy(struct symv_error *error);

/* Evidence and reasons */

/* What ties a name to its address. */
enum symv_evidence {
	SYMV_EVIDENCE_NONE,
	SYMV_EVIDENCE_BUILD_ID, /* a file with the build ID of what was mapped */
	SYMV_EVIDENCE_CAPTURED, /* copied while in use, and changes were watched */
	SYMV_EVIDENCE_INODE,    /* the same device, inode and generation, unmodified since */
	SYMV_EVIDENCE_SNAPSHOT, /* true at one instant, with changes unwatched */
	SYMV_EVIDENCE_GIVEN,    /* the caller named the file, and there is nothing to check it against */
	SYMV_EVIDENCE_FORCED,   /* SYMV_CAPTURE_FORCE overrode the identity check */
};

/* Why an address has no name. */
enum symv_reason {
	SYMV_REASON_NONE,
	SYMV_REASON_UNMAPPED,
	SYMV_REASON_NO_PROCESS,
	SYMV_REASON_OUTSIDE_CAPTURE,
	SYMV_REASON_EVENTS_LOST,
	SYMV_REASON_AMBIGUOUS,
	SYMV_REASON_NO_OBJECT,
	SYMV_REASON_ID_MISMATCH,
	SYMV_REASON_UNVERIFIED, /* a file is at that path, but nothing ties it to the recording */
	SYMV_REASON_NO_SYMBOL,
	SYMV_REASON_RESTRICTED,
	SYMV_REASON_CLOCK_MISMATCH,
	SYMV_REASON_CORRUPT,
	SYMV_REASON_UNSUPPORTED,
	SYMV_REASON_CODE_CHANGED, /* it no longer had the bytes of its file, or those that a JIT had listed */
};

/* The spellings of the JSON output, such as "build-id" and "no-symbol". NULL for NONE and for unknown values. */
SYMV_API const char *symv_evidence_name(enum symv_evidence evidence);
SYMV_API const char *symv_reason_name(enum symv_reason reason);

/* The store finds and keeps files and their indexes. Thread-safe. It must outlive its captures and batches. */

struct symv_store;

enum symv_store_flags {
	/* Read files into memory. A mapped file that another process shrinks raises SIGBUS. */
	SYMV_STORE_READ_FILES = 1 << 0,
};

struct symv_store_opts {
	size_t size;
	const char *dir;               /* default: $SYMVAULT_STORE, else $XDG_CACHE_HOME/symvault */
	const char *const *debug_dirs; /* NULL-terminated; searched before /usr/lib/debug */
	const char *const *sysroots;   /* NULL-terminated; recorded paths are also tried below these */
	uint32_t threads;              /* default: one per CPU */
	uint32_t flags;                /* enum symv_store_flags */
	/*
	 * The callbacks can run on any thread, but never two at once, and must not call the library. Their strings last
	 * until they return. Progress ends with done == total.
	 */
	void (*warn)(void *context, const char *message);
	void (*progress)(void *context, const char *task, uint64_t done, uint64_t total);
	void *context;
};

SYMV_API struct symv_error *symv_store_create(const struct symv_store_opts *opts, struct symv_store **ret);
SYMV_API void symv_store_destroy(struct symv_store *store);

/* A capture: an immutable timeline of what was mapped where, from files or from the live machine. Thread-safe. */

struct symv_capture;

enum symv_capture_flags {
	SYMV_CAPTURE_LIVE_KERNEL = 1 << 0, /* the running kernel */
	SYMV_CAPTURE_FORCE = 1 << 1,       /* use a file that fails, or lacks, the identity check */
	SYMV_CAPTURE_STRICT = 1 << 2,      /* give no name on snapshot evidence */
};

/*
 * The sources of a capture. They combine, but for `path` with `live_pid`. With none, it serves symv_locate_build_id().
 * A live process or kernel is read once, when the capture is created.
 */
struct symv_capture_opts {
	size_t size;
	const char *path; /* a capture file, a perf.data or a trace.dat; "-" is standard input */
	/*
	 * Alone: one ELF file, whose virtual addresses are queried. With a path: a file that was mapped. "BUILDID:HEX"
	 * is the file that the store finds for that ID.
	 */
	const char *elf;
	const char *kallsyms; /* a saved /proc/kallsyms, or a System.map */
	const char *modules;  /* a saved /proc/modules */
	const char *vmlinux;
	const char *kcore_dir; /* a folder that holds kallsyms, modules and kcore */
	uint32_t live_pid;     /* a running process */
	uint32_t cpus;         /* for entry trampolines that no other source lists */
	uint64_t flags;        /* enum symv_capture_flags */
};

SYMV_API struct symv_error *symv_capture_create(struct symv_store *store, const struct symv_capture_opts *opts,
						struct symv_capture **ret);
SYMV_API void symv_capture_destroy(struct symv_capture *capture);
/* NULL if the inputs were whole. Otherwise what was cut or damaged; the intact part answers. Owned by the capture. */
SYMV_API const char *symv_capture_damage(const struct symv_capture *capture);

/* For a capture of one ELF file alone: the size of its addresses, 4 or 8. */
SYMV_API size_t symv_capture_address_size(const struct symv_capture *capture);
/* Where a section, or a function or variable, of that file is. An error if it has none, or several, of that name. */
SYMV_API struct symv_error *symv_capture_find_section(const struct symv_capture *capture, const char *name,
						      uint64_t *ret_address, uint64_t *ret_size);
SYMV_API struct symv_error *symv_capture_find_symbol(const struct symv_capture *capture, const char *name,
						     uint64_t *ret_address, uint64_t *ret_size);

enum symv_variable_kind {
	SYMV_VARIABLES_GLOBAL, /* those that start at the address */
	SYMV_VARIABLES_LOCAL,  /* those of the innermost function at the address, and of what is inlined into it */
};

enum symv_variable_flags {
	SYMV_VARIABLE_HAS_SIZE = 1 << 0,
	SYMV_VARIABLE_HAS_FRAME_OFFSET = 1 << 1,
	SYMV_VARIABLE_HAS_TAG_OFFSET = 1 << 2,
};

/* Unknown fields are NULL or zero. Later versions add fields at the end. */
struct symv_variable {
	const char *name;
	const char *function; /* of a local variable */
	const char *file;     /* where it is declared */
	uint32_t line;
	uint32_t flags; /* enum symv_variable_flags */
	uint64_t size;
	int64_t frame_offset; /* from the function's frame base */
	uint64_t tag_offset;  /* for memory tagging */
};

/* The variable lasts until the visitor returns. The visitor must not call the library. */
typedef void symv_variable_visitor(void *context, const struct symv_variable *variable);

/* For a capture of one ELF file alone: the variables that its debug information has at an address. */
SYMV_API struct symv_error *symv_capture_visit_variables(const struct symv_capture *capture, uint64_t address,
							 enum symv_variable_kind kind, symv_variable_visitor *visit,
							 void *context);

/* Locating */

enum symv_query_flags {
	/* Looked up at address - 1, so that the call is named rather than what follows it. */
	SYMV_QUERY_RETURN_ADDRESS = 1 << 0,
};

/* Without a time, or without a pid, a query succeeds only if every candidate agrees. The layout is fixed. */
struct symv_query {
	uint64_t address;
	uint64_t time_ns; /* on the recording's clock, CLOCK_MONOTONIC for a capture file; zero is any time */
	uint32_t pid;     /* zero is any process */
	uint32_t flags;   /* enum symv_query_flags */
};

struct symv_object;

/* Valid while the capture lives. The layout is fixed. */
struct symv_location {
	uint64_t address;                 /* as queried */
	const struct symv_object *object; /* NULL if unknown */
	uint64_t offset;                  /* of the address, in the object's own terms */
	uint32_t flags;                   /* of the query */
	uint16_t evidence;                /* enum symv_evidence */
	uint16_t reason;                  /* enum symv_reason */
};

/* Fills `count` locations. It reads no file and cannot fail: a query without an answer gets a reason. */
SYMV_API void symv_locate(const struct symv_capture *capture, const struct symv_query *queries, size_t count,
			  struct symv_location *ret);

/* Locates a file offset in the file with this build ID, in the capture if it has one, or else in the store. */
SYMV_API struct symv_error *symv_locate_build_id(struct symv_capture *capture, const uint8_t *build_id,
						 size_t build_id_size, uint64_t file_offset, uint32_t query_flags,
						 struct symv_location *ret);

/* Symbolizing */

/* Unknown strings are NULL and unknown numbers are zero. The layout is fixed: results hold arrays of these. */
struct symv_frame {
	const char *function;
	const char *file;
	uint32_t line;
	uint32_t column;
	uint32_t discriminator;
	uint32_t function_line; /* where the function is declared */
};

enum symv_result_flags {
	SYMV_RESULT_HAS_OFFSET = 1 << 0,
	SYMV_RESULT_KERNEL = 1 << 1,     /* the kernel, a module, or code that the kernel generated */
	SYMV_RESULT_NO_ADDRESS = 1 << 2, /* it was located by build ID and offset */
	/* There is no symbol, but `symbol_offset` and `symbol_size` are those of a function in the unwind table. */
	SYMV_RESULT_NAMELESS_FUNCTION = 1 << 3,
};

/* Different functions that were folded into the same code. Any of them may be the one that ran. */
struct symv_twins {
	size_t count;
	const char *const *names; /* without the function that the frames show */
	const char *const *linkage_names;
};

/* Unknown fields are NULL or zero. Later versions add fields at the end. */
struct symv_result {
	uint64_t address;
	const char *object; /* a path, "[kernel]", "[MODULE]", "[bpf]" or "[vdso]" */
	const uint8_t *build_id;
	size_t build_id_size;
	uint64_t offset;    /* with HAS_OFFSET: in the file, or from the start of kernel code */
	const char *symbol; /* as the symbol table spells it */
	uint64_t symbol_offset;
	uint64_t symbol_size;
	const struct symv_frame *frames; /* from the innermost inlined function out to the real one */
	size_t frame_count;
	const char *const *aliases; /* other functions that share this code */
	size_t alias_count;
	enum symv_evidence evidence;
	enum symv_reason reason;                 /* SYMV_REASON_NONE exactly when there are frames */
	uint32_t flags;                          /* enum symv_result_flags */
	const char *symbol_file;                 /* the source file that the symbol table gives for a local symbol */
	const struct symv_frame *linkage_frames; /* `frames`, with the functions as the linker spells them */
	const struct symv_twins *twins;          /* NULL unless the code is that of several functions */
};

/* A batch belongs to one thread at a time, and owns its results until its next symv_symbolize(). */
struct symv_batch;

enum symv_batch_flags {
	SYMV_BATCH_NO_DEMANGLE = 1 << 0,
	SYMV_BATCH_NO_INLINES = 1 << 1, /* one frame: the real function, with the line of the innermost code */
	SYMV_BATCH_NO_LINES = 1 << 2,   /* with NO_INLINES, debug information is not read at all */
};

struct symv_batch_opts {
	size_t size;
	uint64_t flags; /* enum symv_batch_flags */
};

SYMV_API struct symv_error *symv_batch_create(struct symv_store *store, const struct symv_batch_opts *opts,
					      struct symv_batch **ret);
SYMV_API void symv_batch_destroy(struct symv_batch *batch);

/* Names the locations. One large call is far faster than many small ones. Their captures must outlive the results. */
SYMV_API struct symv_error *symv_symbolize(struct symv_batch *batch, const struct symv_location *locations,
					   size_t count);
/* The result for locations[index], with all that it points to. NULL past the last, and after a failure. */
SYMV_API const struct symv_result *symv_batch_result(const struct symv_batch *batch, size_t index);

/* A C++, Rust or OCaml name as people write it, or a copy of any other name. The caller frees it. */
SYMV_API struct symv_error *symv_demangle(const char *name, char **ret);

#ifdef __cplusplus
}
#endif

#endif
