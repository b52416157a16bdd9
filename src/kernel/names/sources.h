/* What the options say about a kernel: the live one, saved kallsyms and modules, a kcore folder or a vmlinux. */
#pragma once

#include "model/recording.h"
#include "resolve/namer.h"

struct kernel_files;
struct kernel_sources;
struct store_file;
struct symv_capture;

/*
 * Opens what capture->opts name, after the recording's own events are in capture->timeline, and sends what they add
 * to it: every mapping if the recording places no kernel code itself, and otherwise only aliases. With nothing named
 * it reads nothing yet. The kernel's namers find it in capture->kernel, for symbols that their objects lack.
 */
must_check struct symv_error *kernel_sources_create(const struct symv_capture *capture, struct event_sink *sink,
						    struct kernel_sources **ret);
void kernel_sources_destroy(struct kernel_sources *sources);

/* These are thread-safe, and what they give lives as long as the sources. */

/* The file of --vmlinux, or no file. */
const struct store_file *kernel_sources_vmlinux(const struct kernel_sources *sources);
/* NULL if no source tells it. */
const char *kernel_sources_release(const struct kernel_sources *sources);
/* Of the vmlinux or the table that the options name, or EM_NONE. A table shows only whether it is arm64's. */
uint16_t kernel_sources_machine(const struct kernel_sources *sources);
/* Where debug files are looked for. */
struct kernel_files *kernel_sources_files(struct kernel_sources *sources);

/* The lines of kallsyms for the kernel or a module. */
struct kernel_symbols {
	struct blob *lines; /* a reference of the caller's; NULL if there are none */
	uint64_t base;      /* the address, in the lines, of the object's offset zero */
	uint64_t size;      /* of its code */
	enum symv_evidence evidence;
	enum symv_reason reason; /* why there are no lines */
	bool sorted;             /* the lines are known to be in order of address */
};

/* The object's own, or else those of a table that is shown to describe it. */
must_check struct symv_error *kernel_sources_symbols(struct kernel_sources *sources, const struct symv_object *object,
						     struct kernel_symbols *ret);

/* Fills `ret` from the kcore that came with the table, if that is shown to hold this very code. */
must_check struct symv_error *kernel_sources_read_code(struct kernel_sources *sources, const struct symv_object *object,
						       object_offset offset, void *ret, size_t size, bool *ret_is_read);

/* Whether the BPF program or stub was still at its address after the recording. */
must_check struct symv_error *kernel_sources_list_later(struct kernel_sources *sources, const struct object_info *code,
							bool *ret);

/* Contents that cannot be loaded are a warning, and NULL. */
must_check struct symv_error *kernel_object_content(const struct symv_object *object, enum content_kind kind,
						    struct blob **ret);

/* Whether the object's debug file shows that a call to a tracepoint's probes ends at the offset. */
must_check struct symv_error *kernel_follows_tracepoint(const struct symv_object *object, object_offset offset,
							bool *ret);

/* For a capture that will be asked little more. Its open kernel namers then hold their symbols only during a call. */
void kernel_namers_trim(const struct symv_capture *capture);

namer_opener namer_open_generated; /* OBJECT_BPF and OBJECT_KERNEL_STUB */
