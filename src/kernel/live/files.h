/* Reading the running kernel's files. Nothing here guards against changes during a read. */
#pragma once

#include "base/io/buffer.h"

#define LIVE_KALLSYMS_PATH "/proc/kallsyms"
#define LIVE_MODULES_PATH "/proc/modules"
#define LIVE_KCORE_PATH "/proc/kcore"

/* What is not known is empty. */
struct live_build_id {
	uint8_t bytes[64];
	size_t size;
};

struct live_kernel_identity {
	char release[65];
	char boot_id[37];
	struct live_build_id build_id;
};

static inline struct span live_build_id_span(const struct live_build_id *id)
{
	return span_of(id->bytes, id->size);
}

void live_kernel_identify(struct live_kernel_identity *ret);
void live_module_build_id(const char *module, struct live_build_id *ret);

bool live_kallsyms_hides_bpf(void);

bool live_has_modules(void);
/* Tells apart two loads of one module, even at one address: the inode of its folder in sysfs. Zero if it has none. */
uint64_t live_module_instance(struct span module);
/* Whether its init function has not returned yet. */
bool live_module_is_starting(const char *module);
/* Grows, among other times, whenever a module has started or goes. */
uint64_t live_uevent_count(void);

/* These append. A kernel without module support has an empty list of modules. */
must_check struct symv_error *live_read_kallsyms(struct buffer *ret);
must_check struct symv_error *live_read_modules(struct buffer *ret);

typedef struct symv_error *live_section_visitor(void *context, const char *section, uint64_t address);

/* Visits nothing if the module is gone or its addresses are hidden. Init sections stay listed after they are freed. */
must_check struct symv_error *live_module_sections(const char *module, live_section_visitor *visit, void *context);

/* A number under /proc/sys, such as "kernel/kptr_restrict". False if it cannot be read. */
bool live_read_sysctl(const char *name, int *ret);
/* A procfs or sysfs file that comes whole in one read, as far as it fits. Empty on failure. */
struct span live_read_short_file(int dir, const char *path, void *room, size_t size);
